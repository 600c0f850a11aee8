package sqlite

import (
	"database/sql"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/server/store"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func everyFilter() (filters []store.RecordFilter) {
	for _, host := range []string{"", "a.test"} {
		for _, outcome := range []filter.Outcome{"", filter.Allowed, filter.Blocked} {
			for _, since := range []time.Time{{}, noon} {
				filters = append(filters, store.RecordFilter{Session: "s_1", Host: host, Outcome: outcome, Since: since})
			}
		}
	}
	return filters
}

// scanPlanStep reads a row of EXPLAIN QUERY PLAN.
func scanPlanStep(rows *sql.Rows) (detail string, err error) {
	var id, parent, unused int
	err = rows.Scan(&id, &parent, &unused, &detail)
	return detail, err
}

func TestEveryPageQueryUsesAnIndex(t *testing.T) {
	db := openAt(t, filepath.Join(t.TempDir(), "db"))
	for _, f := range everyFilter() {
		want := "records_by_outcome (session=? AND outcome=? AND rowid>?"
		if f.Host != "" {
			want = "records_by_host (session=? AND host=? AND outcome=? AND rowid>?"
		}
		for _, q := range []store.RecordQuery{{RecordFilter: f}, {RecordFilter: f, Cursor: 5}, {RecordFilter: f, Cursor: 5, OldestFirst: true}} {
			statement, args := pageStatement(q)
			plan := fmt.Sprint(assert.Must(query(t.Context(), db, scanPlanStep, "EXPLAIN QUERY PLAN "+statement, args...))(t))
			// One search finds the first record of each outcome, and the other finds the following ones.
			if strings.Count(plan, want) != 2 || strings.Contains(plan, "SCAN records") || strings.Contains(plan, "TEMP B-TREE") ||
				strings.Contains(plan, "spans") == f.Since.IsZero() {
				t.Errorf("%+v is planned as %s, want %s", q, plan, want)
			}
		}
	}
}
