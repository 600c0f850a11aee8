// Package limits keeps one session from using up the connections and the memory of the others.
//
// Memory is not measured. Everything that a sandbox can open has an estimated cost (see
// cost.go), which is reserved before the thing is opened and released when it is closed.
//
//   - A [Pool] is what the whole process has.
//   - A [Session] is one session's part of it.
//   - A [Conn] is a connection from a sandbox. It counts against the pool until it has
//     authenticated, and against its session afterwards.
//   - A [Reservation] is memory for one purpose, such as one request.
package limits

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"go.uber.org/zap"

	"github.com/sandstile/sandstile/filter/evict"
	"github.com/sandstile/sandstile/filter/internal/lifecycle"
	"github.com/sandstile/sandstile/filter/internal/quota"
)

// These limits apply to the headers of a request and to a TLS ClientHello.
const (
	MaxHeaderSize = 64 << 10
	HeaderTimeout = 10 * time.Second
)

const (
	// maxDescriptors stands for the limit of open files where the system has none.
	maxDescriptors = 1 << 24
	// spareDescriptors, and a sixteenth of all descriptors, are left to the rest of the program.
	spareDescriptors = 64

	// maxUnauthenticated is how many connections may be open that count against no session.
	maxUnauthenticated = 2048
	// authenticationGrace is how long a connection has to authenticate, however many others arrive.
	authenticationGrace = 250 * time.Millisecond

	// maxIncompleteHeaders is the most that all incomplete headers and ClientHellos may cost.
	maxIncompleteHeaders = 32 << 20

	// processMemory is roughly what the process takes before any session has opened anything:
	// its code, its database and its queue of records.
	processMemory = 48 << 20
	// Incomplete headers and spooled bodies may each take a sixteenth of the total memory.
	headerDivisor = 16
	spoolDivisor  = 16
)

// Config has the limits that a user can set. No field may be zero.
type Config struct {
	Connections int   // open at once, for each session
	Memory      int64 // in bytes, for each session
	TotalMemory int64 // in bytes, for the whole process
}

// SpoolMemory returns how much memory all spooled request bodies may take together.
func (c Config) SpoolMemory() int64 { return c.TotalMemory / spoolDivisor }

// sharedMemory returns how much all sessions may reserve together. The rest of the total is for
// the process itself, for incomplete headers, for spools and for uncollected garbage.
func (c Config) sharedMemory() int64 {
	rest := c.TotalMemory - processMemory - c.TotalMemory/headerDivisor - c.SpoolMemory()
	return max(c.TotalMemory/4, rest/4*3)
}

var cgroupLimit = sync.OnceValues(memlimit.FromCgroup)

// FitCgroup lowers a total memory limit to three quarters of the cgroup's limit, if there is one.
// The last quarter is for the kernel's socket buffers, which count against the cgroup too.
func FitCgroup(total int64) int64 {
	limit, err := cgroupLimit()
	if err != nil {
		return total
	}
	return int64(min(uint64(total), limit/4*3))
}

// A Pool has the file descriptors and the memory that all sessions share.
type Pool struct {
	tasks *lifecycle.Group
	log   *zap.Logger

	maxConnections  int64 // each needs two descriptors, since it has a connection to an origin too
	connections     atomic.Int64
	unauthenticated evict.Evictor[owner]
	incomplete      evict.Evictor[owner] // connections whose large headers are still arriving
	// parsers is a semaphore for parsing large headers. Thousands at once would keep every other
	// request waiting for a processor.
	parsers chan struct{}

	totalMemory atomic.Int64
	memory      quota.Quota // the parent of each session's quotas
	sessions    sync.Map    // a set of *Session
	lastCut     lastCut
}

// NewPool returns a pool that is sized for the process's limit of open files.
func NewPool(config Config, tasks *lifecycle.Group, log *zap.Logger) *Pool {
	descriptors := descriptorLimit()
	return &Pool{
		tasks:           tasks,
		log:             log,
		maxConnections:  int64(max(1, (descriptors-descriptors/8-spareDescriptors)/2)),
		unauthenticated: evict.Evictor[owner]{Limit: max(1, min(maxUnauthenticated, descriptors/16))},
		incomplete:      evict.Evictor[owner]{Limit: int(min(maxIncompleteHeaders, config.TotalMemory/headerDivisor))},
		parsers:         make(chan struct{}, max(1, min(runtime.GOMAXPROCS(0), runtime.NumCPU())/2)),
	}
}

// WaitForRoom returns when another connection may be accepted. If too many have not
// authenticated, it closes the oldest ones of the address that has the most.
func (p *Pool) WaitForRoom() { p.unauthenticated.Wait(authenticationGrace) }

// Memory returns the quota that all sessions share.
func (p *Pool) Memory() *quota.Quota { return &p.memory }
