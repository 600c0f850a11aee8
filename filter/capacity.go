package filter

import (
	"cmp"
	"net"
	"net/netip"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/sandstile/sandstile/filter/evict"
	"github.com/sandstile/sandstile/filter/internal/quota"
)

const (
	manyDescriptors = 1 << 24
	// ownDescriptors, and a sixteenth of all, are left to the rest of the program.
	ownDescriptors = 64
	// A session may have this many times the connections that are still free. So it
	// can take most of them, but never the last.
	shareOfFree = 16

	// A stranger is a connection that counts against no session.
	maxStrangers = 2048
	// strangerGrace is how long one has to identify itself, however many others come.
	strangerGrace = 250 * time.Millisecond

	// usualHead is the weight up to which a head does not count as arriving.
	usualHead = 8 << 10
	// maxArriving is for all heads and hellos that are not yet complete.
	maxArriving = 32 << 20
)

// A capacity is what all sessions share, so that none can take it from the others.
type capacity struct {
	connections int64 // that there are descriptors for, with one to an origin each
	open        atomic.Int64
	strangers   evict.Evictor[sender]
	arriving    evict.Evictor[sender]
	memory      quota.Quota // the parent of each session's
	reclaimer   reclaimer
	// parsing has a place for each large head that is being parsed. Thousands at once
	// would keep every other request waiting for a processor.
	parsing chan struct{}
}

// A sender is a session or, before that is known, an address.
type sender struct {
	session *sessionState
	address netip.Addr
}

func newCapacity(descriptors int, totalMemory int64) *capacity {
	return &capacity{
		connections: int64(max(1, (descriptors-descriptors/8-ownDescriptors)/2)),
		strangers:   evict.Evictor[sender]{Limit: max(1, min(maxStrangers, descriptors/16))},
		arriving:    evict.Evictor[sender]{Limit: int(min(maxArriving, totalMemory/partForHeads))},
		parsing:     make(chan struct{}, max(1, min(runtime.GOMAXPROCS(0), runtime.NumCPU())/2)),
	}
}

// count adds a connection to a session's, and returns a refusal if it is one too
// many. Either way, uncount must follow.
func (c *capacity) count(session *activeSession) *refusal {
	own, free := session.connections.Add(1), c.connections-c.open.Add(1)
	switch limit := session.era.limits.Connections; {
	case own > int64(limit):
		return tooManyConnections(limit)
	case own-1 > free*shareOfFree:
		return outOfDescriptors()
	}
	return nil
}

func (c *capacity) uncount(session *activeSession) {
	session.connections.Add(-1)
	c.open.Add(-1)
}

// awaitRoom returns when there are no more strangers than may be. New connections
// wait in the system's queue meanwhile.
func (c *capacity) awaitRoom() {
	for wait := c.strangers.Trim(strangerGrace); wait > 0; wait = c.strangers.Trim(strangerGrace) {
		time.Sleep(min(wait, time.Millisecond)) // most make room by identifying themselves
	}
}

// sender needs c.mu.
func (c *client) sender() sender {
	if c.counted != nil {
		return sender{session: c.counted.sessionState}
	}
	peer, _ := c.RemoteAddr().(*net.TCPAddr)
	return sender{address: peer.AddrPort().Addr().Unmap()}
}

// headGrew is told the weight of the head or hello that is arriving on c. It may
// close c, or another connection.
func (c *client) headGrew(weight int) {
	if weight <= usualHead {
		return
	}
	room := &c.filter.capacity.arriving
	c.mu.Lock()
	if !c.closed {
		c.arriving.Store(true)
		room.Put(&c.asArriving, c.sender(), weight)
	}
	c.mu.Unlock()
	room.Trim(0)
}

func (c *client) headEnded() {
	if c.arriving.Swap(false) {
		c.filter.capacity.arriving.Remove(&c.asArriving)
	}
}

// countStream counts an h2 request as a connection, unless it is the only one on its
// own, until release is called. Past the limit, x will be refused.
func (x *exchange) countStream() (release func()) {
	c, session := x.client, x.session
	release = func() {
		if c.streams.Add(-1) > 0 {
			c.filter.capacity.uncount(session)
		}
	}
	if c.streams.Add(1) == 1 {
		return release
	}
	if r := c.filter.capacity.count(session); r != nil {
		release() // now, or refusals would use up what other sessions need
		x.greeting.problem = cmp.Or(x.greeting.problem, r)
		return func() {}
	}
	return release
}
