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

// [Session.Await] returns these errors, as well as [ErrSessionEnded] and [ErrAmbiguous].
var (
	// ErrUndecided means that the hold has passed without a decision.
	ErrUndecided = errors.New("nobody has decided yet")
	// ErrDismissed means that [Session.Dismiss] removed the request's pending entry.
	ErrDismissed = errors.New("the pending entry was dismissed")
	// ErrTooManyPending means that a new entry would exceed [SessionOptions.MaxPending].
	ErrTooManyPending = errors.New("the session has too many pending entries")
)

// errRequeue releases a request that belongs on another entry after a change of the rules. That
// happens when its host gets path rules, and none of them covers the request.
var errRequeue = errors.New("the request needs another rule now")

// A PendingState says whether a pending entry still needs a decision.
type PendingState string

const (
	// Waiting means that the entry needs a decision.
	Waiting PendingState = "waiting"
	// Settled means that rules have decided all of the entry's requests, or moved them to other entries.
	Settled PendingState = "settled"
	// Dismissed means that the entry was removed by [Session.Dismiss] or by the end of its session.
	Dismissed PendingState = "dismissed"
)

// Pending is a snapshot of a pending entry. An entry groups the undecided requests of one session
// that the same rule would allow.
type Pending struct {
	// ID identifies the entry.
	ID string
	// Session is the ID of the entry's session.
	Session string
	State   PendingState
	// Rule is the rule that the entry offers.
	Rule Rule
	// Target is the target of the first request.
	Target Target
	// Method is the method of the first request. It is empty for a connection, and for a method that
	// no rule could name.
	Method string
	// Path is the path of the first request, escaped and shortened as in a rule. It is empty for a connection.
	Path string
	// Count is the number of requests so far.
	Count int
	// FirstSeen and LastSeen are the times of the first and the latest request.
	FirstSeen time.Time
	LastSeen  time.Time
	// HeldUntil is the time at which the entry's requests stop waiting.
	HeldUntil time.Time
}

// A pendingEntry is guarded by Session.mu.
type pendingEntry struct {
	Pending
	// queries are the distinct undecided queries. There can be several, since ports 80 and 443 share
	// a rule. The entry is settled when none is left.
	queries []Query
	held    map[*heldRequest]struct{}
}

type heldRequest struct {
	query Query
	// released is closed once verdict and err are final. It is nil for a request that does not wait.
	released chan struct{}
	verdict  Verdict
	err      error
}

// Await waits for a rule that decides q. Unless q is decided already, Await counts it on its pending
// entry, and creates that entry if necessary.
//
// When the entry's hold has passed, Await returns [ErrUndecided], and the entry stays. If ctx ends
// first, it returns the context's cause. Along with an error, the verdict has the offered rule, if
// there is one.
func (s *Session) Await(ctx context.Context, q Query) (Verdict, error) {
	for {
		if verdict, err := s.awaitOnce(ctx, q); !errors.Is(err, errRequeue) {
			return verdict, err
		}
	}
}

// Ask counts q on its pending entry as [Session.Await] does, but does not wait. It is for a connection
// that has already failed. It returns the offered rule, and whether q is on a pending entry.
func (s *Session) Ask(q Query) (offered Rule, ok bool) {
	request := &heldRequest{query: q}
	entry := s.enqueue(request)
	return request.verdict.Rule, entry != nil
}

func (s *Session) awaitOnce(ctx context.Context, q Query) (Verdict, error) {
	request := &heldRequest{query: q, released: make(chan struct{})}
	entry := s.enqueue(request)
	if entry == nil {
		return request.verdict, request.err
	}
	select {
	case <-request.released:
	case <-time.After(time.Until(entry.HeldUntil)):
	case <-ctx.Done():
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	entry.release(request, request.verdict, cmp.Or(context.Cause(ctx), ErrUndecided))
	return request.verdict, request.err
}

// enqueue puts a request on its pending entry and returns that entry. If the request can be answered
// at once, enqueue sets its verdict and error, and returns nil.
func (s *Session) enqueue(request *heldRequest) *pendingEntry {
	s.list.mu.RLock()
	defer s.list.mu.RUnlock()
	s.mu.Lock()
	defer s.mu.Unlock()

	request.verdict, request.err = s.decideLocked(request.query), context.Cause(s.ctx)
	if request.verdict.Decided() || request.err != nil {
		return nil
	}
	rule := request.verdict.Rule
	if rule == (Rule{}) {
		request.err = ErrAmbiguous
		return nil
	}
	now := time.Now()
	e := s.pending[rule]
	if e == nil {
		if len(s.pending) >= s.maxPending {
			request.err = ErrTooManyPending
			return nil
		}
		e = s.newEntry(request, now)
		s.pending[rule] = e
	}

	e.Count++
	e.LastSeen = now
	if request.released != nil {
		e.held[request] = struct{}{}
	}
	if q := e.normalize(request.query); !slices.Contains(e.queries, q) {
		e.queries = append(e.queries, q)
	}
	s.notify(e)
	return e
}

func (s *Session) newEntry(first *heldRequest, now time.Time) *pendingEntry {
	p := Pending{
		ID:        "p_" + strings.ToLower(rand.Text()[:12]),
		Session:   s.id,
		State:     Waiting,
		Rule:      first.verdict.Rule,
		Target:    first.query.Target,
		Path:      escapePath(first.query.Path),
		FirstSeen: now,
		HeldUntil: now,
	}
	if isValidMethod(first.query.Method) {
		p.Method = strings.Clone(first.query.Method) // The original would keep the whole request line in memory.
	}
	if first.released != nil {
		p.HeldUntil = now.Add(s.hold)
	}
	return &pendingEntry{Pending: p, held: map[*heldRequest]struct{}{}}
}

// normalize removes from q the details that the entry's rule does not distinguish, so that a sandbox
// cannot make e.queries grow without bound.
func (e *pendingEntry) normalize(q Query) Query {
	switch {
	case !q.isRequest():
	case e.offersPathRule():
		q.Path = e.Rule.Path()
	case q.Read:
		q.Method, q.Path = "GET", "/*"
	default:
		q.Method, q.Path = "POST", "/*"
	}
	return q
}

func (e *pendingEntry) offersPathRule() bool { return e.Rule.HasPath() && !e.Rule.CoversAllReads() }

// keeps reports whether a request with that verdict still belongs on e. A request leaves when it is
// decided, or when e is for a whole host and the request is offered another rule.
func (e *pendingEntry) keeps(verdict Verdict) bool {
	return !verdict.Decided() && (e.offersPathRule() || verdict.Rule == e.Rule)
}

// release answers a held request. It does nothing if the request has been answered already.
func (e *pendingEntry) release(request *heldRequest, verdict Verdict, err error) {
	if _, held := e.held[request]; held {
		delete(e.held, request)
		request.verdict, request.err = verdict, err
		close(request.released)
	}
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

// Dismiss removes a pending entry without adding a rule. The entry's held requests fail with
// [ErrDismissed]. Dismiss reports whether the session had an entry with that ID.
func (s *Session) Dismiss(id string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.pending {
		if e.ID == id {
			s.removeEntry(e, Dismissed, ErrDismissed)
			return true
		}
	}
	return false
}

func (s *Session) reevaluateEntry(e *pendingEntry) {
	if s.hasEnded() {
		s.removeEntry(e, Dismissed, ErrSessionEnded)
		return
	}
	for request := range e.held {
		if verdict := s.decideLocked(request.query); verdict.Decided() {
			e.release(request, verdict, nil)
		} else if !e.keeps(verdict) {
			e.release(request, verdict, errRequeue)
		}
	}
	e.queries = slices.DeleteFunc(e.queries, func(q Query) bool { return !e.keeps(s.decideLocked(q)) })
	if len(e.queries) == 0 {
		s.removeEntry(e, Settled, errRequeue)
	}
}

// removeEntry removes e, and releases its remaining requests with err.
func (s *Session) removeEntry(e *pendingEntry, state PendingState, err error) {
	for request := range e.held {
		e.release(request, request.verdict, err)
	}
	delete(s.pending, e.Rule)
	e.State = state
	s.notify(e)
}

func (s *Session) notify(e *pendingEntry) {
	if s.list.OnPending != nil {
		s.list.OnPending(e.Pending)
	}
}
