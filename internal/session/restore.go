package session

import (
	"context"
	"reflect"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/store"
)

// restore brings back the configured rules, then the open sessions, then the
// stored rules. A stored rule that equals a configured one so comes second.
func (r *Registry) restore(ctx context.Context) error {
	r.addConfigured("", allowlist.Allow, r.options().Allow)
	r.addConfigured("", allowlist.Deny, r.options().Deny)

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
	current := stored
	if !stored.Configured {
		current.Keys = r.withCurrentDefinitions(stored.Keys)
	} else if err := r.applyDefaults(&current); err != nil {
		return err
	}
	if !reflect.DeepEqual(current, stored) {
		if err := r.store.PutSession(ctx, current); err != nil {
			return err
		}
	}
	return r.activate(current)
}
