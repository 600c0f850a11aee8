package session

import (
	"context"
	"fmt"
	"slices"

	"github.com/sandstile/sandstile/internal/server/reserve"
	"github.com/sandstile/sandstile/internal/server/store"
)

// storeLater queues a change that is in force. It needs r.changing, which gives the
// backlog the order in which the changes were made.
func (r *Registry) storeLater(change store.Change) {
	r.mu.Lock()
	r.backlog = append(r.backlog, change)
	r.mu.Unlock()
	r.writer.Request()
}

// AwaitStored waits a few seconds at most for the changes that are in force to be stored.
// If they are not, it returns a warning for whoever made one.
func (r *Registry) AwaitStored(ctx context.Context) (warning string) {
	if len(r.unstored()) == 0 {
		return ""
	}
	if err := r.writer.Flush(ctx); err != nil {
		return fmt.Sprintf("this is in force, but it is not stored yet (%v): serve keeps trying, and a restart before it succeeds undoes it", err)
	}
	return ""
}

// Close makes a last attempt to store the changes that are in force.
func (r *Registry) Close() error {
	if err := r.writer.Close(); err != nil {
		return fmt.Errorf("the last changes to sessions and rules were not stored, so the next start is without them: %w", err)
	}
	return nil
}

func (r *Registry) unstored() []store.Change {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Clone(r.backlog)
}

// lockStore waits for the turn to write. A caller that gives up meanwhile changes nothing later.
func (r *Registry) lockStore(ctx context.Context) (unlock func(), err error) {
	select {
	case r.storing <- struct{}{}:
		return func() { <-r.storing }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (r *Registry) storeBacklog() error {
	unlock, err := r.lockStore(context.Background())
	if err != nil {
		return err
	}
	defer unlock()
	return r.write(context.Background(), reserve.Essential, r.unstored(), nil)
}

// write stores the start of the backlog and then changes, in one transaction. It needs the
// turn to write.
func (r *Registry) write(ctx context.Context, priority reserve.Priority, backlog, changes []store.Change) error {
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

// storeFirst is for a change that gives access, and so must not be in force unless it is
// stored. It needs the turn to write and r.changing, and lets go of r.changing while it
// writes. So access may have been taken away by the time it returns.
func (r *Registry) storeFirst(ctx context.Context, priority reserve.Priority, changes ...store.Change) error {
	backlog := r.unstored()
	r.changing.Unlock()
	defer r.changing.Lock()
	if err := r.write(ctx, priority, backlog, changes); err != nil {
		return fmt.Errorf("%w, so nothing was changed", err)
	}
	return nil
}

// latestUnstored returns the last state in backlog of the session with that id or name.
func latestUnstored(backlog []store.Change, session string) (store.Session, bool) {
	for _, change := range slices.Backward(backlog) {
		if s := change.Session; s != nil && (s.ID == session || s.Name == session) {
			return *s, true
		}
	}
	return store.Session{}, false
}

// amend makes an edit that storeFirst has stored in the session as it is now, and in the
// states of it that were queued meanwhile. It needs the turn to write and r.changing.
func (r *Registry) amend(id string, edit func(*store.Session)) {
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
