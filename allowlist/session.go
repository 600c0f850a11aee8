package allowlist

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// DefaultMaxPending is the default for [SessionOptions.MaxPending].
const DefaultMaxPending = 100

// A context from [Session.WhileAllowed] is canceled with one of these causes.
var (
	// ErrRevoked means that a change of the rules has taken the permission away.
	ErrRevoked = errors.New("the rules no longer allow it")
	// ErrSessionEnded means that [Session.End] has been called.
	ErrSessionEnded = errors.New("the session has ended")
)

// SessionOptions configure a new [Session].
type SessionOptions struct {
	// ID identifies the session in pending entries and records.
	ID string
	// Hold is how long requests wait for a decision, counted from when their pending entry appeared.
	// If it is zero, requests do not wait.
	Hold time.Duration
	// MaxPending limits the number of the session's pending entries. Zero means [DefaultMaxPending].
	MaxPending int
}

// A Session holds one sandbox's own rules and its pending entries. The rules of its [List] apply too.
type Session struct {
	list   *List
	id     string
	ctx    context.Context
	cancel context.CancelCauseFunc
	rules  ruleSet // guarded by list.mu

	mu         sync.Mutex
	hold       time.Duration
	maxPending int
	pending    map[Rule]*pendingEntry // by the rule that the entry offers
	grants     map[*grant]struct{}
}

// A grant is an allowed request or connection that is still in progress.
type grant struct {
	query  Query
	revoke context.CancelCauseFunc
}

// Open starts a session, which lasts until [Session.End].
func (l *List) Open(options SessionOptions) *Session {
	s := &Session{list: l, id: options.ID, pending: map[Rule]*pendingEntry{}, grants: map[*grant]struct{}{}}
	s.SetLimits(options.Hold, options.MaxPending)
	s.ctx, s.cancel = context.WithCancelCause(context.Background())

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.sessions == nil {
		l.sessions = map[*Session]struct{}{}
	}
	l.sessions[s] = struct{}{}
	return s
}

// ID returns the session's [SessionOptions.ID].
func (s *Session) ID() string { return s.id }

// SetLimits changes [SessionOptions.Hold] and [SessionOptions.MaxPending]. Existing pending entries are
// not affected.
func (s *Session) SetLimits(hold time.Duration, maxPending int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hold, s.maxPending = hold, cmp.Or(maxPending, DefaultMaxPending)
}

// Context returns a context that is canceled when the session ends.
func (s *Session) Context() context.Context { return s.ctx }

// Add is like [List.Add], but for this session only.
func (s *Session) Add(action Action, rule Rule) {
	s.change(func() { s.rules.update(action, rule, +1) })
}

// Remove is like [List.Remove], but for this session only.
func (s *Session) Remove(action Action, rule Rule) {
	s.change(func() { s.rules.update(action, rule, -1) })
}

// End cancels the session's contexts and dismisses its pending entries. From then on, the session
// allows nothing.
func (s *Session) End() {
	s.change(func() {
		s.cancel(ErrSessionEnded)
		delete(s.list.sessions, s)
	})
}

// Shadowing is like [List.Shadowing], but it also considers the session's own denies.
func (s *Session) Shadowing(allow Rule) (deny Rule, ok bool) {
	s.list.mu.RLock()
	defer s.list.mu.RUnlock()
	return s.matcher().findCovering(Deny, allow)
}

// Covering is like [List.Covering], but it also considers the session's own allows.
func (s *Session) Covering(allow Rule) (wide Rule, ok bool) {
	s.list.mu.RLock()
	defer s.list.mu.RUnlock()
	return s.matcher().findCovering(Allow, allow)
}

// Allows returns the session's own allow rules followed by those of its list, each group sorted by
// host. It leaves out the rules that are shadowed by denies. It examines at most limit rules, and
// reports whether there are more.
func (s *Session) Allows(limit int) (rules []Rule, more bool) {
	s.list.mu.RLock()
	defer s.list.mu.RUnlock()
	seen := map[Rule]bool{}
	for _, set := range []*ruleSet{&s.rules, &s.list.rules} {
		start := len(rules)
		for rule := range set.allAllows {
			if len(seen) == limit {
				more = true
				break
			}
			if _, shadowed := s.matcher().findCovering(Deny, rule); !shadowed && !seen[rule] {
				rules = append(rules, rule)
			}
			seen[rule] = true
		}
		slices.SortFunc(rules[start:], func(a, b Rule) int {
			return cmp.Or(cmp.Compare(a.host.text, b.host.text), cmp.Compare(a.String(), b.String()))
		})
	}
	return rules, more
}

// Decide returns the verdict of the current rules on q. A deny takes precedence over [Query.Need] and
// over every allow. Decide does not create a pending entry, and does not check for reserved
// addresses, which is the job of a [Guard].
func (s *Session) Decide(q Query) Verdict {
	s.list.mu.RLock()
	defer s.list.mu.RUnlock()
	return s.decideLocked(q)
}

// WhileAllowed returns a context that is canceled as soon as the rules stop allowing q, or at once if
// they do not allow it. The cause is then [ErrRevoked] or [ErrSessionEnded]. The caller must call
// release when the request is over, and may call it earlier to cancel the context with another cause.
func (s *Session) WhileAllowed(parent context.Context, q Query) (ctx context.Context, release context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	g := &grant{query: q, revoke: cancel}

	s.list.mu.RLock()
	defer s.list.mu.RUnlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.grants[g] = struct{}{}
	s.reevaluateGrant(g)

	return ctx, func(cause error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.grants, g)
		cancel(cause)
	}
}

func (s *Session) matcher() matcher { return matcher{session: &s.rules, list: &s.list.rules} }

// decideLocked is Decide for a caller that holds list.mu.
func (s *Session) decideLocked(q Query) Verdict {
	if s.hasEnded() {
		return Verdict{}
	}
	return s.matcher().decide(q)
}

func (s *Session) hasEnded() bool { return s.ctx.Err() != nil }

// change runs edit under list.mu, and applies its consequences.
func (s *Session) change(edit func()) {
	s.list.mu.Lock()
	defer s.list.mu.Unlock()
	edit()
	s.reevaluate()
}

// reevaluate decides the pending entries and the grants again after a change of the rules. The caller
// still holds list.mu from that change, so no request can be decided in between.
func (s *Session) reevaluate() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.pending {
		s.reevaluateEntry(e)
	}
	for g := range s.grants {
		s.reevaluateGrant(g)
	}
}

func (s *Session) reevaluateGrant(g *grant) {
	if s.decideLocked(g.query).Action != Allow {
		g.revoke(cmp.Or(context.Cause(s.ctx), ErrRevoked))
		delete(s.grants, g)
	}
}
