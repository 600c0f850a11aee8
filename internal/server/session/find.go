package session

import (
	"context"
	"slices"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/duration"
	"github.com/sandstile/sandstile/internal/server/store"
)

// Find returns the session with that id, or the newest one with that name. It may have ended.
func (r *Registry) Find(ctx context.Context, idOrName string) (api.Session, error) {
	stored, err := r.findStored(ctx, idOrName)
	if err != nil {
		return api.Session{}, err
	}
	return r.describeWithDiskUse(stored), nil
}

// Sessions returns all sessions, open or ended, oldest first.
func (r *Registry) Sessions(ctx context.Context) ([]api.Session, error) {
	// Changes move from the backlog to the store, so reading in this order misses none.
	backlog := r.copyBacklog()
	stored, err := r.store.Sessions(ctx)
	sessions := make([]api.Session, len(stored))
	for i, s := range stored {
		if newer, ok := latestInBacklog(backlog, s.ID); ok {
			s = newer
		}
		sessions[i] = r.describeWithDiskUse(s)
	}
	return sessions, err
}

// OpenSessions returns the open sessions, oldest first. It does not use the store.
func (r *Registry) OpenSessions() []api.Session {
	sessions := []api.Session{}
	for _, s := range r.allOpen() {
		sessions = append(sessions, r.describeWithDiskUse(s.stored))
	}
	slices.SortFunc(sessions, func(a, b api.Session) int { return a.Created.Compare(b.Created) })
	return sessions
}

// findOpen returns an open session, or an error that tells an ended session from an unknown one.
// It may read the store, so the caller must not hold r.changeMu.
func (r *Registry) findOpen(ctx context.Context, idOrName string) (*openSession, error) {
	if s := r.lookUp(idOrName); s != nil {
		return s, nil
	}
	ended, err := r.findStored(ctx, idOrName)
	if err != nil {
		return nil, err
	}
	if ended.Kept {
		return nil, Errorf(ErrNotFound, "session %q has ended; `sandstile resume %s` starts its sandbox again", idOrName, ended.Name)
	}
	return nil, Errorf(ErrNotFound, "session %q has ended; `sandstile session new %s` opens a new one", idOrName, ended.Name)
}

// findStored returns the latest state of a session. It reads the store only if the session is not
// in memory.
func (r *Registry) findStored(ctx context.Context, idOrName string) (store.Session, error) {
	if stored, ok := r.findInMemory(idOrName); ok {
		return stored, nil
	}
	stored, found, err := r.store.FindSession(ctx, idOrName)
	if err == nil && !found {
		err = Errorf(ErrNotFound, "there is no session %+.80q: `sandstile session list` shows them", idOrName)
	}
	return stored, err
}

// findInMemory returns a session that is open, or whose end is still in the backlog.
func (r *Registry) findInMemory(idOrName string) (store.Session, bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if s := r.byIDOrName[idOrName]; s != nil {
		return s.stored, true
	}
	return latestInBacklog(r.backlog, idOrName)
}

// describeWithDiskUse is [Registry.describe] for a read. Events leave the disk use out, since it
// changes with every request.
func (r *Registry) describeWithDiskUse(stored store.Session) api.Session {
	s := r.describe(stored)
	s.DiskBytes = r.options().Disk.DiskUse(s.ID)
	return s
}

// describe returns a session as the API shows it. The usage of an open session comes from its
// account, which is ahead of the store.
func (r *Registry) describe(stored store.Session) api.Session {
	if s := r.lookUp(stored.ID); s != nil {
		stored.Usage, stored.UsageByModel = s.live.Account.UsageByModel()
	}
	return r.options().describe(stored)
}

// describe converts a stored session to its API form, with the settings that o gives it.
func (o *Options) describe(stored store.Session) api.Session {
	s := api.Session{
		ID:           stored.ID,
		Name:         stored.Name,
		Kind:         stored.Kind,
		State:        api.StateOpen,
		Hold:         duration.Duration(o.effectiveHold(stored)),
		Inspect:      stored.Inspect,
		Credentials:  make([]string, len(stored.Credentials)),
		Usage:        stored.Usage,
		UsageByModel: api.SplitUsage(stored.Usage, stored.UsageByModel),
		Models:       o.effectiveModels(stored),
		TokenBudget:  o.effectiveBudget(stored),
		Created:      stored.Created.UTC(),
		Ending:       stored.Ending,
		Kept:         stored.Kept,
		Pushes:       stored.Pushes,
	}
	for i, credential := range stored.Credentials {
		s.Credentials[i] = credential.Name
	}
	if !stored.Ended.IsZero() {
		s.State = api.StateEnded
		s.Ended = new(stored.Ended.UTC())
		s.Models = stored.Models
		if s.Kind != api.KindSandbox { // Its budget was fixed when it ended.
			s.TokenBudget = stored.TokenBudget
		}
	}
	return s
}
