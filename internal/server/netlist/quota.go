package netlist

import (
	"context"
	"fmt"
	"time"

	"github.com/sandstile/sandstile/internal/server/store"
)

// quotaHours is the window of the quota, the present hour included.
const quotaHours = 24

// A quota limits each session's records in a day, so that a flood cannot bury what
// came before it.
type quota struct {
	limit   int
	hour    store.Hour // the latest seen
	tallies store.Tallies
	totals  map[string]int // of the tallies, by session
}

func firstQuotaHour(now store.Hour) store.Hour { return now - quotaHours + 1 }

func loadQuota(ctx context.Context, s *store.Store, limit int) (quota, error) {
	tallies, err := s.Tallies(ctx, firstQuotaHour(store.HourOf(time.Now())))
	return quota{limit: limit, tallies: tallies}, err
}

// take counts one more record, unless that would pass the limit.
func (q *quota) take(at store.SessionHour) error {
	if at.Hour != q.hour {
		q.moveTo(at.Hour)
	}
	if q.totals[at.Session] >= q.limit {
		return fmt.Errorf("this session has reached its limit of %d records in 24 hours (limits.records)", q.limit)
	}
	q.totals[at.Session]++
	q.tallies[at]++
	return nil
}

func (q *quota) moveTo(hour store.Hour) {
	q.hour, q.totals = hour, map[string]int{}
	for at, count := range q.tallies {
		if at.Hour < firstQuotaHour(hour) {
			delete(q.tallies, at)
		} else {
			q.totals[at.Session] += count
		}
	}
}
