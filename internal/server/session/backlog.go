package session

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/sandstile/sandstile/internal/server/store"
)

// storeLater adds a change that is in force to the backlog. The caller must hold r.changeMu, which
// keeps the backlog in the order in which the changes were made.
func (r *Registry) storeLater(change store.Change) {
	r.mu.Lock()
	r.backlog = append(r.backlog, change)
	r.mu.Unlock()
	r.backlogWriter.Request()
}

func (r *Registry) storeLaterIfChanged(before, after store.Session) {
	if !reflect.DeepEqual(before, after) {
		r.storeLater(store.Change{Session: &after})
	}
}

// storeFirst stores changes that grant access, which must not be in force until they are stored.
// The caller must hold the store lock and r.changeMu. storeFirst releases r.changeMu while it
// writes, so another call may have revoked access by the time it returns.
func (r *Registry) storeFirst(ctx context.Context, priority store.Priority, changes ...store.Change) error {
	backlog := r.copyBacklog()
	r.changeMu.Unlock()
	defer r.changeMu.Lock()
	if err := r.write(ctx, priority, backlog, changes); err != nil {
		return fmt.Errorf("%w, so nothing was changed", err)
	}
	return nil
}

// AwaitStored waits up to a few seconds for the backlog to be stored. If that fails, it returns a
// warning for the person who made a change.
func (r *Registry) AwaitStored(ctx context.Context) (warning string) {
	if len(r.copyBacklog()) == 0 {
		return ""
	}
	if err := r.backlogWriter.Flush(ctx); err != nil {
		return fmt.Sprintf("this is in force, but it is not stored yet (%v): serve keeps trying, and a restart before it succeeds undoes it", err)
	}
	return ""
}

// Close makes a last attempt to store the backlog.
func (r *Registry) Close() error {
	if err := r.backlogWriter.Close(); err != nil {
		return fmt.Errorf("the last changes to sessions and rules were not stored, so the next start is without them: %w", err)
	}
	return nil
}

// lockStore takes the store lock. It gives up when ctx ends, so that an abandoned call does not make
// its change later.
func (r *Registry) lockStore(ctx context.Context) (unlock func(), err error) {
	select {
	case r.storeLock <- struct{}{}:
		return func() { <-r.storeLock }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// storeBacklog is the function that r.backlogWriter calls.
func (r *Registry) storeBacklog() error {
	unlock, _ := r.lockStore(context.Background()) // It fails only when its context ends.
	defer unlock()
	return r.write(context.Background(), store.Essential, r.copyBacklog(), nil)
}

// write stores backlog, which is a prefix of r.backlog, and then changes, in one transaction. The
// caller must hold the store lock.
func (r *Registry) write(ctx context.Context, priority store.Priority, backlog, changes []store.Change) error {
	if len(backlog)+len(changes) == 0 {
		return nil
	}
	if err := r.store.Apply(ctx, priority, slices.Concat(backlog, changes)...); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.backlog = slices.Delete(r.backlog, 0, len(backlog))
	return nil
}

func (r *Registry) copyBacklog() []store.Change {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Clone(r.backlog)
}

// latestInBacklog returns the last state that backlog has of a session.
func latestInBacklog(backlog []store.Change, idOrName string) (store.Session, bool) {
	for _, change := range slices.Backward(backlog) {
		if s := change.Session; s != nil && (s.ID == idOrName || s.Name == idOrName) {
			return *s, true
		}
	}
	return store.Session{}, false
}

// updateInMemory applies an edit that [Registry.storeFirst] has stored. It edits the open session,
// and also the states that reached the backlog during the write, which would otherwise undo the
// edit. The caller must hold the store lock and r.changeMu.
func (r *Registry) updateInMemory(id string, edit func(*store.Session)) {
	r.mu.Lock()
	for i, change := range r.backlog {
		if change.Session != nil && change.Session.ID == id {
			r.backlog[i].Session = new(*change.Session)
			edit(r.backlog[i].Session)
		}
	}
	r.mu.Unlock()
	if s := r.lookUp(id); s != nil {
		next := *s
		edit(&next.stored)
		r.register(&next)
	}
}

// updateSession stores an edit of a session, open or ended, and notifies the observer. It calls edit
// on every copy of the session, so edit must be idempotent.
func (r *Registry) updateSession(ctx context.Context, id string, edit func(*store.Session) (changed bool)) error {
	unlock, err := r.lockStore(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	stored, err := r.findStored(ctx, id)
	if err != nil || !edit(&stored) {
		return err
	}

	r.changeMu.Lock()
	defer r.changeMu.Unlock()
	// The session can change or end whenever r.changeMu is not held.
	refresh := func() {
		if current, ok := r.findInMemory(id); ok {
			stored = current
		}
		edit(&stored)
	}
	refresh()
	if err := r.storeFirst(ctx, store.Essential, store.Change{Session: &stored}); err != nil {
		return err
	}
	r.updateInMemory(id, func(s *store.Session) { edit(s) })
	refresh()
	r.options().Observer.SessionChanged(r.describe(stored))
	return nil
}
