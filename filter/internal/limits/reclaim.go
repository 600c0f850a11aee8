package limits

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// When the shared memory is full, refusing whoever comes next would let a few sessions keep all
// others out. So a session that uses little gets room from those that use much, whose
// connections are cut.
const (
	// A session may take room from one that uses more than unfairRatio times as much.
	unfairRatio = 2
	// A session that uses up to 1/protectedDivisor of the shared memory loses only stalled connections.
	protectedDivisor = 64
	// A session that uses up to 1/modestDivisor may take room from anyone's stalled connections.
	modestDivisor = 16
	// A connection is stalled when its client has accepted no pending byte for stallTime.
	stallTime = time.Second

	reclaimTimeout  = 5 * time.Second
	reclaimInterval = time.Millisecond
	// releaseTimeout is how long the next cut waits for the previous one to release its memory.
	releaseTimeout = 250 * time.Millisecond
)

// lastCut lets the pool cut one connection at a time, since it cannot tell how much each will free.
type lastCut struct {
	mu   sync.Mutex
	conn *Conn // nil once it has released its memory
	time time.Time
}

// reclaimFor takes the next step to make room for a session. It reports false if no step is allowed.
func (p *Pool) reclaimFor(requester *Session) bool {
	type candidate struct {
		session *Session
		usage   int64
	}
	var candidates []candidate
	limit, own := p.memory.Limit(), requester.usage()
	for key := range p.sessions.Range {
		s := key.(*Session)
		usage := s.usage()
		if s != requester && (usage > unfairRatio*own || usage > 0 && own <= limit/modestDivisor) {
			candidates = append(candidates, candidate{s, usage})
		}
	}
	slices.SortFunc(candidates, func(a, b candidate) int { return cmp.Compare(b.usage, a.usage) })

	last := &p.lastCut
	last.mu.Lock()
	defer last.mu.Unlock()
	if last.conn != nil {
		if last.conn.hasReleasedMemory() || time.Since(last.time) > releaseTimeout {
			last.conn = nil
		}
		return true
	}
	for _, other := range candidates {
		other.session.closeIdle()
		if other.session.usage() < other.usage {
			return true
		}
		unfair := other.usage > unfairRatio*own && other.usage > limit/protectedDivisor
		if conn := other.session.conns.nextToCut(unfair); conn != nil {
			last.conn, last.time = conn, time.Now()
			conn.CutForMemory()
			return true
		}
	}
	return false
}

// A connSet has the connections that count against a session.
type connSet struct {
	mu    sync.Mutex
	order map[*Conn]int64 // the number of each connection, in the order of arrival
	added int64
}

func (s *connSet) add(c *Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.order == nil {
		s.order = map[*Conn]int64{}
	}
	s.added++
	s.order[c] = s.added
}

func (s *connSet) remove(c *Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.order, c)
}

// nextToCut returns the connection that has been stalled for longest. If none is stalled and
// includeActive is set, it returns the newest one, which has the least to lose. Otherwise it
// returns nil.
func (s *connSet) nextToCut(includeActive bool) *Conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	var stalled, newest *Conn
	longest := stallTime
	for c, number := range s.order {
		if c.WasCutForMemory() {
			continue
		}
		if blocked := c.Writes.blockedFor(); blocked >= longest {
			stalled, longest = c, blocked
		}
		if includeActive && number > s.order[newest] {
			newest = c
		}
	}
	return cmp.Or(stalled, newest)
}

// A StallTimer measures how long a client has accepted nothing of what is being written to it.
type StallTimer struct {
	start        time.Time
	pending      atomic.Int32
	lastProgress atomic.Int64 // a time.Duration since start
}

// Begin must be called before each write.
func (t *StallTimer) Begin() {
	if t.pending.Add(1) == 1 {
		t.lastProgress.Store(int64(time.Since(t.start)))
	}
}

// End must be called after each write.
func (t *StallTimer) End() {
	if t.pending.Add(-1) > 0 {
		t.lastProgress.Store(int64(time.Since(t.start)))
	}
}

func (t *StallTimer) blockedFor() time.Duration {
	if t.pending.Load() == 0 {
		return 0
	}
	return time.Since(t.start) - time.Duration(t.lastProgress.Load())
}
