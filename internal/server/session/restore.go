package session

import (
	"context"
	"crypto/sha256"
	"errors"
	"reflect"
	"slices"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/server/store"
	"github.com/sandstile/sandstile/internal/server/writeback"
)

// Restore returns a registry with the stored sessions, the stored rules and the configured rules.
// It opens the default session if that is not open. The caller must call [Registry.Close].
func Restore(ctx context.Context, s store.SessionStore, options Options) (*Registry, error) {
	r := &Registry{
		store:      s,
		storeLock:  make(chan struct{}, 1),
		rules:      newRuleIndex(),
		byIDOrName: map[string]*openSession{},
		byPassword: map[[sha256.Size]byte]*openSession{},
	}
	r.currentOptions.Store(&options)
	r.list.OnPending = func(p allowlist.Pending) { options.Observer.PendingChanged(r.describePending(p)) }
	r.backlogWriter = writeback.Start(r.storeBacklog, options.Observer.StoringFailed)
	if err := r.restore(ctx); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func (r *Registry) restore(ctx context.Context) error {
	sessions, err := r.endSandboxSessions(ctx)
	if err != nil {
		return err
	}
	storedRules, err := r.store.ActiveRules(ctx)
	if err != nil {
		return err
	}
	r.enforceRules(slices.Concat(configuredRules("", allowlist.Allow, r.options().Allow), configuredRules("", allowlist.Deny, r.options().Deny)), nil)
	for _, stored := range sessions {
		if err := r.restoreSession(ctx, stored); err != nil {
			return err
		}
	}
	r.enforceRules(storedRules, nil)

	if r.lookUp(api.DefaultSession) == nil {
		_, _, err = r.Open(ctx, api.SessionSpec{Name: api.DefaultSession})
	}
	return err
}

// endSandboxSessions ends the stored sessions whose sandboxes belonged to an earlier process. It
// returns the other open sessions.
func (r *Registry) endSandboxSessions(ctx context.Context) (stillOpen []store.Session, err error) {
	sessions, err := r.store.OpenSessions(ctx)
	if err != nil {
		return nil, err
	}
	for _, stored := range sessions {
		if !stored.Kind.HasSandbox() {
			stillOpen = append(stillOpen, stored)
			continue
		}
		ended := r.options().markEnded(stored, api.EndingServeRestarted)
		if err := r.store.Apply(ctx, store.Essential, store.Change{Session: &ended}); err != nil {
			return nil, err
		}
	}
	return stillOpen, nil
}

// restoreSession activates a stored session. It first applies the configuration, which may have
// changed since the session was stored.
func (r *Registry) restoreSession(ctx context.Context, stored store.Session) error {
	current, err := r.options().applyTo(stored)
	if err != nil {
		return err
	}
	if !reflect.DeepEqual(stored, current) {
		if err := r.store.Apply(ctx, store.Essential, store.Change{Session: &current}); err != nil {
			return err
		}
	}
	return r.activate(current)
}
