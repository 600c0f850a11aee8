package logcmd

import (
	"encoding/csv"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func toCSV[T any](t *testing.T, items ...T) string {
	var out strings.Builder
	writer := assert.Must(newCSVWriter[T](&out))(t)
	assert.NoError(t, writer.write(items...))
	return out.String()
}

func csvHeader[T any](t *testing.T) []string {
	return assert.Must(csv.NewReader(strings.NewReader(toCSV[T](t))).Read())(t)
}

func TestNoCSVCellIsAFormula(t *testing.T) {
	for text, want := range map[string]string{
		"=1+1": "'=1+1", "+1": "'+1", "-1": "'-1", "@SUM(A1)": "'@SUM(A1)", "  =1": "'  =1", "\t=1": `\t=1`, "\r=1": `\r=1`,
		`/a;=1;"@x`: `/a;'=1;'"@x`, "/a=b;c-d": "/a=b;c-d",
	} {
		if got := escapeFormulas(text); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestCSVHasEveryJSONField(t *testing.T) {
	jsonKeys := func(value any) (keys []string) {
		encoded := assert.Must(json.Marshal(value))(t)
		for _, match := range regexp.MustCompile(`"(\w+)":[^{]`).FindAllSubmatch(encoded, -1) {
			keys = append(keys, string(match[1]))
		}
		return keys
	}
	if got, want := csvHeader[api.Record](t), jsonKeys(api.Record{Usage: &inject.Usage{}}); !slices.Equal(got, want) {
		t.Errorf("a record's columns are %q, want %q", got, want)
	}
	if got, want := csvHeader[api.HostSummary](t), jsonKeys(api.HostSummary{}); !slices.Equal(got, want) {
		t.Errorf("a summary's columns are %q, want %q", got, want)
	}
}

// Users' scripts rely on these columns. A new field need not be listed here.
func TestCSVKeepsReleasedColumnsInOrder(t *testing.T) {
	check := func(header []string, released string) {
		t.Helper()
		want := strings.Fields(released)
		got := slices.DeleteFunc(header, func(name string) bool { return !slices.Contains(want, name) })
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	check(csvHeader[api.Record](t), `id session time kind method host port path address outcome reason detail rule needed_rule
		credential status open bytes_sent bytes_received duration_ms fetched_by model
		input_tokens output_tokens cache_read_tokens cache_write_tokens estimated`)
	check(csvHeader[api.HostSummary](t), "host requests pending allowed blocked refused failed bytes_sent bytes_received last_seen")
}

func TestCSVFlattensNestedStructs(t *testing.T) {
	type nested struct {
		Count int64 `json:"count"`
		Flag  bool  `json:"flag"`
	}
	type item struct {
		Time    time.Time `json:"time"`
		Nested  *nested   `json:"nested,omitempty"`
		Skipped string    `json:"-"`
		Limit   *int      `json:"limit,omitempty"`
	}
	at := time.Date(2026, 12, 25, 9, 30, 0, 5e8, time.UTC)
	const want = `time,count,flag,limit
2026-12-25T09:30:00.5Z,,,
2026-12-25T09:30:00.5Z,12000000,false,3
`
	if got := toCSV(t, item{Time: at}, item{at, &nested{Count: 12_000_000}, "skipped", new(3)}); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}
