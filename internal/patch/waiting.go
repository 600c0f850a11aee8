package patch

import (
	"crypto/rand"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// consentPatience is how long a proposal waits.
	consentPatience = 30 * time.Minute
	// maxWaiting bounds the scratch repositories. The oldest proposal gives way.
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

// Add takes a session's proposal over, and returns its id.
func (w *Waiting) Add(session string, p *Proposal) (id string) {
	id = strings.ToLower(rand.Text())
	expire := func() {
		if p := w.Take(session, id); p != nil {
			p.Close()
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.waiters) == maxWaiting {
		w.remove(0).Close()
	}
	w.waiters = append(w.waiters, waiter{id, session, p, time.AfterFunc(consentPatience, expire)})
	return id
}

// Take hands a proposal to one caller, who must close it. Any other gets nil.
func (w *Waiting) Take(session, id string) *Proposal {
	w.mu.Lock()
	defer w.mu.Unlock()
	if i := slices.IndexFunc(w.waiters, func(x waiter) bool { return x.session == session && x.id == id }); i >= 0 {
		return w.remove(i)
	}
	return nil
}

func (w *Waiting) remove(i int) *Proposal {
	x := w.waiters[i]
	x.timer.Stop()
	w.waiters = slices.Delete(w.waiters, i, i+1)
	return x.proposal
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
