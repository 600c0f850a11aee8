package session

import (
	"context"
	"slices"
	"time"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/duration"
	"github.com/sandstile/sandstile/internal/server/store"
)

// OpenSandbox is [Registry.Open] for a session that ends with its sandbox.
func (r *Registry) OpenSandbox(ctx context.Context, spec api.SessionSpec, kind api.SessionKind) (_ api.Session, warnings []string, err error) {
	if kind == api.KindReview && len(spec.Allow) > 0 {
		return api.Session{}, nil, errAllowInReview
	}
	if spec.Name == api.DefaultSession {
		return api.Session{}, nil, Errorf(ErrInvalid, "a sandbox cannot have the name %q, which is for the proxy's own session", api.DefaultSession)
	}
	if r.options().Sidecar {
		return api.Session{}, nil, Errorf(ErrConflict, "a sidecar starts no sandboxes")
	}
	return r.open(ctx, spec, kind)
}

// Resume opens a kept session again. The session has its earlier rules, a new password and new
// stand-ins. If hold is nil, the configured hold applies.
func (r *Registry) Resume(ctx context.Context, id string, hold *duration.Duration) (api.Session, error) {
	unlock, err := r.lockStore(ctx)
	if err != nil {
		return api.Session{}, err
	}
	defer unlock()
	session, rules, err := r.loadForResume(ctx, id)
	if err != nil {
		return api.Session{}, err
	}

	r.changeMu.Lock()
	defer r.changeMu.Unlock()
	if err := r.checkRuleLimit(len(rules)); err != nil {
		return api.Session{}, err
	}
	resumed := session
	resumed.Ended, resumed.Ending = time.Time{}, ""
	resumed.Hold = (*time.Duration)(hold)
	resumed.Password = newPassword()
	resumed.Credentials = r.options().withCurrentDefinitions(session.Credentials)
	for i := range resumed.Credentials {
		resumed.Credentials[i].StandIn = inject.NewStandIn()
	}
	if err := r.storeFirst(ctx, store.Ordinary, store.Change{Session: &resumed}); err != nil {
		return api.Session{}, err
	}
	return r.finishOpening(resumed, rules)
}

// loadForResume returns an ended session and its own rules. It fails if the session's name is in use.
// The caller must hold the store lock, which keeps any other session from being opened.
func (r *Registry) loadForResume(ctx context.Context, id string) (store.Session, []store.Rule, error) {
	session, err := r.findStored(ctx, id)
	if err != nil {
		return session, nil, err
	}
	if err := r.checkNameIsFree(session.Name); err != nil {
		return session, nil, err
	}
	// The backlog may have the last changes to the session's rules.
	if err := r.write(ctx, store.Essential, r.copyBacklog(), nil); err != nil {
		return session, nil, err
	}
	session, err = r.findStored(ctx, id)
	if err != nil {
		return session, nil, err
	}
	rules, err := r.store.SessionRules(ctx, id)
	return session, rules, err
}

// SetKept records whether a session's sandbox has stored changes. A kept session does not expire.
func (r *Registry) SetKept(ctx context.Context, id string, kept bool) error {
	return r.updateSession(ctx, id, func(s *store.Session) (changed bool) {
		changed = s.Kept != kept
		s.Kept = kept
		return changed
	})
}

// maxPushes is how many pushes a session remembers.
const maxPushes = 10

// PutPush stores a push with its session, which may have ended. It replaces a push with the same id.
func (r *Registry) PutPush(ctx context.Context, sessionID string, push api.Push) error {
	push.Time = push.Time.UTC()
	push.Repositories = slices.Clone(push.Repositories)
	return r.updateSession(ctx, sessionID, func(s *store.Session) (changed bool) {
		pushes := slices.DeleteFunc(slices.Clone(s.Pushes), func(p api.Push) bool { return p.ID == push.ID })
		if len(pushes) >= maxPushes {
			// The oldest unsuccessful push is dropped first, so that a series of failures does not
			// displace the link of a successful one.
			drop := max(0, slices.IndexFunc(pushes, func(p api.Push) bool { return p.State != api.PushDone }))
			pushes = slices.Delete(pushes, drop, drop+1)
		}
		s.Pushes = slices.Concat(pushes, []api.Push{push})
		return true
	})
}
