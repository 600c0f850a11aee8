package allowlist

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"time"
)

// Errors of [Session.Await], besides [ErrSessionEnded] and [ErrAmbiguous].
var (
	ErrUndecided      = errors.New("nobody has decided yet")
	ErrDismissed      = errors.New("the pending entry was dismissed")
	ErrTooManyPending = errors.New("the session has too many pending entries")
)

// errMoved releases a request that must go on another entry, as when its host has been
// given path rules, none of them for it.
var errMoved = errors.New("the request needs another rule now")

// A PendingState says whether an entry still wants a decision.
type PendingState string

// An entry is Waiting until rules have Settled all that it asked for, or it is
// Dismissed by a person or by the end of its session.
const (
	Waiting   PendingState = "waiting"
	Settled   PendingState = "settled"
	Dismissed PendingState = "dismissed"
)

// Pending is a snapshot of a pending entry: the requests of one session that
// the same rule would allow.
type Pending struct {
	ID        string
	Session   string // its ID
	State     PendingState
	Rule      Rule
	Target    Target // of the first request
	Method    string // of the first request, if that was seen and its method is an ordinary word
	Path      string // likewise; escaped and shortened as in a rule
	Count     int
	FirstSeen time.Time
	LastSeen  time.Time
	HeldUntil time.Time
}

type entry struct {
	Pending
	asked []Query // the distinct undecided queries: port 80 and 443 share a rule
	held  map[*heldRequest]struct{}
}

type heldRequest struct {
	query    Query
	released chan struct{} // closed once the two fields below are final; nil if nobody waits
	verdict  Verdict
	err      error
}

// Await counts q on its pending entry, which it makes if there is none, and
// waits for a rule that decides q. When the entry's hold has passed it returns
// [ErrUndecided], and the entry stays. If ctx ends first, it returns the cause.
// With an error, the verdict has the rule that was offered, if one was.
func (s *Session) Await(ctx context.Context, q Query) (Verdict, error) {
	for {
		if verdict, err := s.await(ctx, q); !errors.Is(err, errMoved) {
			return verdict, err
		}
	}
}

// Ask counts q on its pending entry like [Session.Await], but holds nothing. It is for a
// connection that has failed already. It returns the rule that is offered, and whether one is.
func (s *Session) Ask(q Query) (offered Rule, ok bool) {
	h := &heldRequest{query: q}
	ok = s.enter(h) != nil
	return h.verdict.Rule, ok
}

func (s *Session) await(ctx context.Context, q Query) (Verdict, error) {
	h := &heldRequest{query: q, released: make(chan struct{})}
	if e := s.enter(h); e != nil {
		timer := time.NewTimer(time.Until(e.HeldUntil))
		defer timer.Stop()
		select {
		case <-h.released:
		case <-timer.C:
		case <-ctx.Done():
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		e.release(h, h.verdict, cmp.Or(context.Cause(ctx), ErrUndecided))
	}
	return h.verdict, h.err
}

// enter puts h on its entry, or answers it at once and returns nil.
func (s *Session) enter(h *heldRequest) *entry {
	s.list.mu.RLock()
	defer s.list.mu.RUnlock()
	s.mu.Lock()
	defer s.mu.Unlock()

	if h.verdict, h.err = s.decide(h.query), context.Cause(s.ctx); h.verdict.Decided() || h.err != nil {
		return nil
	}
	now, rule := time.Now(), h.verdict.Rule
	if rule == (Rule{}) {
		h.err = ErrAmbiguous
		return nil
	}
	e := s.pending[rule]
	if e == nil {
		if len(s.pending) >= s.maxPending {
			h.err = ErrTooManyPending
			return nil
		}
		e = &entry{held: map[*heldRequest]struct{}{}, Pending: Pending{
			ID:        "p_" + strings.ToLower(rand.Text()[:12]),
			Session:   s.id,
			State:     Waiting,
			Rule:      rule,
			Target:    h.query.Target,
			Path:      asWritten(h.query.Path),
			FirstSeen: now,
			HeldUntil: now,
		}}
		if isMethod(h.query.Method) {
			e.Method = strings.Clone(h.query.Method)
		}
		if h.released != nil {
			e.HeldUntil = now.Add(s.hold)
		}
		s.pending[rule] = e
	}
	e.Count++
	e.LastSeen = now
	if h.released != nil {
		e.held[h] = struct{}{}
	}
	if q := e.standingFor(h.query); !slices.Contains(e.asked, q) {
		e.asked = append(e.asked, q)
	}
	s.notify(e)
	return e
}

// standingFor leaves out of q what e's rule does not tell apart, so that a sandbox
// cannot make e grow.
func (e *entry) standingFor(q Query) Query {
	switch {
	case !q.isRequest():
	case e.isForAPath():
		q.Path = e.Rule.requests.sample()
	case q.Read:
		q.Method, q.Path = "GET", allReads.sample()
	default:
		q.Method, q.Path = "POST", allReads.sample()
	}
	return q
}

func (e *entry) isForAPath() bool { return e.Rule.HasPath() && !e.Rule.CoversAllReads() }

// isOutdatedBy reports whether a request with that verdict has left e: it is decided, or e
// is for a whole host and the request is offered another rule now.
func (e *entry) isOutdatedBy(verdict Verdict) bool {
	return verdict.Decided() || !e.isForAPath() && verdict.Rule != e.Rule
}

// Pending returns the session's pending entries, oldest first.
func (s *Session) Pending() []Pending {
	s.mu.Lock()
	defer s.mu.Unlock()
	entries := make([]Pending, 0, len(s.pending))
	for _, e := range s.pending {
		entries = append(entries, e.Pending)
	}
	slices.SortFunc(entries, func(a, b Pending) int { return a.FirstSeen.Compare(b.FirstSeen) })
	return entries
}

// Dismiss drops a pending entry without making a rule, and refuses the requests
// that it held. It reports whether the session had that entry.
func (s *Session) Dismiss(id string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.pending {
		if e.ID == id {
			s.drop(e, Dismissed, ErrDismissed)
			return true
		}
	}
	return false
}

func (s *Session) reviewEntry(e *entry) {
	if s.ended() {
		s.drop(e, Dismissed, ErrSessionEnded)
		return
	}
	for h := range e.held {
		if verdict := s.decide(h.query); verdict.Decided() {
			e.release(h, verdict, nil)
		} else if e.isOutdatedBy(verdict) {
			e.release(h, verdict, errMoved)
		}
	}
	e.asked = slices.DeleteFunc(e.asked, func(q Query) bool { return e.isOutdatedBy(s.decide(q)) })
	if len(e.asked) == 0 {
		s.drop(e, Settled, errMoved)
	}
}

// drop removes e, and releases what it still holds with err.
func (s *Session) drop(e *entry, state PendingState, err error) {
	for h := range e.held {
		e.release(h, h.verdict, err)
	}
	delete(s.pending, e.Rule)
	e.State = state
	s.notify(e)
}

// release answers h, unless it has its answer already. It needs Session.mu.
func (e *entry) release(h *heldRequest, verdict Verdict, err error) {
	if _, held := e.held[h]; held {
		delete(e.held, h)
		h.verdict, h.err = verdict, err
		close(h.released)
	}
}

func (s *Session) notify(e *entry) {
	if s.list.OnPending != nil {
		s.list.OnPending(e.Pending)
	}
}
