package networklist

import (
	"fmt"

	"github.com/sandstile/sandstile/internal/server/store"
)

// quotaHours is the length of the quota's sliding window, including the current hour.
const quotaHours = 24

// A quota limits how many records each session makes in a day, so that a flood of requests cannot bury
// the records before it.
type quota struct {
	limit  int
	hour   store.Hour // the last hour of the window
	counts store.HourlyCounts
	totals map[string]int // the sums of counts, by session id
}

// firstQuotaHour returns the first hour of the window that ends with last.
func firstQuotaHour(last store.Hour) store.Hour { return last - quotaHours + 1 }

// take counts one more record, unless that would exceed the limit.
func (q *quota) take(key store.SessionHour) error {
	if key.Hour != q.hour {
		q.moveWindow(key.Hour)
	}
	if q.totals[key.SessionID] >= q.limit {
		return fmt.Errorf("this session has reached its limit of %d records in 24 hours (limits.records)", q.limit)
	}
	q.totals[key.SessionID]++
	q.counts[key]++
	return nil
}

func (q *quota) moveWindow(last store.Hour) {
	q.hour = last
	q.totals = map[string]int{}
	for key, count := range q.counts {
		if key.Hour < firstQuotaHour(last) {
			delete(q.counts, key)
		} else {
			q.totals[key.SessionID] += count
		}
	}
}
