package session

import (
	"context"
	"fmt"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/server/store"
)

var errLooseningSuperseded = Errorf(ErrConflict, "the session has ended or got a stricter limit meanwhile, so its limit was not loosened")

// A limitEdit sets a session's token budget or its models.
type limitEdit func(*store.Session)

// Change sets the token budget or the models of an open session, or both. A limit that allows nothing
// new is in force at once and stored later: see [Registry.AwaitStored].
func (r *Registry) Change(ctx context.Context, idOrName string, change api.SessionChange) (api.Session, error) {
	edits, err := limitEdits(change)
	if err != nil {
		return api.Session{}, err
	}
	s, err := r.findOpen(ctx, idOrName)
	if err != nil {
		return api.Session{}, err
	}
	id := s.stored.ID
	var looser []limitEdit
	for _, edit := range edits {
		if !r.tryTighten(id, edit) {
			looser = append(looser, edit)
		}
	}
	if len(looser) == 0 {
		return r.Find(ctx, id)
	}
	err = r.loosen(ctx, id, func(s *store.Session) {
		for _, edit := range looser {
			edit(s)
		}
	})
	switch {
	case err != nil && len(looser) < len(edits):
		return api.Session{}, fmt.Errorf("the stricter limit is in force; as for the other: %w", err)
	case err != nil:
		return api.Session{}, err
	}
	return r.Find(ctx, id)
}

// limitEdits checks a change, and returns an edit for each limit that it sets.
func limitEdits(change api.SessionChange) (edits []limitEdit, _ error) {
	if budget := change.TokenBudget; budget != nil {
		edits = append(edits, func(s *store.Session) { s.TokenBudget = *budget })
	}
	if models := change.Models; models != nil {
		if err := checkModels(*models); err != nil {
			return nil, err
		}
		edits = append(edits, func(s *store.Session) { s.Models = *models })
	}
	if len(edits) == 0 {
		return nil, Errorf(ErrInvalid, "give token_budget, models or both")
	}
	return edits, nil
}

func checkModels(patterns []string) error {
	if _, err := inject.ParseModelPatterns(patterns); err != nil {
		return Errorf(ErrInvalid, "models: %v", err)
	}
	return nil
}

// tryTighten makes the edit, unless the session has ended or the edit could allow something new. It
// reports whether it did.
func (r *Registry) tryTighten(id string, edit limitEdit) bool {
	r.changeMu.Lock()
	defer r.changeMu.Unlock()
	s := r.lookUp(id)
	if s == nil {
		return false
	}
	next := *s
	edit(&next.stored)
	options := r.options()
	before, after := options.effectiveBudget(s.stored), options.effectiveBudget(next.stored)
	if before != nil && (after == nil || *after > *before) || !s.live.Models.Covers(options.allowedModels(next.stored)) {
		return false
	}
	next.tightenings++
	r.register(&next)
	r.storeLater(store.Change{Session: &next.stored})
	options.Observer.SessionChanged(r.describe(next.stored))
	return true
}

// loosen stores an edit and then enforces it. If another call tightens a limit while this one waits
// for the store, that call is the later one and wins.
func (r *Registry) loosen(ctx context.Context, id string, edit limitEdit) error {
	original := r.lookUp(id)
	superseded := func() bool {
		current := r.lookUp(id)
		return original == nil || current == nil || current.tightenings != original.tightenings
	}
	unlock, err := r.lockStore(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	r.changeMu.Lock()
	defer r.changeMu.Unlock()

	if superseded() {
		return errLooseningSuperseded
	}
	loosened := r.lookUp(id).stored
	edit(&loosened)
	if err := r.storeFirst(ctx, store.Ordinary, store.Change{Session: &loosened}); err != nil {
		return err
	}
	if superseded() { // The backlog has a state that will replace the one just stored.
		return errLooseningSuperseded
	}
	r.updateInMemory(id, edit)
	r.options().Observer.SessionChanged(r.describe(r.lookUp(id).stored))
	return nil
}
