// Package session keeps the sessions and their rules. The data path reads only memory.
//
// A change that gives access is stored first, and fails if it cannot be. A change that takes
// access away is enforced first, and waits in a backlog until the disk has taken it.
//
// Where a function takes a session as text, that is its id or its name.
package session

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/server/store"
	"github.com/sandstile/sandstile/internal/server/writeback"
)

// The kinds of error that are the caller's to mend. The text of an error of
// these kinds is written for a person.
var (
	ErrInvalid  = errors.New("invalid")
	ErrNotFound = errors.New("not found")
	ErrConflict = errors.New("conflict")
)

type callerError struct {
	kind error
	text string
}

func (e callerError) Error() string { return e.text }
func (e callerError) Unwrap() error { return e.kind }

// Errorf returns an error of one of those kinds.
func Errorf(kind error, format string, args ...any) error {
	return callerError{kind, fmt.Sprintf(format, args...)}
}

// Options are what the configuration says about sessions and rules.
type Options struct {
	Credentials []*inject.Credential
	Guard       allowlist.Guard
	Allow, Deny []allowlist.Rule
	Hold        time.Duration
	MaxPending  int
	TokenBudget *int64 // nil: none
	Default     Defaults

	// Sidecar leaves only the default session, whose sandbox needs no password.
	Sidecar bool
	// Proxy is the proxy's host:port for a sandbox on this machine, or for the sidecar's.
	Proxy string
	Trust environment.Trust

	// Disk keeps the sessions' shares of the disk.
	Disk     Disk
	Observer Observer
}

// A Disk knows what each session, given by its id, has on the disk.
type Disk interface {
	Share(session string) filter.DiskShare
	DiskUse(session string) int64
}

// An Observer is told of each change. Its methods must not block or call the
// registry.
type Observer interface {
	SessionOpened(api.Session)
	SessionChanged(api.Session)
	SessionEnded(api.Session)
	RuleChanged(rule api.Rule, removed bool)
	PendingChanged(api.Pending) // without its cautions
	// CredentialMissing names a session and a credential of its own that is
	// gone, or is no longer for all the hosts that it was.
	CredentialMissing(session, credential string)
	// StoringFailed is told why changes that are in force cannot be stored, and then nil once they are.
	StoringFailed(error)
}

// A Registry is the [filter.Sessions] that a store is behind.
type Registry struct {
	store      *store.Store
	configured atomic.Pointer[Options]
	list       allowlist.List

	// storing is the turn to write, and the only lock that is held while the disk is used.
	// It is taken before changing, and never to take access away.
	storing chan struct{}
	writer  *writeback.Writer // of the backlog

	// changing is held to check a change and to enforce it.
	changing sync.Mutex
	rules    ruleBook
	removing string // the id of a deny whose removal is being stored

	// mu is held only to look at or edit these, so no request waits for a change.
	mu         sync.RWMutex
	open       map[string]*openSession // by id and by name, which cannot look like an id
	byPassword map[[sha256.Size]byte]*openSession
	backlog    []store.Change // in force and not stored yet, oldest first
}

// Restore returns a registry with the stored sessions and rules and the
// configured ones. The session "default" is open in it. End it with [Registry.Close].
func Restore(ctx context.Context, s *store.Store, options Options) (*Registry, error) {
	r := &Registry{
		store:      s,
		storing:    make(chan struct{}, 1),
		open:       map[string]*openSession{},
		byPassword: map[[sha256.Size]byte]*openSession{},
	}
	r.configured.Store(&options)
	r.list.OnPending = func(p allowlist.Pending) { options.Observer.PendingChanged(r.describePending(p)) }
	r.writer = writeback.Start(r.storeBacklog, options.Observer.StoringFailed)
	if err := r.restore(ctx); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func (r *Registry) options() *Options { return r.configured.Load() }

// Identify implements [filter.Sessions]. It looks up a hash, so that its time
// tells nothing about any password.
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

// lookUp returns an open session, or nil.
func (r *Registry) lookUp(session string) *openSession {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.open[session]
}

// findOpen is lookUp with an error that tells an ended session from an unknown one.
// That error may need the disk, so r.changing must not be held.
func (r *Registry) findOpen(ctx context.Context, session string) (*openSession, error) {
	if s := r.lookUp(session); s != nil {
		return s, nil
	}
	ended, err := r.Find(ctx, session)
	if err != nil {
		return nil, err
	}
	if ended.Kept {
		return nil, Errorf(ErrNotFound, "session %q has ended; `sandstile resume %s` starts its sandbox again", session, ended.Name)
	}
	return nil, Errorf(ErrNotFound, "session %q has ended; `sandstile session new %s` opens a new one", session, ended.Name)
}

func errEndedMeanwhile(name string) error {
	return Errorf(ErrNotFound, "session %q has just ended", name)
}

func (r *Registry) openSessions() []*openSession {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Collect(maps.Values(r.byPassword))
}

// nameOf returns the name of an open session.
func (r *Registry) nameOf(id string) string {
	if s := r.lookUp(id); s != nil {
		return s.stored.Name
	}
	return ""
}

func newID(prefix string) string { return prefix + strings.ToLower(rand.Text()[:12]) }

// now has the precision that the store keeps.
func now() time.Time { return time.Now().Truncate(time.Microsecond) }
