package store

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func everyFilter(times ...time.Time) (filters []RecordFilter) {
	for _, host := range []string{"", "a.test"} {
		for _, outcome := range []filter.Outcome{"", filter.Allowed, filter.Blocked} {
			for _, since := range append(times, time.Time{}) {
				filters = append(filters, RecordFilter{Session: "s_1", Host: host, Outcome: outcome, Since: since})
			}
		}
	}
	return filters
}

func TestPagesAndSumsAgreeWithReadingEveryRecord(t *testing.T) {
	s := openAt(t, filepath.Join(t.TempDir(), "db"))
	random := rand.New(rand.NewPCG(1, 2))
	records := make([]filter.Record, 300)
	for i := range records {
		records[i] = filter.Record{
			ID:      int64(1 + i*spanSize/16),
			Session: []string{"s_1", "s_1", "s_2"}[random.IntN(3)],
			Host:    []string{"a.test", "b.test"}[random.IntN(2)],
			Outcome: []filter.Outcome{filter.Allowed, filter.Blocked, filter.Failed, "of a later version"}[random.IntN(4)],
			Time:    noon.Add(time.Duration(i+random.IntN(60)) * time.Second), // the clock is not steady
		}
	}
	for batch := range slices.Chunk(records, 23) {
		testnet.Check(t, s.PutRecords(t.Context(), batch, nil))
	}

	for _, f := range everyFilter(records[100].Time, records[250].Time, noon.Add(time.Hour)) {
		var want []int64
		for _, r := range records {
			if r.Session == f.Session && (f.Host == "" || r.Host == f.Host) && (f.Outcome == "" || r.Outcome == f.Outcome) && !r.Time.Before(f.Since) {
				want = append(want, r.ID)
			}
		}
		for _, oldestFirst := range []bool{true, false} {
			var got []int64
			for q := (RecordQuery{RecordFilter: f, OldestFirst: oldestFirst, Limit: 25}); len(got) <= len(want); q.Past = got[len(got)-1] {
				page := testnet.Must(s.Records(t.Context(), q))(t)
				for _, r := range page {
					got = append(got, r.ID)
				}
				if len(page) < q.Limit {
					break
				}
			}
			if !slices.Equal(got, want) {
				t.Errorf("%+v: got %v, want %v", f, got, want)
			}
			slices.Reverse(want)
		}
		sum := 0
		for _, host := range testnet.Must(s.Hosts(t.Context(), f))(t) {
			sum += host.Requests
		}
		wantEqual(t, sum, len(want))
	}
}

func TestEveryFilterOfAPageIsAnIndexsKey(t *testing.T) {
	s := openAt(t, filepath.Join(t.TempDir(), "db"))
	for _, f := range everyFilter(noon) {
		want := "records_by_outcome (session=? AND outcome=? AND rowid>?"
		if f.Host != "" {
			want = "records_by_host (session=? AND host=? AND outcome=? AND rowid>?"
		}
		for _, q := range []RecordQuery{{RecordFilter: f}, {RecordFilter: f, Past: 5}, {RecordFilter: f, Past: 5, OldestFirst: true}} {
			statement, args := q.statement()
			plan := fmt.Sprint(testnet.Must(query(t.Context(), s, lastColumn(4), "EXPLAIN QUERY PLAN "+statement, args...))(t))
			// One search finds an outcome's first record, and one each next.
			if strings.Count(plan, want) != 2 || strings.Contains(plan, "SCAN records") || strings.Contains(plan, "TEMP B-TREE") ||
				strings.Contains(plan, "spans") == f.Since.IsZero() {
				t.Errorf("%+v is planned as %s, want %s", q, plan, want)
			}
		}
	}
}
