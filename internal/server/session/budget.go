package session

import (
	"context"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/server/store"
)

var errRaiseSuperseded = Errorf(ErrConflict, "the session has ended or got a lower budget meanwhile, so its budget was not raised")

// SetBudget sets the token budget of an open session. With nil, the session follows the configured
// budget. Unless the new budget is higher, it is in force at once and stored later: see
// [Registry.AwaitStored].
func (r *Registry) SetBudget(ctx context.Context, idOrName string, budget *int64) (api.Session, error) {
	s, err := r.findOpen(ctx, idOrName)
	if err != nil {
		return api.Session{}, err
	}
	id := s.stored.ID
	if !r.tryLowerBudget(id, budget) {
		if err := r.raiseBudget(ctx, id, budget); err != nil {
			return api.Session{}, err
		}
	}
	return r.Find(ctx, id)
}

// tryLowerBudget sets the budget, unless the session has ended or the budget is higher than its
// current one. It reports whether it did.
func (r *Registry) tryLowerBudget(id string, budget *int64) bool {
	r.changeMu.Lock()
	defer r.changeMu.Unlock()
	s := r.lookUp(id)
	if s == nil {
		return false
	}
	next := *s
	next.stored.TokenBudget = budget
	before, after := r.options().effectiveBudget(s.stored), r.options().effectiveBudget(next.stored)
	if before != nil && (after == nil || *after > *before) {
		return false
	}
	next.budgetReductions++
	r.register(&next)
	r.storeLater(store.Change{Session: &next.stored})
	r.options().Observer.SessionChanged(r.describe(next.stored))
	return true
}

// raiseBudget stores a higher budget and then enforces it. If another call lowers the budget while
// this one waits for the store, that call is the later one and wins.
func (r *Registry) raiseBudget(ctx context.Context, id string, budget *int64) error {
	original := r.lookUp(id)
	superseded := func() bool {
		current := r.lookUp(id)
		return original == nil || current == nil || current.budgetReductions != original.budgetReductions
	}
	unlock, err := r.lockStore(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	r.changeMu.Lock()
	defer r.changeMu.Unlock()

	if superseded() {
		return errRaiseSuperseded
	}
	raised := r.lookUp(id).stored
	raised.TokenBudget = budget
	if err := r.storeFirst(ctx, store.Ordinary, store.Change{Session: &raised}); err != nil {
		return err
	}
	if superseded() { // The backlog has a state that will replace the one just stored.
		return errRaiseSuperseded
	}
	r.updateInMemory(id, func(s *store.Session) { s.TokenBudget = budget })
	r.options().Observer.SessionChanged(r.describe(r.lookUp(id).stored))
	return nil
}
