// Package quota counts bytes of a shared resource, such as memory, against a limit. Taking bytes
// never blocks: it succeeds or fails at once. Start reading at [Quota].
package quota

import "sync/atomic"

// These constants limit [Quota.TakeOptional] by the state of the parent.
const (
	// optionalDivisor confines optional uses to half of the parent's limit. The other half stays
	// free for required uses.
	optionalDivisor = 2
	// minShareDivisor lets a child use 1/32 of the parent's free bytes in any case. A child that
	// uses little is then not refused only because the others came first.
	minShareDivisor = 32
)

// A Quota is a limit in bytes and a count of the bytes in use. It is safe for concurrent use. The
// zero Quota has a limit of zero.
type Quota struct {
	// Parent, if set, is also charged for all that is taken. It must have no parent itself.
	Parent *Quota

	limit, used atomic.Int64
}

// New returns a quota of limit bytes.
func New(limit int64) *Quota {
	q := new(Quota)
	q.SetLimit(limit)
	return q
}

// SetLimit changes the limit. Bytes that have been taken stay taken, even beyond the new limit.
func (q *Quota) SetLimit(limit int64) {
	if q.limit.Load() != limit {
		q.limit.Store(limit)
	}
}

// Limit returns the limit in bytes.
func (q *Quota) Limit() int64 { return q.limit.Load() }

// Used returns how many bytes have been taken and not given back.
func (q *Quota) Used() int64 { return q.used.Load() }

// Take takes n bytes if they are free, and reports whether it did. The caller must return them
// with [Quota.Give].
func (q *Quota) Take(n int64) bool { return q.takeUpTo(n, q.Limit()) }

// TakeOptional is like [Quota.Take], for bytes that the caller can do without. It fails if q would
// then use more than that percentage of its own limit, or of what the parent has left for optional
// uses. The more the parent's other children take, the sooner it fails.
func (q *Quota) TakeOptional(n, percent int64) bool {
	limit := percentOf(q.Limit(), percent)
	if parent := q.Parent; parent != nil {
		optional := parent.Limit()/optionalDivisor - parent.Used()
		free := parent.Limit() - parent.Used()
		limit = min(limit, max(percentOf(optional, percent), free/minShareDivisor))
	}
	return q.takeUpTo(n, limit)
}

// percentOf divides first, so that it cannot overflow. For 100 percent it returns exactly n.
func percentOf(n, percent int64) int64 { return n - n/100*(100-percent) }

// Overdraw is like [Quota.Take], but lets the parent exceed its limit. It also returns how much of
// the parent was in use before the call. q must have a parent.
func (q *Quota) Overdraw(n int64) (parentUsed int64, ok bool) {
	if !q.addUpTo(n, q.Limit()) {
		return 0, false
	}
	return q.Parent.used.Add(n) - n, true
}

// Give gives back n bytes that were taken.
func (q *Quota) Give(n int64) {
	q.used.Add(-n)
	if q.Parent != nil {
		q.Parent.Give(n)
	}
}

// takeUpTo takes n bytes from both q and its parent, or from neither.
func (q *Quota) takeUpTo(n, limit int64) bool {
	if !q.addUpTo(n, limit) {
		return false
	}
	if q.Parent != nil && !q.Parent.Take(n) {
		q.used.Add(-n)
		return false
	}
	return true
}

// addUpTo adds n to the count of q alone, unless the sum would exceed limit.
func (q *Quota) addUpTo(n, limit int64) bool {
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
