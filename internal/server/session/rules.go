package session

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/server/reserve"
	"github.com/sandstile/sandstile/internal/server/store"
)

// MaxRules is how many rules may be in force, over all scopes.
const MaxRules = 200_000

// scope is the list for rules that apply always, or one of its sessions.
type scope interface {
	Add(allowlist.Action, allowlist.Rule)
	Remove(allowlist.Action, allowlist.Rule)
	Shadowing(allow allowlist.Rule) (deny allowlist.Rule, ok bool)
	Covering(allow allowlist.Rule) (wide allowlist.Rule, ok bool)
}

// scope returns the scope for the id of an open session, or for "".
func (r *Registry) scope(session string) scope {
	if session == "" {
		return &r.list
	}
	return r.lookUp(session).live.Rules
}

// AddRule makes a rule, unless it is in force already. A deny is in force even if it cannot
// be stored, which its warning then says.
func (r *Registry) AddRule(ctx context.Context, spec api.RuleSpec) (api.MadeRule, error) {
	return r.makeRule(ctx, spec, api.SourceAPI)
}

func (r *Registry) makeRule(ctx context.Context, spec api.RuleSpec, source api.RuleSource) (api.MadeRule, error) {
	var session store.Session // zero for a rule that applies always
	switch {
	case spec.Action != allowlist.Allow && spec.Action != allowlist.Deny:
		return api.MadeRule{}, Errorf(ErrInvalid, "the action must be %q or %q", allowlist.Allow, allowlist.Deny)
	case spec.Scope == api.ScopeSession && spec.Session != "":
		s, err := r.findOpen(ctx, spec.Session)
		if err != nil {
			return api.MadeRule{}, err
		}
		if api.SessionKind(s.stored.Kind) == api.KindReview && spec.Action == allowlist.Allow {
			return api.MadeRule{}, errReviewRule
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
	if unstored := r.AwaitStored(ctx); unstored != "" {
		made.Warning = strings.TrimPrefix(made.Warning+"; "+unstored, "; ")
	}
	return made, nil
}

// putInForce needs the turn to write for an allow, and does not use the disk for a deny.
func (r *Registry) putInForce(ctx context.Context, session store.Session, spec api.RuleSpec, source api.RuleSource) (api.MadeRule, error) {
	r.changing.Lock()
	defer r.changing.Unlock()
	hasEnded := func() bool { return session.ID != "" && r.lookUp(session.ID) == nil }
	if hasEnded() {
		return api.MadeRule{}, errEndedMeanwhile(session.Name)
	}
	rule, warning, err := r.checkRule(r.scope(session.ID), session.Keys, spec.Action, spec.Rule)
	if err != nil {
		return api.MadeRule{}, err
	}
	stored := store.Rule{ID: newID("r_"), Session: session.ID, Action: spec.Action, Rule: rule, Source: string(source), Created: now()}
	if existing, ok := r.rules.equal(stored); ok && existing.ID != r.removing {
		return api.MadeRule{Rule: r.describeRule(existing), Existed: true, Warning: warning}, nil
	}

	if spec.Action == allowlist.Deny { // which not even the limit of rules refuses
		r.storeLater(store.Change{Rule: &stored})
	} else {
		if err := r.checkRoomFor(1); err != nil {
			return api.MadeRule{}, err
		}
		if err := r.storeFirst(ctx, reserve.Ordinary, store.Change{Rule: &stored}); err != nil {
			return api.MadeRule{}, err
		}
		if hasEnded() { // as if the rule had been made just before
			return api.MadeRule{Rule: r.describeRule(stored), Warning: errEndedMeanwhile(session.Name).Error()}, nil
		}
	}
	r.options().Observer.RuleChanged(r.describeRule(stored), false)
	r.enforce(stored)
	return api.MadeRule{Rule: r.describeRule(stored), Warning: warning}, nil
}

// firstRules returns the allow rules that a new session asks for.
func (r *Registry) firstRules(session store.Session, texts []string) (rules []store.Rule, warnings []string, err error) {
	seen := map[allowlist.Rule]bool{}
	for _, text := range texts {
		rule, warning, err := r.checkRule(&r.list, session.Keys, allowlist.Allow, text)
		if err != nil {
			return nil, nil, err
		}
		if seen[rule] {
			continue
		}
		seen[rule] = true
		rules = append(rules, store.Rule{
			ID: newID("r_"), Session: session.ID, Action: allowlist.Allow, Rule: rule, Source: string(api.SourceAPI), Created: now(),
		})
		if warning != "" {
			warnings = append(warnings, warning)
		}
	}
	return rules, warnings, r.checkRoomFor(len(rules))
}

// checkRule parses and judges a rule for a scope. A session's scope comes with its keys.
func (r *Registry) checkRule(in scope, keys []store.Key, action allowlist.Action, text string) (rule allowlist.Rule, warning string, err error) {
	if rule, err = allowlist.ParseRule(text); err == nil {
		warning, err = r.options().Guard.CheckRule(action, rule)
	}
	if err != nil {
		return rule, "", Errorf(ErrInvalid, "%v", err)
	}
	if action != allowlist.Allow {
		return rule, warning, nil
	}
	if deny, shadowed := in.Shadowing(rule); shadowed {
		return rule, "", Errorf(ErrConflict,
			"allowing %s would change nothing, because the deny rule %s covers it: remove that first (`sandstile rules` shows its id)", rule, deny)
	}
	if err := CheckTunnel(rule, r.options().credentialHosts()); err != nil {
		return rule, "", Errorf(ErrInvalid, "%v", err)
	}
	if wide, ok := in.Covering(rule); ok && rule.HasPath() {
		warning = fmt.Sprintf("the rule %s allows the whole host, so this one narrows nothing until that is removed", wide)
	}
	if host, ok := keyedHost(keys, rule); ok {
		warning = fmt.Sprintf("the session has a credential for %s, so only that credential's routes pass there, whatever the rules allow", host)
	}
	return rule, warning, nil
}

func (r *Registry) checkRoomFor(more int) error {
	if more > 0 && r.rules.len()+more > MaxRules {
		return Errorf(ErrConflict, "the limit of %d rules is reached: remove some, or end sessions", MaxRules)
	}
	return nil
}

func (r *Registry) enforce(rule store.Rule) {
	r.rules.add(rule)
	r.scope(rule.Session).Add(rule.Action, rule.Rule)
}

// RemoveRule removes a rule, and closes the connections that only it allowed. The removal
// of an allow is stored later: see [Registry.AwaitStored].
func (r *Registry) RemoveRule(ctx context.Context, id string) error {
	r.changing.Lock()
	rule, err := r.removable(id)
	if err == nil && rule.Action == allowlist.Allow {
		r.storeLater(store.Change{RemovedRule: id})
		r.withdraw(rule)
	}
	r.changing.Unlock()
	if err != nil || rule.Action == allowlist.Allow {
		return err
	}
	return r.removeDeny(ctx, id)
}

// removeDeny gives access, so it stores first.
func (r *Registry) removeDeny(ctx context.Context, id string) error {
	unlock, err := r.lockStore(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	r.changing.Lock()
	defer r.changing.Unlock()
	if _, err := r.removable(id); err != nil {
		return err
	}
	r.removing = id // so that the same deny, if it is asked for meanwhile, is made anew
	defer func() { r.removing = "" }()
	if err := r.storeFirst(ctx, reserve.Ordinary, store.Change{RemovedRule: id}); err != nil {
		return err
	}
	if rule, ok := r.rules.get(id); ok { // or it has ended with its session
		r.withdraw(rule)
	}
	return nil
}

func (r *Registry) removable(id string) (store.Rule, error) {
	rule, ok := r.rules.get(id)
	switch {
	case !ok:
		return rule, Errorf(ErrNotFound, "there is no rule with the id %+.80q: `sandstile rules` shows the ids", id)
	case api.RuleSource(rule.Source) == api.SourceConfig:
		return rule, Errorf(ErrConflict, "the rule %s comes from the configuration: remove it there and run `sandstile reload`", rule.Rule)
	}
	return rule, nil
}

// withdraw undoes enforce.
func (r *Registry) withdraw(rule store.Rule) {
	r.rules.forget(rule)
	r.scope(rule.Session).Remove(rule.Action, rule.Rule)
	r.options().Observer.RuleChanged(r.describeRule(rule), true)
}

// RuleInForce returns a session's own rule with that text, or else the one for all
// sessions, or nil.
func (r *Registry) RuleInForce(session string, action allowlist.Action, text string) *api.Rule {
	r.changing.Lock()
	defer r.changing.Unlock()
	rule, _ := allowlist.ParseRule(text) // the zero rule is never in force
	for _, scope := range []string{session, ""} {
		if stored, ok := r.rules.equal(store.Rule{Session: scope, Action: action, Rule: rule}); ok {
			return new(r.describeRule(stored))
		}
	}
	return nil
}

// Rules returns the rules in force: the configured ones, then the others from
// oldest to newest. With a session, it leaves out those of other sessions.
func (r *Registry) Rules(ctx context.Context, session string) ([]api.Rule, error) {
	r.changing.Lock()
	stored := r.rules.all()
	r.changing.Unlock()
	if session != "" {
		s, err := r.Find(ctx, session)
		if err != nil {
			return nil, err
		}
		stored = slices.DeleteFunc(stored, func(rule store.Rule) bool { return rule.Session != "" && rule.Session != s.ID })
	}
	rules := make([]api.Rule, len(stored))
	for i, rule := range stored {
		rules[i] = r.describeRule(rule)
	}
	return rules, nil
}

func (r *Registry) describeRule(stored store.Rule) api.Rule {
	rule := api.Rule{
		ID:       stored.ID,
		Rule:     stored.Rule.String(),
		Decision: api.Decision{Action: stored.Action, Scope: api.ScopeAlways},
		Source:   api.RuleSource(stored.Source),
		Created:  stored.Created.UTC(),
	}
	if stored.Session != "" {
		rule.Scope, rule.Session, rule.SessionName = api.ScopeSession, stored.Session, r.nameOf(stored.Session)
	}
	return rule
}
