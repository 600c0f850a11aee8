package session

import (
	"context"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/server/reserve"
	"github.com/sandstile/sandstile/internal/server/store"
)

// SetBudget gives an open session another token budget, or with nil the configuration's.
// Unless the new budget is higher, it is in force at once and stored later: see
// [Registry.AwaitStored].
func (r *Registry) SetBudget(ctx context.Context, session string, budget *int64) (api.Session, error) {
	s, err := r.findOpen(ctx, session)
	if err != nil {
		return api.Session{}, err
	}
	id := s.stored.ID
	if !r.lowerBudget(id, budget) {
		if err := r.raiseBudget(ctx, id, budget); err != nil {
			return api.Session{}, err
		}
	}
	return r.Find(ctx, id)
}

// lowerBudget reports whether the session is open and budget is no higher than its present one.
func (r *Registry) lowerBudget(id string, budget *int64) bool {
	r.changing.Lock()
	defer r.changing.Unlock()
	s := r.lookUp(id)
	if s == nil {
		return false
	}
	next := *s
	next.stored.TokenBudget = budget
	if before, after := r.options().budget(s.stored), r.options().budget(next.stored); before != nil && (after == nil || *after > *before) {
		return false
	}
	next.budgetCuts++
	r.register(&next)
	r.storeLater(store.Change{Session: &next.stored})
	r.options().Observer.SessionChanged(r.describe(next.stored))
	return true
}

func (r *Registry) raiseBudget(ctx context.Context, id string, budget *int64) error {
	asked := r.lookUp(id)
	unlock, err := r.lockStore(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	r.changing.Lock()
	defer r.changing.Unlock()

	// A budget that is lowered while this waits for the disk is the later wish, and stays.
	stillWanted := func() bool {
		s := r.lookUp(id)
		return asked != nil && s != nil && s.budgetCuts == asked.budgetCuts
	}
	overtaken := Errorf(ErrConflict, "the session has ended or got a lower budget meanwhile, so its budget was not raised")
	if !stillWanted() {
		return overtaken
	}
	raised := r.lookUp(id).stored
	raised.TokenBudget = budget
	if err := r.storeFirst(ctx, reserve.Ordinary, store.Change{Session: &raised}); err != nil {
		return err
	}
	if !stillWanted() { // and the backlog has the state that replaces this one
		return overtaken
	}
	r.amend(id, func(s *store.Session) { s.TokenBudget = budget })
	r.options().Observer.SessionChanged(r.describe(r.lookUp(id).stored))
	return nil
}
