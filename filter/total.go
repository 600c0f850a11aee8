package filter

import (
	"sync"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

const (
	// ownMemory is about what a process takes before any session has opened anything, with its
	// code, its database and its queue of records.
	ownMemory = 48 << 20
	// Heads that are arriving and bodies that are waiting each have this part of the total.
	partForHeads  = 16
	partForSpools = 16
)

// defaultTotalMemory leaves a quarter of a container's limit to the system's socket buffers,
// which count against that too.
var defaultTotalMemory = sync.OnceValue(func() int64 {
	limit, err := memlimit.FromCgroup()
	if err != nil { // there is none
		return DefaultTotalMemory
	}
	return int64(min(DefaultTotalMemory, limit/4*3))
})

// TotalMemory returns the [Limits.TotalMemory] that is in force.
func (f *Filter) TotalMemory() int64 { return f.era.Load().limits.TotalMemory }

// sessionsMemory returns how much of the total all sessions may have open. The rest is for the
// process itself, for heads and spools, and for garbage that has not been collected yet.
func (l Limits) sessionsMemory() int64 {
	total := l.TotalMemory
	return max(total/4, (total-ownMemory-total/partForHeads-total/partForSpools)/4*3)
}

// applyLimits sets the limits of a session's memory, and of the memory that all share.
func (f *Filter) applyLimits(session *sessionState, limits Limits) {
	session.memory.SetLimit(limits.Memory)
	f.capacity.memory.SetLimit(limits.sessionsMemory())
	f.spools.LimitMemory(limits.TotalMemory / partForSpools)
}

// outOfMemory is the refusal after the session has found no room for something.
func (s *sessionState) outOfMemory() *refusal {
	if s.atOwnLimit.Load() {
		return outOfMemory(s.memory.Limit())
	}
	return outOfTotalMemory(s.filter.TotalMemory())
}

// A bufferedConn is a connection whose unread bytes wait in this process, and not in the system.
type bufferedConn interface {
	OnBufferGrowth(report func(bytes int64))
}

// watchBuffer counts the buffer of a bufferedConn against the total, as its session's. It cuts
// the connection if there is no room.
func (c *client) watchBuffer() {
	conn, ok := c.Conn.(bufferedConn)
	if !ok || c.session == nil {
		return
	}
	session := c.filter.activate(c.session)
	conn.OnBufferGrowth(func(n int64) {
		if session == nil || !session.takeFrom(&session.buffered, n) {
			c.cutForMemory()
			return
		}
		c.onClose(func() { session.buffered.Give(n) })
	})
}
