// Package session keeps the sessions and their rules in memory, backed by a store. Requests read
// only the memory.
//
// Start with [Registry]. It orders each change by its direction:
//
//   - A change that grants access is stored first, and fails if it cannot be stored.
//   - A change that revokes access is enforced first, and then waits in a backlog until the store
//     has taken it. A failing disk therefore never keeps access open. See backlog.go.
//
// A parameter named idOrName takes a session's id or its name.
package session

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/server/store"
	"github.com/sandstile/sandstile/internal/server/writeback"
)

// A Registry has the open sessions and the rules in force. It implements [filter.Sessions].
// [Restore] creates one.
//
// Its three locks are taken in this order: storeLock, changeMu, mu.
type Registry struct {
	store          store.SessionStore
	currentOptions atomic.Pointer[Options]
	list           allowlist.List

	// storeLock is a semaphore of one, held to write to the store. It is the only lock that is
	// held during I/O, and revoking access never takes it.
	storeLock     chan struct{}
	backlogWriter *writeback.Writer

	// changeMu is held while a change is checked and enforced. It guards the next two fields.
	changeMu sync.Mutex
	rules    ruleIndex
	// removingDenyID is the id of the deny rule whose removal is being stored, if any.
	removingDenyID string

	// mu guards the fields below. It is held only briefly, so that no request waits for a change.
	mu         sync.RWMutex
	byIDOrName map[string]*openSession // A valid name cannot look like an id.
	byPassword map[[sha256.Size]byte]*openSession
	backlog    []store.Change // in force but not stored yet, oldest first
}

// An openSession is the state of an open session at one moment. It is immutable: a change registers
// a modified copy.
type openSession struct {
	stored      store.Session
	live        filter.Session
	tightenings int // how many times the token budget or the models have been limited further
}

func (r *Registry) options() *Options { return r.currentOptions.Load() }

// Identify implements [filter.Sessions]. It looks up a hash of the password, so that its timing
// reveals nothing about any password.
func (r *Registry) Identify(password string) (filter.Session, bool) {
	hash := sha256.Sum256([]byte(password))
	r.mu.RLock()
	defer r.mu.RUnlock()
	s, ok := r.byPassword[hash]
	if !ok {
		return filter.Session{}, false
	}
	return s.live, true
}

// Default returns the default session, if it is open.
func (r *Registry) Default() (filter.Session, bool) {
	if s := r.lookUp(api.DefaultSession); s != nil {
		return s.live, true
	}
	return filter.Session{}, false
}

// Live returns an open session in the form that the filter uses.
func (r *Registry) Live(ctx context.Context, idOrName string) (filter.Session, error) {
	s, err := r.findOpen(ctx, idOrName)
	if err != nil {
		return filter.Session{}, err
	}
	return s.live, nil
}

// Finder returns a function that gives the current state of an open session. After the session has
// ended, the function reports false for good, even if the session is resumed.
func (r *Registry) Finder(id string) func() (filter.Session, bool) {
	original := r.lookUp(id)
	return func() (filter.Session, bool) {
		current := r.lookUp(id)
		if current == nil || original == nil || current.live.Rules != original.live.Rules {
			return filter.Session{}, false
		}
		return current.live, true
	}
}

// register adds an open session, or replaces its earlier state.
func (r *Registry) register(s *openSession) {
	s.live.Account.SetBudget(r.options().effectiveBudget(s.stored))
	s.live.Models = r.options().allowedModels(s.stored)
	s.live.SideHosts = r.options().sideHosts(s.live.Keys)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.byIDOrName[s.stored.ID] = s
	r.byIDOrName[s.stored.Name] = s
	r.byPassword[sha256.Sum256([]byte(s.stored.Password))] = s
}

func (r *Registry) unregister(s *openSession) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.byIDOrName, s.stored.ID)
	delete(r.byIDOrName, s.stored.Name)
	delete(r.byPassword, sha256.Sum256([]byte(s.stored.Password)))
}

// lookUp returns an open session, or nil.
func (r *Registry) lookUp(idOrName string) *openSession {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.byIDOrName[idOrName]
}

// allOpen returns the open sessions in no particular order.
func (r *Registry) allOpen() []*openSession {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Collect(maps.Values(r.byPassword))
}

// sessionName returns the name of an open session, or "".
func (r *Registry) sessionName(id string) string {
	if s := r.lookUp(id); s != nil {
		return s.stored.Name
	}
	return ""
}

func newID(prefix string) string { return prefix + strings.ToLower(rand.Text()[:12]) }

func newPassword() string { return strings.ToLower(rand.Text()) }

// now returns the current time with the precision that the store keeps.
func now() time.Time { return time.Now().Truncate(time.Microsecond) }
