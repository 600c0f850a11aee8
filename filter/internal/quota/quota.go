// Package quota counts bytes that many share, up to a limit. Nobody waits for them.
package quota

import "sync/atomic"

// A Quota is a number of bytes. Its zero value has none.
type Quota struct {
	limit, used atomic.Int64
}

// New returns a quota of limit bytes.
func New(limit int64) *Quota {
	q := new(Quota)
	q.SetLimit(limit)
	return q
}

// SetLimit changes the limit. What has been taken stays taken.
func (q *Quota) SetLimit(limit int64) {
	if q.limit.Load() != limit {
		q.limit.Store(limit)
	}
}

// Limit returns the limit.
func (q *Quota) Limit() int64 { return q.limit.Load() }

// Used returns how much has been taken.
func (q *Quota) Used() int64 { return q.used.Load() }

// Take reports whether n bytes were free. If so, they must be given back.
func (q *Quota) Take(n int64) bool { return q.TakeWithin(n, 100) }

// TakeWithin is Take for what the caller can do without. It fails if more than
// that percentage of the limit would be in use.
func (q *Quota) TakeWithin(n, percent int64) bool {
	limit := q.limit.Load()
	limit -= limit / 100 * (100 - percent)
	for {
		used := q.used.Load()
		if used+n > limit {
			return false
		}
		if q.used.CompareAndSwap(used, used+n) {
			return true
		}
	}
}

// Give gives back n bytes.
func (q *Quota) Give(n int64) { q.used.Add(-n) }
