package filter

import "github.com/sandstile/sandstile/allowlist"

// MemoryOf returns a gauge of what counts against a session's memory. It outlasts the session.
func (f *Filter) MemoryOf(rules *allowlist.Session) func() int64 { return f.stateOf(rules).memory.Used }
