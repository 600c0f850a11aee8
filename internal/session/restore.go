package session

import (
	"context"
	"reflect"
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/store"
)

// DefaultName names the session that is opened at start.
const DefaultName = "default"

// restoreSessions activates the stored sessions that are open, and opens the
// default session if it is not among them.
func (r *Registry) restoreSessions(ctx context.Context) error {
	sessions, err := r.store.OpenSessions(ctx)
	if err != nil {
		return err
	}
	for _, stored := range sessions {
		if err := r.restoreSession(ctx, stored, false); err != nil {
			return err
		}
	}
	if r.lookUp(DefaultName) != nil {
		return nil
	}
	stored := newStored(DefaultName)
	stored.Configured = true
	return r.restoreSession(ctx, stored, true)
}

// restoreSession brings a session in line with the configuration, which may have
// changed since it was stored. Its password and stand-ins stay as they are.
func (r *Registry) restoreSession(ctx context.Context, stored store.Session, isNew bool) (err error) {
	spec, current := r.options.Default, stored
	if stored.Configured {
		current.Hold = (*time.Duration)(spec.Hold)
		if current.Keys, err = r.giveKeys(stored.Keys, spec.Credentials); err != nil {
			return err
		}
	}
	current.Keys = r.withCurrentTargets(current.Keys)
	if isNew || !reflect.DeepEqual(current, stored) {
		if err := r.store.PutSession(ctx, current); err != nil {
			return err
		}
	}
	if err := r.activate(current); err != nil || !stored.Configured {
		return err
	}

	rules := make([]allowlist.Rule, len(spec.Allow))
	for i, text := range spec.Allow {
		if rules[i], err = allowlist.ParseRule(text); err != nil {
			return err
		}
	}
	r.addConfigured(stored.ID, allowlist.Allow, rules)
	return nil
}
