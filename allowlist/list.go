package allowlist

import "sync"

// A List holds the rules that apply always, and the sessions that they apply
// to. The zero List allows nothing. Its methods, and those of its sessions,
// are safe for concurrent use.
type List struct {
	// OnPending, if set, is told in order of each pending entry that appears,
	// counts another request or goes away. It must not block or call the List
	// or its sessions. Set it before the first call of Open.
	OnPending func(Pending)

	mu       sync.RWMutex // guards the sessions' rules too; taken before Session.mu
	always   ruleSet
	sessions map[*Session]struct{}
}

// Add makes a rule for every session. It settles the pending entries that the
// rule covers, and revokes what is no longer allowed.
func (l *List) Add(action Action, rule Rule) {
	l.change(func() { l.always.count(action, rule, +1) })
}

// Remove undoes one call of Add, and revokes what is no longer allowed.
func (l *List) Remove(action Action, rule Rule) {
	l.change(func() { l.always.count(action, rule, -1) })
}

// A Change is one call of Add or Remove.
type Change struct {
	Session *Session // of the list; nil for a rule that applies always
	Action  Action
	Rule    Rule
	Remove  bool
}

// Apply makes changes in one step, so that nothing is decided by half of them.
func (l *List) Apply(changes []Change) {
	l.change(func() {
		for _, c := range changes {
			rules, by := &l.always, +1
			if c.Session != nil {
				rules = &c.Session.rules
			}
			if c.Remove {
				by = -1
			}
			rules.count(c.Action, c.Rule, by)
		}
	})
}

// Shadowing returns a deny of the list if such denies leave nothing of allow.
func (l *List) Shadowing(allow Rule) (deny Rule, ok bool) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return scopes{l.always}.coveringAll(Deny, allow)
}

// Covering returns a host-wide allow of the list if such allows cover all of allow.
func (l *List) Covering(allow Rule) (wide Rule, ok bool) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return scopes{l.always}.coveringAll(Allow, allow)
}

func (l *List) change(edit func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	edit()
	for s := range l.sessions {
		s.review()
	}
}
