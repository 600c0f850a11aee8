package filter

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/sandstile/sandstile/filter/internal/quota"
	"github.com/sandstile/sandstile/filter/internal/relay"
)

// When sessions have filled the memory that they share, refusing whoever comes next would let a
// few keep all others out. So a session that has little gets room from those that have much.
const (
	// A session may take room from another that would still have this many times as much.
	unfairRatio = 2
	// Up to this part of the shared memory, a session loses only connections that have stalled.
	protectedPart = 64
	// Up to this part, a session may take room from anyone's connections that have stalled.
	modestPart = 16
	// stallTime is how long a client has taken nothing of what waits for it when it counts as stalled.
	stallTime = time.Second

	reclaimTimeout = 5 * time.Second
	reclaimPause   = time.Millisecond
	// windUpTimeout is how long the next cut waits for the memory of the last one.
	windUpTimeout = 250 * time.Millisecond
)

// takeFrom takes n bytes from one of the session's quotas, and makes room for them if it may.
// That can take a moment, in which no lock of another session's is waited for.
func (s *sessionState) takeFrom(q *quota.Quota, n int64) bool {
	if q.Take(n) {
		return true
	}
	if s.pool.closeIdle(); q.Take(n) {
		return true
	}
	// The bytes are taken first, so that nobody else gets the room that is made for them.
	before, ok := q.Overdraw(n)
	if s.atOwnLimit.Store(!ok); !ok {
		return false
	}
	shared := &s.filter.capacity.memory
	for deadline := time.Now().Add(reclaimTimeout); shared.Used() > max(before, shared.Limit()); sleep(s.ctx, reclaimPause) {
		if s.ctx.Err() != nil || time.Now().After(deadline) || !s.filter.reclaimFor(s) {
			q.Give(n)
			return false
		}
	}
	return true
}

// share returns all of the shared memory that the session has.
func (s *sessionState) share() int64 { return s.memory.Used() + s.buffered.Used() }

// A reclaimer cuts one connection at a time, since it cannot tell how much each will free.
type reclaimer struct {
	mu    sync.Mutex
	last  *client // nil once it has wound up
	cutAt time.Time
}

// reclaimFor takes the next step to make room for needy. It reports false if it may take none.
func (f *Filter) reclaimFor(needy *sessionState) bool {
	limit, own := f.capacity.memory.Limit(), needy.share()
	type holding struct {
		session *sessionState
		share   int64
	}
	var others []holding
	for _, value := range f.sessions.Range {
		s := value.(*sessionState)
		if share := s.share(); s != needy && (share > unfairRatio*own || share > 0 && own <= limit/modestPart) {
			others = append(others, holding{s, share})
		}
	}
	slices.SortFunc(others, func(a, b holding) int { return cmp.Compare(b.share, a.share) })

	r := &f.capacity.reclaimer
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.last != nil {
		if r.last.hasWoundUp() || time.Since(r.cutAt) > windUpTimeout {
			r.last = nil
		}
		return true
	}
	for _, other := range others {
		if other.session.pool.closeIdle(); other.session.share() < other.share {
			return true
		}
		unfair := other.share > unfairRatio*own && other.share > limit/protectedPart
		if c := other.session.clients.nextToCut(unfair); c != nil {
			r.last, r.cutAt = c, time.Now()
			c.cutForMemory()
			return true
		}
	}
	return false
}

// cutForMemory does not wait, since whoever has c's lock may be waiting for memory too.
func (c *client) cutForMemory() {
	if c.lostMemory.Swap(true) {
		return
	}
	c.filter.spawn(func() {
		if session := c.joined(); session != nil {
			c.filter.log.Warn("cut a connection for lack of memory", zap.String("session", session.Name))
		}
		relay.Abort(c)
	})
}

func (c *client) hasWoundUp() bool { return c.left.Load() && c.requests.Load() == 0 }

// A clientSet is the connections that count against a session.
type clientSet struct {
	mu      sync.Mutex
	members map[*client]int64 // to their places in the order of arrival
	arrived int64
}

func (s *clientSet) add(c *client) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.members == nil {
		s.members = map[*client]int64{}
	}
	s.arrived++
	s.members[c] = s.arrived
}

func (s *clientSet) remove(c *client) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.members, c)
}

// nextToCut returns the connection that has been stalled for longest. If none is stalled, it
// returns the newest, which has the least to lose, or nil unless evenIfLive.
func (s *clientSet) nextToCut(evenIfLive bool) *client {
	s.mu.Lock()
	defer s.mu.Unlock()
	var stalled, newest *client
	longest := stallTime
	for c, place := range s.members {
		if c.lostMemory.Load() {
			continue
		}
		if waited := c.writes.waited(); waited >= longest {
			stalled, longest = c, waited
		}
		if evenIfLive && place > s.members[newest] {
			newest = c
		}
	}
	return cmp.Or(stalled, newest)
}

// A writeWatch knows how long a client has taken nothing of what is being written to it.
type writeWatch struct {
	start   time.Time
	waiting atomic.Int32
	moved   atomic.Int64 // as a time.Duration since start
}

func (w *writeWatch) begin() {
	if w.waiting.Add(1) == 1 {
		w.moved.Store(int64(time.Since(w.start)))
	}
}

func (w *writeWatch) end() {
	if w.waiting.Add(-1) > 0 {
		w.moved.Store(int64(time.Since(w.start)))
	}
}

func (w *writeWatch) waited() time.Duration {
	if w.waiting.Load() == 0 {
		return 0
	}
	return time.Since(w.start) - time.Duration(w.moved.Load())
}
