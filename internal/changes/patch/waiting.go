package patch

import (
	"crypto/rand"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// waitTimeout is how long a proposal waits after it was last read.
	waitTimeout = 30 * time.Minute
	// maxWaiting bounds the scratch repositories. It counts apart for the proposals that are
	// only shown, so that no page's refresh takes the place of one that waits for consent.
	maxWaiting = 4
)

// Waiting has the proposals that have been shown on a page. The zero value has none.
type Waiting struct {
	mu      sync.Mutex
	waiters []waiter // oldest first
}

type waiter struct {
	id, session string
	proposal    *Proposal
	timer       *time.Timer
}

// Add takes a session's proposal over, and returns its id. The oldest of its kind may give way.
func (w *Waiting) Add(session string, p *Proposal) (id string) {
	id = strings.ToLower(rand.Text())
	expire := func() {
		if p := w.Take(session, id); p != nil {
			p.Close()
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	var alike []int
	for i, x := range w.waiters {
		if (x.proposal.Action == Show) == (p.Action == Show) {
			alike = append(alike, i)
		}
	}
	if len(alike) == maxWaiting {
		w.remove(alike[0]).Close()
	}
	w.waiters = append(w.waiters, waiter{id, session, p, time.AfterFunc(waitTimeout, expire)})
	return id
}

// Peek returns a proposal for [Proposal.ReadDiff], or nil. It goes on waiting.
func (w *Waiting) Peek(session, id string) *Proposal {
	w.mu.Lock()
	defer w.mu.Unlock()
	i := w.index(session, id)
	if i < 0 {
		return nil
	}
	w.waiters[i].timer.Reset(waitTimeout)
	return w.waiters[i].proposal
}

// Take hands a proposal to one caller, who must close it. Any other gets nil.
func (w *Waiting) Take(session, id string) *Proposal {
	w.mu.Lock()
	defer w.mu.Unlock()
	if i := w.index(session, id); i >= 0 {
		return w.remove(i)
	}
	return nil
}

func (w *Waiting) index(session, id string) int {
	return slices.IndexFunc(w.waiters, func(x waiter) bool { return x.session == session && x.id == id })
}

func (w *Waiting) remove(i int) *Proposal {
	x := w.waiters[i]
	x.timer.Stop()
	w.waiters = slices.Delete(w.waiters, i, i+1)
	return x.proposal
}

// Drop closes a session's proposals.
func (w *Waiting) Drop(session string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for i, x := range slices.Backward(w.waiters) { // so that a removal moves none that is still to come
		if x.session == session {
			w.remove(i).Close()
		}
	}
}

// Close closes them all.
func (w *Waiting) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(w.waiters) > 0 {
		w.remove(0).Close()
	}
	return nil
}
