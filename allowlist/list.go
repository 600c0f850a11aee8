package allowlist

import "sync"

// A List holds the rules that apply to all of its sessions. The zero List is ready for use and allows
// nothing. Its methods, and the methods of its sessions, are safe for concurrent use.
type List struct {
	// OnPending, if set, is called when a pending entry appears, counts another request or goes away.
	// The calls for one session come in order. It runs while locks are held, so it must not block or
	// call the List or its sessions. Set it before the first call of [List.Open].
	OnPending func(Pending)

	// mu also guards the rules of the sessions. It is locked before Session.mu.
	mu       sync.RWMutex
	rules    ruleSet
	sessions map[*Session]struct{}
}

// Add adds a rule for all sessions. It settles the pending entries that the rule covers, and cancels
// the contexts from [Session.WhileAllowed] that the rule denies. A rule that is added twice must be
// removed twice.
func (l *List) Add(action Action, rule Rule) {
	l.Apply([]Change{{Action: action, Rule: rule}})
}

// Remove undoes one call of [List.Add]. It cancels the contexts from [Session.WhileAllowed] that
// depended on the rule.
func (l *List) Remove(action Action, rule Rule) {
	l.Apply([]Change{{Action: action, Rule: rule, Remove: true}})
}

// A Change adds or removes one rule in a call of [List.Apply].
type Change struct {
	// Session is one of the list's sessions, or nil for a rule that applies to all of them.
	Session *Session
	Action  Action
	Rule    Rule
	// Remove is true to remove the rule instead of adding it.
	Remove bool
}

// Apply makes all the changes atomically, so that no query is decided by only some of them.
func (l *List) Apply(changes []Change) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range changes {
		rules, delta := &l.rules, +1
		if c.Session != nil {
			rules = &c.Session.rules
		}
		if c.Remove {
			delta = -1
		}
		rules.update(c.Action, c.Rule, delta)
	}
	for s := range l.sessions {
		s.reevaluate()
	}
}

// Shadowing reports whether the list's denies cover everything that allow covers, so that allow would
// have no effect. It returns one of those denies.
func (l *List) Shadowing(allow Rule) (deny Rule, ok bool) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return matcher{session: &ruleSet{}, list: &l.rules}.findCovering(Deny, allow)
}

// Covering reports whether the list's host-wide allows already cover everything that allow covers. It
// returns one of those allows.
func (l *List) Covering(allow Rule) (wide Rule, ok bool) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return matcher{session: &ruleSet{}, list: &l.rules}.findCovering(Allow, allow)
}
