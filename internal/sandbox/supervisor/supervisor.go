// Package sandbox is serve's side of `sandstile run`. The command makes a sandbox's parts;
// a [Keeper] carries its traffic, watches its time, stores its changes and removes it.
package supervisor

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/duration"
	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/server/session"
)

// Options describe a [Keeper].
type Options struct {
	Folder   string // in the state folder; it is made on first use
	Sessions *session.Registry
	Filter   *filter.Filter
	Settings sandbox.Settings
	Logger   *zap.Logger
}

// A Supervisor has the sandboxes of one state folder. Its errors for a caller are of the kinds
// that package session has.
type Supervisor struct {
	Options
	shelf    shelf
	settings atomic.Pointer[sandbox.Settings]
	stop     context.CancelFunc // of the reaper
	running  sync.WaitGroup

	mu       sync.Mutex
	stopping bool
	stays    map[string]*stay       // by their session's id
	locks    map[string]*sync.Mutex // likewise, held through any work on its parts or files
}

// New starts the reaper. End it with [Keeper.Shutdown].
func New(options Options) *Supervisor {
	k := &Supervisor{Options: options, shelf: shelf(options.Folder), stays: map[string]*stay{}, locks: map[string]*sync.Mutex{}}
	k.Configure(options.Settings)
	ctx, stop := context.WithCancel(context.Background())
	k.stop = stop
	k.running.Go(func() { k.reapRegularly(ctx) })
	return k
}

// Configure changes the settings of sandboxes to come.
func (k *Supervisor) Configure(s sandbox.Settings) { k.settings.Store(&s) }

// Configured returns the configuration's settings.
func (k *Supervisor) Configured() sandbox.Settings { return *k.settings.Load() }

// Shutdown ends every sandbox, and returns when their changes are stored and they are removed.
func (k *Supervisor) Shutdown() {
	k.mu.Lock()
	k.stopping = true
	for _, s := range k.stays {
		s.end(api.EndingServeStopped)
	}
	k.mu.Unlock()
	k.stop()
	k.running.Wait()
}

func (k *Supervisor) lock(id string) (unlock func()) {
	k.mu.Lock()
	if k.locks[id] == nil {
		k.locks[id] = new(sync.Mutex)
	}
	lock := k.locks[id]
	k.mu.Unlock()
	lock.Lock()
	return lock.Unlock
}

func (k *Supervisor) stayOf(id string) *stay {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.stays[id]
}

// Open opens a session for a sandbox that its caller is about to make.
func (k *Supervisor) Open(ctx context.Context, spec api.SessionSpec, plan sandbox.Plan) (api.SandboxRun, error) {
	if err := checkPlan(ctx, plan); err != nil {
		return api.SandboxRun{}, err
	}
	kind := api.KindSandbox
	if plan.Review {
		kind = api.KindReview
	}
	opened, warnings, err := k.Sessions.OpenSandbox(ctx, spec, kind)
	if err != nil {
		return api.SandboxRun{}, err
	}
	defer k.lock(opened.ID)()
	begun, err := k.begin(ctx, opened, ledger{Plan: plan}, plan)
	begun.Warnings = warnings
	return begun, err
}

// Resume is Open for a session that has ended. Once it has started, the plan takes the place of the one that is kept.
func (k *Supervisor) Resume(ctx context.Context, name string, plan sandbox.Plan, hold *duration.Duration) (api.SandboxRun, error) {
	if err := checkPlan(ctx, plan); err != nil {
		return api.SandboxRun{}, err
	}
	found, err := k.findKept(ctx, name)
	if err != nil {
		return api.SandboxRun{}, err
	}
	defer k.settle(ctx, found)()
	if k.stayOf(found.ID) != nil {
		return api.SandboxRun{}, session.Errorf(session.ErrConflict, "the sandbox of %q is still running", found.Name)
	}
	kept, err := k.tidyIfStanding(ctx, found.ID)
	if err != nil {
		return api.SandboxRun{}, err
	}
	opened, err := k.Sessions.Resume(ctx, found.ID, hold)
	if err != nil {
		return api.SandboxRun{}, err
	}
	kept.Plan.Engine, kept.Plan.EngineID = plan.Engine, plan.EngineID
	if err := k.removeAll(ctx, plan.Engine, found.ID, kept.heldVolumes()); err != nil {
		k.Logger.Warn("a part of an earlier sandbox is still there", zap.Error(err))
	}
	if len(kept.Held) > 0 {
		kept.Generation++
	}
	return k.begin(ctx, opened, kept, plan)
}

// begin needs the session's lock.
func (k *Supervisor) begin(ctx context.Context, opened api.Session, l ledger, plan sandbox.Plan) (_ api.SandboxRun, err error) {
	defer func() {
		if err != nil {
			err = errors.Join(fmt.Errorf("the sandbox cannot be started: %w", err), k.Sessions.End(ctx, opened.ID, api.EndingFailed))
		}
	}()
	installation, err := k.shelf.makeInstallation()
	if err != nil {
		return api.SandboxRun{}, err
	}
	l.Standing = true
	if err := k.shelf.putLedger(opened.ID, l); err != nil {
		return api.SandboxRun{}, err
	}
	live, err := k.Sessions.Live(ctx, opened.ID)
	if err != nil {
		return api.SandboxRun{}, err
	}
	s := newStay(k, l.parts(installation, opened.ID), plan, live)

	k.mu.Lock()
	defer k.mu.Unlock()
	if k.stopping {
		return api.SandboxRun{}, errors.New("serve is stopping")
	}
	k.stays[opened.ID] = s
	k.running.Go(s.attend)
	return api.SandboxRun{ID: s.id, Session: opened, Resources: s.parts}, nil
}

// find returns a stay that is under way, or else nil, with its session.
func (k *Supervisor) find(ctx context.Context, name, stayID string) (*stay, api.Session, error) {
	found, err := k.Sessions.Find(ctx, name)
	if err == nil && !found.Kind.HasSandbox() {
		err = session.Errorf(session.ErrConflict, "the session %q has no sandbox", found.Name)
	}
	if s := k.stayOf(found.ID); err == nil && s != nil && s.id == stayID {
		return s, found, nil
	}
	return nil, found, err
}

// Start joins a sandbox's relay to the filter. The repositories must be in place, since
// from now on what is there counts as the session's changes.
func (k *Supervisor) Start(ctx context.Context, name, stayID string) error {
	s, found, err := k.find(ctx, name, stayID)
	switch {
	case err != nil:
		return err
	case s == nil:
		return session.Errorf(session.ErrConflict, "the session ended because %s", found.Ending.Cause())
	}
	return s.start(ctx)
}

// Heartbeat keeps a stay from counting as abandoned.
func (k *Supervisor) Heartbeat(ctx context.Context, name, stayID string, p api.Heartbeat) (api.SandboxStatus, error) {
	s, found, err := k.find(ctx, name, stayID)
	switch {
	case err != nil:
		return api.SandboxStatus{}, err
	case s != nil && found.State == api.StateOpen:
		return s.pulse(p), nil
	case found.Ending == "": // it has been resumed since
		found.Ending = api.EndingAbandoned
	}
	return api.SandboxStatus{Ending: found.Ending, Pending: []string{}}, nil
}

// Finish ends a stay unless it is over, and returns its session once all is stored and
// removed. That takes in what its caller has made after the end.
func (k *Supervisor) Finish(ctx context.Context, name, stayID string, ending api.Ending) (api.Session, error) {
	s, found, err := k.find(ctx, name, stayID)
	if err != nil {
		return found, err
	}
	if s != nil {
		s.end(ending)
		<-s.done
	}
	defer k.lock(found.ID)()
	if k.stayOf(found.ID) == nil {
		if err := k.tidy(context.WithoutCancel(ctx), found.ID); err != nil {
			return found, err
		}
	}
	if s != nil && errors.Is(s.failure, errVolumeGone) {
		return found, s.failure
	}
	return k.Sessions.Find(ctx, found.ID)
}

// AwaitRemoval returns when the sandbox of a session that has ended is gone, or ctx ends.
func (k *Supervisor) AwaitRemoval(ctx context.Context, id string) {
	if s := k.stayOf(id); s != nil {
		select {
		case <-s.done:
		case <-ctx.Done():
		}
	}
}

// settle takes a session's lock, after the removal that is under way if it has ended.
func (k *Supervisor) settle(ctx context.Context, found api.Session) (unlock func()) {
	if found.State == api.StateEnded {
		k.AwaitRemoval(ctx, found.ID)
	}
	return k.lock(found.ID)
}

func randomText(length int) string { return strings.ToLower(rand.Text()[:length]) }

func checkPlan(ctx context.Context, p sandbox.Plan) error {
	if err := p.CheckEngine(ctx); err != nil {
		return session.Errorf(session.ErrConflict, "%v", err)
	}
	if s := p.Settings; s.Image == "" || s.Idle <= 0 || s.Turn <= 0 || s.StoreEvery <= 0 {
		return session.Errorf(session.ErrInvalid, "a sandbox needs an image, and times above zero")
	}
	return nil
}
