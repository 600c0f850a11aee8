package session

import (
	"context"
	"reflect"
	"slices"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/server/store"
)

// restore brings back the configured rules, then the open sessions, then the
// stored rules.
func (r *Registry) restore(ctx context.Context) error {
	configured := slices.Concat(configuredRules("", allowlist.Allow, r.options().Allow), configuredRules("", allowlist.Deny, r.options().Deny))
	sessions, err := r.endSandboxes(ctx)
	if err != nil {
		return err
	}
	rules, err := r.store.RulesInForce(ctx)
	if err != nil {
		return err
	}
	r.rules = newRuleBook(len(configured) + len(rules))
	r.enforceAll(configured)

	for _, stored := range sessions {
		if err := r.restoreSession(ctx, stored); err != nil {
			return err
		}
	}
	r.enforceAll(rules)

	if r.lookUp(api.DefaultSession) == nil {
		_, _, err = r.Open(ctx, api.SessionSpec{Name: api.DefaultSession})
	}
	return err
}

// enforceAll makes one change of it, since each change looks at every session.
func (r *Registry) enforceAll(rules []store.Rule) {
	changes := make([]allowlist.Change, len(rules))
	for i, rule := range rules {
		r.rules.add(rule)
		changes[i] = allowlist.Change{Action: rule.Action, Rule: rule.Rule}
		if rule.Session != "" {
			changes[i].Session = r.lookUp(rule.Session).live.Rules
		}
	}
	r.list.Apply(changes)
}

// restoreSession brings a session in line with the configuration, which may have
// changed since it was stored, and activates it.
func (r *Registry) restoreSession(ctx context.Context, stored store.Session) error {
	current, err := r.options().update(stored)
	if err != nil {
		return err
	}
	if !reflect.DeepEqual(stored, current) {
		if err := r.store.PutSession(ctx, current); err != nil {
			return err
		}
	}
	return r.activate(current)
}
