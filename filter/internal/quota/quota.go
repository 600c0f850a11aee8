// Package quota counts bytes that many share, up to a limit. Nobody waits for them.
package quota

import "sync/atomic"

const (
	// optionalPart is the part of a parent that what is optional may draw on. The rest stays for
	// what is needed.
	optionalPart = 2
	// newcomersPart is the part of what is free in a parent that a child may use for anything.
	// So a child that has little is not denied what is optional only because others came first.
	newcomersPart = 32
)

// A Quota is a number of bytes. Its zero value has none.
type Quota struct {
	// Parent, if set, is charged for all that is taken. It must have no parent itself.
	Parent *Quota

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
func (q *Quota) Take(n int64) bool { return q.takeUpTo(n, q.Limit()) }

// TakeOptional is Take for what the caller can do without. It fails if more than that percentage
// of the limit would be in use, or of what the parent has to spare. The more the parent's other
// children take, the less that is.
func (q *Quota) TakeOptional(n, percent int64) bool {
	limit := percentOf(q.Limit(), percent)
	if p := q.Parent; p != nil {
		spare, free := p.Limit()/optionalPart-p.Used(), p.Limit()-p.Used()
		limit = min(limit, max(percentOf(spare, percent), free/newcomersPart))
	}
	return q.takeUpTo(n, limit)
}

func percentOf(n, percent int64) int64 { return n - n/100*(100-percent) }

// Overdraw is Take, except that the parent may pass its limit. It also returns what of the
// parent was in use before.
func (q *Quota) Overdraw(n int64) (parentUsed int64, ok bool) {
	if !q.add(n, q.Limit()) {
		return 0, false
	}
	return q.Parent.used.Add(n) - n, true
}

func (q *Quota) takeUpTo(n, limit int64) bool {
	if !q.add(n, limit) {
		return false
	}
	if q.Parent != nil && !q.Parent.Take(n) {
		q.used.Add(-n)
		return false
	}
	return true
}

func (q *Quota) add(n, limit int64) bool {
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
func (q *Quota) Give(n int64) {
	q.used.Add(-n)
	if q.Parent != nil {
		q.Parent.Give(n)
	}
}
