package main

import (
	"encoding/json"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestParseSince(t *testing.T) {
	now := time.Date(2026, 12, 25, 12, 0, 0, 0, time.FixedZone("", 3600))
	for text, want := range map[string]string{
		"90m": "2026-12-25 09:30:00", "7d": "2026-12-18 11:00:00", "2026-12-25": "2026-12-24 23:00:00",
		"2026-12-25 09:30": "2026-12-25 08:30:00", "2026-12-25 09:30:05": "2026-12-25 08:30:05", "2026-12-25T09:30:00.5Z": "2026-12-25 09:30:00",
	} {
		if got := testnet.Must(parseSince(text, now))(t).UTC().Format(time.DateTime); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
	_, err := parseSince("01/02/2026", now)
	testnet.WantError(t, err, "like 2026-12-25")
}

func TestNoCellIsAFormula(t *testing.T) {
	for text, want := range map[string]string{
		"=1+1": "'=1+1", "+1": "'+1", "-1": "'-1", "@SUM(A1)": "'@SUM(A1)", "  =1": "'  =1", "\t=1": `\t=1`, "\r=1": `\r=1`,
		`/a;=1;"@x`: `/a;'=1;'"@x`, "/a=b;c-d": "/a=b;c-d",
	} {
		if got := textCell(text); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestCSVHasEveryFieldOfJSON(t *testing.T) {
	keys := func(encoded []byte) (names []string) {
		for _, match := range regexp.MustCompile(`"(\w+)":[^{]`).FindAllSubmatch(encoded, -1) {
			names = append(names, string(match[1]))
		}
		return names
	}
	record, summary := keys(testnet.Must(json.Marshal(api.Record{Usage: &api.Usage{}}))(t)), keys(testnet.Must(json.Marshal(api.HostSummary{}))(t))
	if !slices.Equal(record, recordColumns) || len(recordCells(api.Record{})) != len(record) || !slices.Equal(summary, summaryColumns) {
		t.Errorf("the columns are %q and %q, want %q and %q", recordColumns, summaryColumns, record, summary)
	}
}
