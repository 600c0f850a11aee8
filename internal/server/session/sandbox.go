package session

import (
	"context"
	"slices"
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/duration"
	"github.com/sandstile/sandstile/internal/server/reserve"
	"github.com/sandstile/sandstile/internal/server/store"
)

var errReviewRule = Errorf(ErrConflict, "nothing can be allowed in a review")

// OpenSandbox is Open for a session that ends with its sandbox.
func (r *Registry) OpenSandbox(ctx context.Context, spec api.SessionSpec, kind api.SessionKind) (_ api.Session, warnings []string, err error) {
	if kind == api.KindReview && len(spec.Allow) > 0 {
		return api.Session{}, nil, errReviewRule
	}
	if spec.Name == api.DefaultSession {
		return api.Session{}, nil, Errorf(ErrInvalid, "a sandbox cannot have the name %q, which is for the proxy's own session", api.DefaultSession)
	}
	if r.options().Sidecar {
		return api.Session{}, nil, Errorf(ErrConflict, "a sidecar starts no sandboxes")
	}
	return r.openNew(ctx, spec, kind)
}

// Resume opens a kept session again, with its rules, a new password and new stand-ins. A
// nil hold is the configuration's.
func (r *Registry) Resume(ctx context.Context, id string, hold *duration.Duration) (api.Session, error) {
	unlock, err := r.lockStore(ctx)
	if err != nil {
		return api.Session{}, err
	}
	defer unlock()
	stored, rules, err := r.readEnded(ctx, id)
	if err != nil {
		return api.Session{}, err
	}

	r.changing.Lock()
	defer r.changing.Unlock()
	if err := r.checkRoomFor(len(rules)); err != nil {
		return api.Session{}, err
	}
	resumed := store.Session{
		ID: stored.ID, Name: stored.Name, Kind: stored.Kind, Hold: (*time.Duration)(hold), Inspect: stored.Inspect, Created: stored.Created, Kept: stored.Kept,
		Pushes: stored.Pushes, TokenBudget: stored.TokenBudget, Usage: stored.Usage, Password: newPassword(), Keys: r.options().withCurrentDefinitions(stored.Keys),
	}
	for i := range resumed.Keys {
		resumed.Keys[i].StandIn = inject.NewStandIn()
	}
	if err := r.storeFirst(ctx, reserve.Ordinary, store.Change{Session: &resumed}); err != nil {
		return api.Session{}, err
	}
	return r.announce(resumed, rules)
}

// readEnded returns a session whose name is free, with its own rules. It needs the turn to
// write, without which no session can be opened.
func (r *Registry) readEnded(ctx context.Context, id string) (stored store.Session, rules []store.Rule, err error) {
	if stored, err = r.findStored(ctx, id); err != nil {
		return stored, nil, err
	}
	if err := r.checkUnused(stored.Name); err != nil {
		return stored, nil, err
	}
	if err := r.write(ctx, reserve.Essential, r.unstored(), nil); err != nil { // which may have its last rules
		return stored, nil, err
	}
	if stored, err = r.findStored(ctx, id); err != nil {
		return stored, nil, err
	}
	rules, err = r.store.RulesOf(ctx, id)
	return stored, rules, err
}

// SetKept notes whether a session has changes, with which it does not expire.
func (r *Registry) SetKept(ctx context.Context, id string, kept bool) error {
	return r.edit(ctx, id, func(s *store.Session) (changed bool) {
		changed, s.Kept = s.Kept != kept, kept
		return changed
	})
}

// edit stores a change to a session, open or ended, and tells the observer. It calls change
// for each copy of the session, so a second call must leave the first one's result as it is.
func (r *Registry) edit(ctx context.Context, id string, change func(*store.Session) (changed bool)) error {
	unlock, err := r.lockStore(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	stored, err := r.findStored(ctx, id)
	if err != nil || !change(&stored) {
		return err
	}

	r.changing.Lock()
	defer r.changing.Unlock()
	refresh := func() { // since the session may have changed or ended while r.changing was not held
		if current, ok := r.inMemory(id); ok {
			stored = current
		}
		change(&stored)
	}
	refresh()
	if err := r.storeFirst(ctx, reserve.Essential, store.Change{Session: &stored}); err != nil {
		return err
	}
	r.amend(id, func(s *store.Session) { change(s) })
	refresh()
	r.options().Observer.SessionChanged(r.describe(stored))
	return nil
}

// Finder returns a function that gives an open session as it is at each moment. It gives
// none once that has ended, even if it is resumed.
func (r *Registry) Finder(id string) func() (filter.Session, bool) {
	first := r.lookUp(id)
	return func() (filter.Session, bool) {
		if s := r.lookUp(id); s != nil && first != nil && s.live.Rules == first.live.Rules {
			return s.live, true
		}
		return filter.Session{}, false
	}
}

// endSandboxes ends the sessions whose sandboxes an earlier serve had, and returns the other open ones.
func (r *Registry) endSandboxes(ctx context.Context) ([]store.Session, error) {
	sessions, err := r.store.OpenSessions(ctx)
	if err != nil {
		return nil, err
	}
	isSandbox := func(s store.Session) bool { return api.SessionKind(s.Kind).HasSandbox() }
	for _, stored := range sessions {
		if !isSandbox(stored) {
			continue
		}
		if err := r.store.PutSession(ctx, r.options().ended(stored, api.EndingServeRestarted)); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(sessions, isSandbox), nil
}
