package session

import (
	"context"
	"slices"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/store"
)

// restore brings back the configured rules, then the open sessions, then the
// stored rules.
func (r *Registry) restore(ctx context.Context) error {
	for _, rule := range slices.Concat(configuredRules("", allowlist.Allow, r.options().Allow), configuredRules("", allowlist.Deny, r.options().Deny)) {
		r.enforce(rule)
	}

	sessions, err := r.store.OpenSessions(ctx)
	if err != nil {
		return err
	}
	for _, stored := range sessions {
		if err := r.restoreSession(ctx, stored); err != nil {
			return err
		}
	}
	rules, err := r.store.RulesInForce(ctx)
	if err != nil {
		return err
	}
	for _, rule := range rules {
		r.enforce(rule)
	}

	if r.lookUp(DefaultName) == nil {
		_, _, err = r.Open(ctx, Spec{Name: DefaultName})
	}
	return err
}

// restoreSession brings a session in line with the configuration, which may have
// changed since it was stored, and activates it.
func (r *Registry) restoreSession(ctx context.Context, stored store.Session) error {
	current, err := r.options().update(stored)
	if err != nil {
		return err
	}
	if err := r.storeIfChanged(ctx, stored, current); err != nil {
		return err
	}
	return r.activate(current)
}
