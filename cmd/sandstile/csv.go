package main

import (
	"encoding/csv"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/sandstile/sandstile/internal/api"
)

// formulaStart finds where a spreadsheet would start a formula: at the start of a
// cell, and after a semicolon, at which it splits cells in many countries.
var formulaStart = regexp.MustCompile(`(^|;)([ "]*[-+=@])`)

// textCell puts an apostrophe before whatever could be a formula.
func textCell(text string) string { return formulaStart.ReplaceAllString(printable(text), "$1'$2") }

func printCSV(cells []string) error {
	safe := make([]string, len(cells))
	for i, text := range cells {
		safe[i] = textCell(text)
	}
	return csv.NewWriter(os.Stdout).WriteAll([][]string{safe})
}

// The columns have the names and the order of the fields in JSON.
var (
	recordColumns = strings.Fields(`id session time kind method host port path address outcome reason detail rule needed_rule
		credential status open bytes_sent bytes_received duration_ms fetched_by model
		input_tokens output_tokens cache_read_tokens cache_write_tokens estimated`)
	summaryColumns = strings.Fields("host requests pending allowed blocked refused failed bytes_sent bytes_received last_seen")
)

func recordCells(r api.Record) []string {
	usage := make([]string, 5)
	if u := r.Usage; u != nil {
		usage = []string{number(u.Input), number(u.Output), number(u.CacheRead), number(u.CacheWrite), strconv.FormatBool(u.Estimated)}
	}
	return append([]string{
		number(r.ID), r.Session, r.Time.Format(time.RFC3339Nano), string(r.Kind), r.Method, r.Host, number(r.Port), r.Path, r.Address,
		string(r.Outcome), string(r.Reason), r.Detail, r.Rule, r.NeededRule, r.Credential, number(r.Status), strconv.FormatBool(r.Open),
		number(r.BytesSent), number(r.BytesReceived), number(r.DurationMS), r.FetchedBy, r.Model,
	}, usage...)
}

func printSummaryCSV(hosts []api.HostSummary) error {
	err := printCSV(summaryColumns)
	for _, h := range hosts {
		if err == nil {
			err = printCSV(append(hostCounts(h), number(h.BytesSent), number(h.BytesReceived), h.LastSeen.Format(time.RFC3339Nano)))
		}
	}
	return err
}

func number[N int | int64 | uint16](n N) string { return strconv.FormatInt(int64(n), 10) }
