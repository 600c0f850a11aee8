package filter

import "github.com/sandstile/sandstile/allowlist"

// MemoryOf returns a function that reports a session's reserved memory, also after the session has ended.
func (f *Filter) MemoryOf(rules *allowlist.Session) func() int64 {
	return f.shared.stateOf(rules).limits.Memory().Used
}

// SharedMemory returns what all sessions have reserved of the memory that they share, and its limit.
func (f *Filter) SharedMemory() (used, limit int64) {
	memory := f.shared.pool.Memory()
	return memory.Used(), memory.Limit()
}
