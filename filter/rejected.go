package filter

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/sandstile/sandstile/filter/internal/frames"
)

const (
	// maxUnanswered bounds the streams that one connection remembers. The server answers or
	// resets all but maxStreams at once, unless it has said that it takes no more.
	maxUnanswered = 4096
	// handlerStartTime is how long the handler of a stream gets to start after the client has
	// reset that stream.
	handlerStartTime = time.Second
)

// rejectedStreams records the requests of one h2 connection that net/http turns down by
// itself, such as one with an invalid path. No handler hears of those, and a handler is not
// told the number of its stream. So this type counts: each stream that is over has either
// reached a handler or been rejected.
type rejectedStreams struct {
	client *client

	mu         sync.Mutex
	last       uint32   // the highest stream that the client has opened
	unanswered []uint32 // in ascending order
	reset      int      // streams that the client has reset, whose handlers may be about to start
	surplus    int      // streams that are answered or given up, less handlers and records
}

// arrived is told the client's frames.
func (r *rejectedStreams) arrived(f frames.Frame) {
	if f.Type != frames.Headers && f.Type != frames.ResetStream {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case f.Type == frames.ResetStream && r.forget(f.Stream):
		if r.reset++; r.reset == 1 {
			r.countResetsLater()
		}
	case f.Type == frames.Headers && f.Stream > r.last && len(r.unanswered) < maxUnanswered:
		r.last, r.unanswered = f.Stream, append(r.unanswered, f.Stream)
	}
}

// leaving is told the server's frames.
func (r *rejectedStreams) leaving(f frames.Frame) {
	if f.Type != frames.Headers && f.Type != frames.ResetStream {
		return
	}
	r.mu.Lock()
	first := r.forget(f.Stream)
	r.mu.Unlock()
	if first {
		r.count(1)
	}
}

// handled is told of each request that reaches the handler.
func (r *rejectedStreams) handled() { r.count(-1) }

// forget reports whether a stream was unanswered so far. It needs r.mu.
func (r *rejectedStreams) forget(stream uint32) bool {
	i, found := slices.BinarySearch(r.unanswered, stream)
	if found {
		r.unanswered = slices.Delete(r.unanswered, i, i+1)
	}
	return found
}

// countResetsLater needs r.mu.
func (r *rejectedStreams) countResetsLater() {
	due := r.reset
	time.AfterFunc(handlerStartTime, func() {
		r.mu.Lock()
		if r.reset -= due; r.reset > 0 {
			r.countResetsLater()
		}
		r.mu.Unlock()
		r.count(due)
	})
}

// count adds to the surplus, and makes a record for each stream that no handler accounts for.
func (r *rejectedStreams) count(streams int) {
	r.mu.Lock()
	rejected := max(0, r.surplus+streams)
	r.surplus += streams - rejected
	r.mu.Unlock()
	for range rejected {
		r.record()
	}
}

func (r *rejectedStreams) record() {
	c := r.client
	if c.inside.refusal != nil || !c.filter.enter() { // a refused CONNECT's record stands for all inside it
		return
	}
	defer c.filter.tasks.done()
	if session := c.identify(""); session != nil {
		x := newExchange(c, session, greeting{kind: c.inside.kind})
		x.record.Host, x.record.Port = recordWord(c.inside.target.Host.String()), c.inside.target.Port
		x.finish(malformed(errors.New("its path or headers are not valid in h2, or are too large")))
	}
}
