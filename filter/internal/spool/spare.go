package spool

import "sync/atomic"

// Spare is the part of a quota that optional copies may use. They leave as much free as they take
// together, because a request can do without its copy but not without its record.
type Spare struct {
	Quota Quota
	Taken *atomic.Int64 // by all copies that share the quota
}

// Take reports whether n bytes were spare. If so, they must be given back.
func (s Spare) Take(n int64) bool {
	total := s.Taken.Add(n)
	if !s.Quota.Take(n + total) {
		s.Taken.Add(-n)
		return false
	}
	s.Quota.Give(total)
	return true
}

// Give gives back n bytes.
func (s Spare) Give(n int64) {
	s.Taken.Add(-n)
	s.Quota.Give(n)
}
