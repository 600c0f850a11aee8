package allowlist

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// DefaultMaxPending is the default of [SessionOptions.MaxPending].
const DefaultMaxPending = 100

// The causes with which a context from [Session.WhileAllowed] ends.
var (
	ErrRevoked      = errors.New("the rules no longer allow it")
	ErrSessionEnded = errors.New("the session has ended")
)

// SessionOptions describe a new [Session].
type SessionOptions struct {
	// ID names the session in pending entries and records.
	ID string
	// Hold is how long requests wait for a decision, counted from when their
	// pending entry appeared. With zero they do not wait.
	Hold time.Duration
	// MaxPending limits the session's pending entries. Zero means
	// DefaultMaxPending.
	MaxPending int
}

// A Session is one sandbox's own rules and pending entries.
type Session struct {
	list  *List
	id    string
	ctx   context.Context
	end   context.CancelCauseFunc
	rules ruleSet // guarded by list.mu

	mu         sync.Mutex
	hold       time.Duration
	maxPending int
	pending    map[Rule]*entry
	grants     map[*grant]struct{}
}

// A grant is an allowed request that is still under way.
type grant struct {
	query  Query
	revoke context.CancelCauseFunc
}

// Open starts a session, which lasts until [Session.End].
func (l *List) Open(options SessionOptions) *Session {
	s := &Session{list: l, id: options.ID, pending: map[Rule]*entry{}, grants: map[*grant]struct{}{}}
	s.SetLimits(options.Hold, options.MaxPending)
	s.ctx, s.end = context.WithCancelCause(context.Background())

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

// SetLimits changes the two [SessionOptions] for the pending entries to come.
func (s *Session) SetLimits(hold time.Duration, maxPending int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hold, s.maxPending = hold, cmp.Or(maxPending, DefaultMaxPending)
}

// Context returns a context that ends when the session does.
func (s *Session) Context() context.Context { return s.ctx }

// Add is [List.Add] for this session alone.
func (s *Session) Add(action Action, rule Rule) {
	s.change(func() { s.rules.count(action, rule, +1) })
}

// Remove is [List.Remove] for this session alone.
func (s *Session) Remove(action Action, rule Rule) {
	s.change(func() { s.rules.count(action, rule, -1) })
}

// End revokes all that the session was allowed and drops its pending entries.
// From then on it allows nothing.
func (s *Session) End() {
	s.change(func() {
		s.end(ErrSessionEnded)
		delete(s.list.sessions, s)
	})
}

// Shadowing returns a deny, of the session or its list, if those denies leave
// nothing of allow.
func (s *Session) Shadowing(allow Rule) (deny Rule, ok bool) {
	s.list.mu.RLock()
	defer s.list.mu.RUnlock()
	return scopes{s.rules, s.list.always}.coveringAll(Deny, allow)
}

// Covering is [List.Covering] with the session's own rules too.
func (s *Session) Covering(allow Rule) (wide Rule, ok bool) {
	s.list.mu.RLock()
	defer s.list.mu.RUnlock()
	return scopes{s.rules, s.list.always}.coveringAll(Allow, allow)
}

// Allows returns the allow rules of the session and then of its list, each group
// sorted, without those that denies leave nothing of. It looks at no more than limit
// rules, and reports whether there are more.
func (s *Session) Allows(limit int) (rules []Rule, more bool) {
	s.list.mu.RLock()
	defer s.list.mu.RUnlock()
	in, seen := scopes{s.rules, s.list.always}, map[Rule]bool{}
	for _, set := range in {
		start := len(rules)
		for rule := range set.allows {
			if more = len(seen) == limit; more {
				break
			}
			if _, shadowed := in.coveringAll(Deny, rule); !shadowed && !seen[rule] {
				rules = append(rules, rule)
			}
			seen[rule] = true
		}
		slices.SortFunc(rules[start:], func(a, b Rule) int {
			return cmp.Or(cmp.Compare(a.host.text, b.host.text), cmp.Compare(a.String(), b.String()))
		})
		if more {
			break
		}
	}
	return rules, more
}

// Decide applies the deny rules, then the query's need, then the allow rules.
// It changes nothing.
func (s *Session) Decide(q Query) Verdict {
	s.list.mu.RLock()
	defer s.list.mu.RUnlock()
	return s.decide(q)
}

// WhileAllowed returns a context that ends as soon as q is not allowed, which
// may be at once. Call release when the request is over, or to end it with a cause.
func (s *Session) WhileAllowed(parent context.Context, q Query) (ctx context.Context, release context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	g := &grant{query: q, revoke: cancel}

	s.list.mu.RLock()
	defer s.list.mu.RUnlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.grants[g] = struct{}{}
	s.reviewGrant(g)

	return ctx, func(cause error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.grants, g)
		cancel(cause)
	}
}

// decide needs list.mu.
func (s *Session) decide(q Query) Verdict {
	if s.ended() {
		return Verdict{}
	}
	return scopes{s.rules, s.list.always}.decide(q)
}

func (s *Session) ended() bool { return s.ctx.Err() != nil }

func (s *Session) change(edit func()) {
	s.list.mu.Lock()
	defer s.list.mu.Unlock()
	edit()
	s.review()
}

// review brings pending entries and grants in line with the rules. It runs
// under the same hold of list.mu as the change, so no request slips between.
func (s *Session) review() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.pending {
		s.reviewEntry(e)
	}
	for g := range s.grants {
		s.reviewGrant(g)
	}
}

func (s *Session) reviewGrant(g *grant) {
	if s.decide(g.query).Action != Allow {
		g.revoke(cmp.Or(context.Cause(s.ctx), ErrRevoked))
		delete(s.grants, g)
	}
}
