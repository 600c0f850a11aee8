package session

import (
	"context"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/server/store"
)

// A scope holds rules. It is either the [allowlist.List], whose rules apply always, or one of the
// list's sessions.
type scope interface {
	Add(allowlist.Action, allowlist.Rule)
	Remove(allowlist.Action, allowlist.Rule)
	Shadowing(allow allowlist.Rule) (deny allowlist.Rule, ok bool)
	Covering(allow allowlist.Rule) (wider allowlist.Rule, ok bool)
}

// scope returns the scope of an open session, or for "" the scope of the rules that apply always.
func (r *Registry) scope(sessionID string) scope {
	if sessionID == "" {
		return &r.list
	}
	return r.lookUp(sessionID).live.Rules
}

// AddRule adds a rule, unless it is in force already. A deny takes effect even if it cannot be stored,
// and the result's warning then says so.
func (r *Registry) AddRule(ctx context.Context, spec api.RuleSpec) (api.MadeRule, error) {
	return r.addRule(ctx, spec, api.SourceAPI)
}

func (r *Registry) addRule(ctx context.Context, spec api.RuleSpec, source api.RuleSource) (api.MadeRule, error) {
	var session store.Session // It stays zero for a rule that applies always.
	switch {
	case spec.Action != allowlist.Allow && spec.Action != allowlist.Deny:
		return api.MadeRule{}, Errorf(ErrInvalid, "the action must be %q or %q", allowlist.Allow, allowlist.Deny)
	case spec.Scope == api.ScopeSession && spec.Session != "":
		s, err := r.findOpen(ctx, spec.Session)
		if err != nil {
			return api.MadeRule{}, err
		}
		if s.stored.Kind == api.KindReview && spec.Action == allowlist.Allow {
			return api.MadeRule{}, errAllowInReview
		}
		session = s.stored
	case spec.Scope != api.ScopeAlways || spec.Session != "":
		return api.MadeRule{}, Errorf(ErrInvalid, "name a session with the scope %q, and none with the scope %q", api.ScopeSession, api.ScopeAlways)
	}

	if spec.Action == allowlist.Allow {
		unlock, err := r.lockStore(ctx)
		if err != nil {
			return api.MadeRule{}, err
		}
		defer unlock()
		return r.putInForce(ctx, session, spec, source)
	}
	made, err := r.putInForce(ctx, session, spec, source)
	if err != nil {
		return api.MadeRule{}, err
	}
	if warning := r.AwaitStored(ctx); warning != "" {
		made.Warning = strings.TrimPrefix(made.Warning+"; "+warning, "; ")
	}
	return made, nil
}

// putInForce checks a rule and enforces it. An allow is stored first, for which the caller must hold
// the store lock. A deny goes to the backlog, and so never waits for the store.
func (r *Registry) putInForce(ctx context.Context, session store.Session, spec api.RuleSpec, source api.RuleSource) (api.MadeRule, error) {
	r.changeMu.Lock()
	defer r.changeMu.Unlock()
	hasEnded := func() bool { return session.ID != "" && r.lookUp(session.ID) == nil }
	if hasEnded() {
		return api.MadeRule{}, errJustEnded(session.Name)
	}
	parsed, warning, err := r.checkRule(r.scope(session.ID), session.Credentials, spec.Action, spec.Rule)
	if err != nil {
		return api.MadeRule{}, err
	}
	rule := newRule(session.ID, spec.Action, parsed, source)
	if existing, ok := r.rules.find(contentOf(rule)); ok && existing.ID != r.removingDenyID {
		return api.MadeRule{Rule: r.describeRule(existing), Existed: true, Warning: warning}, nil
	}

	if spec.Action == allowlist.Deny { // Not even the limit on rules refuses a deny.
		r.storeLater(store.Change{Rule: &rule})
	} else {
		if err := r.checkRuleLimit(1); err != nil {
			return api.MadeRule{}, err
		}
		if err := r.storeFirst(ctx, store.Ordinary, store.Change{Rule: &rule}); err != nil {
			return api.MadeRule{}, err
		}
		if hasEnded() { // The rule is stored, so it counts as added just before the end.
			return api.MadeRule{Rule: r.describeRule(rule), Warning: errJustEnded(session.Name).Error()}, nil
		}
	}
	r.options().Observer.RuleChanged(r.describeRule(rule), false)
	r.enforceRule(rule)
	return api.MadeRule{Rule: r.describeRule(rule), Warning: warning}, nil
}

func newRule(sessionID string, action allowlist.Action, rule allowlist.Rule, source api.RuleSource) store.Rule {
	return store.Rule{ID: newID("r_"), SessionID: sessionID, Action: action, Rule: rule, Source: source, Created: now()}
}

// enforceRule adds a rule to the index and to the allowlist. The caller must hold r.changeMu.
func (r *Registry) enforceRule(rule store.Rule) {
	r.rules.add(rule)
	r.scope(rule.SessionID).Add(rule.Action, rule.Rule)
}

// dropRule undoes [Registry.enforceRule], and notifies the observer.
func (r *Registry) dropRule(rule store.Rule) {
	r.rules.remove(rule)
	r.scope(rule.SessionID).Remove(rule.Action, rule.Rule)
	r.options().Observer.RuleChanged(r.describeRule(rule), true)
}

// RemoveRule removes a rule, and closes the connections that only it allowed. The removal of an allow
// is stored later: see [Registry.AwaitStored].
func (r *Registry) RemoveRule(ctx context.Context, id string) error {
	r.changeMu.Lock()
	rule, err := r.findRemovable(id)
	if err == nil && rule.Action == allowlist.Allow {
		r.storeLater(store.Change{RemovedRuleID: id})
		r.dropRule(rule)
	}
	r.changeMu.Unlock()
	if err != nil || rule.Action == allowlist.Allow {
		return err
	}
	return r.removeDeny(ctx, id)
}

// removeDeny removes a deny rule. That grants access, so it is stored first.
func (r *Registry) removeDeny(ctx context.Context, id string) error {
	unlock, err := r.lockStore(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	r.changeMu.Lock()
	defer r.changeMu.Unlock()
	if _, err := r.findRemovable(id); err != nil {
		return err
	}
	// If the same deny is added during the write, it must become a new rule that outlasts this one.
	r.removingDenyID = id
	defer func() { r.removingDenyID = "" }()
	if err := r.storeFirst(ctx, store.Ordinary, store.Change{RemovedRuleID: id}); err != nil {
		return err
	}
	if rule, ok := r.rules.get(id); ok { // The rule's session may have ended during the write.
		r.dropRule(rule)
	}
	return nil
}

func (r *Registry) findRemovable(id string) (store.Rule, error) {
	rule, ok := r.rules.get(id)
	switch {
	case !ok:
		return rule, Errorf(ErrNotFound, "there is no rule with the id %+.80q: `sandstile rules` shows the ids", id)
	case rule.Source == api.SourceConfig:
		return rule, Errorf(ErrConflict, "the rule %s comes from the configuration: remove it there and run `sandstile reload`", rule.Rule)
	}
	return rule, nil
}

// RuleInForce returns the session's own rule with that action and text, or else such a rule that
// applies always, or else nil.
func (r *Registry) RuleInForce(sessionID string, action allowlist.Action, text string) *api.Rule {
	r.changeMu.Lock()
	defer r.changeMu.Unlock()
	parsed, _ := allowlist.ParseRule(text) // An error gives the zero rule, which is never in force.
	for _, id := range []string{sessionID, ""} {
		if rule, ok := r.rules.find(ruleContent{id, action, parsed}); ok {
			return new(r.describeRule(rule))
		}
	}
	return nil
}

// Rules returns the rules in force: the configured ones, and then the others from oldest to newest.
// Unless idOrName is empty, it leaves out the rules of other sessions.
func (r *Registry) Rules(ctx context.Context, idOrName string) ([]api.Rule, error) {
	r.changeMu.Lock()
	rules := r.rules.all()
	r.changeMu.Unlock()
	if idOrName != "" {
		s, err := r.findStored(ctx, idOrName)
		if err != nil {
			return nil, err
		}
		rules = slices.DeleteFunc(rules, func(rule store.Rule) bool { return rule.SessionID != "" && rule.SessionID != s.ID })
	}
	described := make([]api.Rule, len(rules))
	for i, rule := range rules {
		described[i] = r.describeRule(rule)
	}
	return described, nil
}

func (r *Registry) describeRule(stored store.Rule) api.Rule {
	rule := api.Rule{
		ID:       stored.ID,
		Rule:     stored.Rule.String(),
		Decision: api.Decision{Action: stored.Action, Scope: api.ScopeAlways},
		Source:   stored.Source,
		Created:  stored.Created.UTC(),
	}
	if stored.SessionID != "" {
		rule.Scope = api.ScopeSession
		rule.Session = stored.SessionID
		rule.SessionName = r.sessionName(stored.SessionID)
	}
	return rule
}
