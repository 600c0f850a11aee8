package filter

import (
	"sync/atomic"

	"github.com/sandstile/sandstile/filter/internal/http2"
	"github.com/sandstile/sandstile/inject"
)

// Unprocessed takes back what connected has charged, since the provider has done no work.
func (f *forwarding) Unprocessed() {
	if m := f.model; m != nil {
		m.reply, f.record.Usage = nil, inject.Usage{}
	}
}

// NewStore returns a place for the copy of a body that an h2 origin may ask for again.
func (f *forwarding) NewStore() http2.Store {
	share := spareDisk{f.session.Disk, &f.session.copied}
	if share.disk == nil {
		share.disk = f.session.spooled
	}
	return f.filter.spools.New(share)
}

// spareDisk is the part of a session's disk that copies of bodies may take. They leave as much
// free as they take, because a request can do without its copy but not without its record.
type spareDisk struct {
	disk  DiskShare
	taken *atomic.Int64
}

func (s spareDisk) Take(n int64) bool {
	all := s.taken.Add(n)
	if !s.disk.Take(n + all) {
		s.taken.Add(-n)
		return false
	}
	s.disk.Give(all)
	return true
}

func (s spareDisk) Give(n int64) {
	s.taken.Add(-n)
	s.disk.Give(n)
}
