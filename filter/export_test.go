package filter

import "github.com/sandstile/sandstile/allowlist"

// MemoryOf returns a gauge of what counts against a session's memory. It outlasts the session.
func (f *Filter) MemoryOf(rules *allowlist.Session) func() int64 { return f.stateOf(rules).memory.Used }

// SharedMemory returns what all sessions have taken of the memory that they share, and its limit.
func (f *Filter) SharedMemory() (used, limit int64) {
	return f.capacity.memory.Used(), f.capacity.memory.Limit()
}
