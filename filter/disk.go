package filter

import "github.com/sandstile/sandstile/filter/internal/spool"

// maxSpooled is how much of its requests' bodies one session may have waiting.
const maxSpooled = 4 << 30

// A DiskShare is the room that one session has on the disk.
type DiskShare interface {
	// Take reports whether n bytes were free. If so, they must be given back.
	Take(n int64) bool
	// Give gives back n bytes.
	Give(n int64)
}

// newSpool returns a place for a body that has to wait. It counts against the session.
func (x *exchange) newSpool() *spool.Spool {
	if x.session.Disk != nil {
		return x.filter.spools.New(x.session.Disk)
	}
	return x.filter.spools.New(x.session.spooled)
}
