// Package supervisor is serve's side of `sandstile run`. The command builds a sandbox. The
// [Supervisor] connects it to the filter, enforces its limits, stores its changes and removes it.
//
// Package sandbox describes a sandbox's life step by step. In this package, start with
// [Supervisor.Open], and then read run.supervise and Supervisor.tearDown.
//
// Each session has a lock, which is held during all work on its containers, volumes and files.
package supervisor

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/duration"
	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/sandbox/engine"
	"github.com/sandstile/sandstile/internal/server/session"
)

// Options configure a [Supervisor].
type Options struct {
	// Folder is where the sandboxes' changes are stored. It is created on first use.
	Folder   string
	Sessions Sessions
	Filter   Filter
	// Settings are the configured settings. [Supervisor.Configure] replaces them.
	Settings sandbox.Settings
	Logger   *zap.Logger
	// Engine returns the engine of a given name. If it is nil, the engine's own command is used.
	Engine func(sandbox.EngineName) Engine
}

// A Supervisor looks after the sandboxes of one state folder. An error that the caller can mend
// wraps one of package session's errors, such as [session.ErrConflict].
type Supervisor struct {
	sessions Sessions
	filter   Filter
	engine   func(sandbox.EngineName) Engine
	logger   *zap.Logger
	store    changeStore
	settings atomic.Pointer[sandbox.Settings]

	stopReaper context.CancelFunc
	goroutines sync.WaitGroup // the reaper, and one for each run

	mu       sync.Mutex
	stopping bool
	runs     map[string]*run          // by session id
	locks    map[string]chan struct{} // by session id
}

// New returns a supervisor and starts its reaper. The caller must call [Supervisor.Shutdown].
func New(options Options) *Supervisor {
	s := &Supervisor{
		sessions: options.Sessions,
		filter:   options.Filter,
		engine:   options.Engine,
		logger:   options.Logger,
		store:    changeStore{folder: options.Folder},
		runs:     map[string]*run{},
		locks:    map[string]chan struct{}{},
	}
	if s.engine == nil {
		s.engine = func(name sandbox.EngineName) Engine { return engine.New(name) }
	}
	s.Configure(options.Settings)
	ctx, cancel := context.WithCancel(context.Background())
	s.stopReaper = cancel
	s.goroutines.Go(func() { s.reapPeriodically(ctx) })
	return s
}

// Configure replaces the configured settings. Sandboxes that are running keep theirs.
func (s *Supervisor) Configure(settings sandbox.Settings) { s.settings.Store(&settings) }

// Settings returns the configured settings.
func (s *Supervisor) Settings() sandbox.Settings { return *s.settings.Load() }

// Shutdown ends every run, and returns when all of them have been torn down.
func (s *Supervisor) Shutdown() {
	s.mu.Lock()
	s.stopping = true
	for _, r := range s.runs {
		r.end(api.EndingServeStopped)
	}
	s.mu.Unlock()
	s.stopReaper()
	s.goroutines.Wait()
}

// Open opens a session for a sandbox that the caller is about to build. From then on, the caller
// must send heartbeats.
func (s *Supervisor) Open(ctx context.Context, spec api.SessionSpec, plan sandbox.Plan) (api.SandboxRun, error) {
	if err := s.checkPlan(ctx, plan); err != nil {
		return api.SandboxRun{}, err
	}
	kind := api.KindSandbox
	if plan.Review {
		kind = api.KindReview
	}
	sess, warnings, err := s.sessions.OpenSandbox(ctx, spec, kind)
	if err != nil {
		return api.SandboxRun{}, err
	}
	unlock := s.lockSession(sess.ID)
	defer unlock()
	opened, err := s.beginRun(ctx, sess, metadata{Plan: plan}, plan)
	opened.Warnings = warnings
	return opened, err
}

// Resume is like [Supervisor.Open] for a session that has ended and has stored changes. The new
// plan replaces the stored one only when the sandbox starts, so a failed resume loses nothing.
func (s *Supervisor) Resume(ctx context.Context, name string, plan sandbox.Plan, hold *duration.Duration) (api.SandboxRun, error) {
	if err := s.checkPlan(ctx, plan); err != nil {
		return api.SandboxRun{}, err
	}
	sess, err := s.findResumable(ctx, name)
	if err != nil {
		return api.SandboxRun{}, err
	}
	unlock := s.lockAfterTearDown(ctx, sess)
	defer unlock()
	if s.currentRun(sess.ID) != nil {
		return api.SandboxRun{}, session.Errorf(session.ErrConflict, "the sandbox of %q is still running", sess.Name)
	}
	meta, err := s.tearDownIfNeeded(ctx, sess.ID)
	if err != nil {
		return api.SandboxRun{}, err
	}
	sess, err = s.sessions.Resume(ctx, sess.ID, hold)
	if err != nil {
		return api.SandboxRun{}, err
	}

	// Tear-down needs to know the new engine even if this run never starts.
	meta.Plan.Engine, meta.Plan.EngineID = plan.Engine, plan.EngineID
	if err := s.removeResources(ctx, s.engine(plan.Engine), sess.ID, meta.retainedVolumes()); err != nil {
		s.logger.Warn("a part of an earlier sandbox is still there", zap.Error(err))
	}
	if len(meta.Retained) > 0 {
		meta.Generation++
	}
	return s.beginRun(ctx, sess, meta, plan)
}

// beginRun starts to supervise a session that has just been opened. If that fails, it ends the
// session. The caller must hold the session's lock.
func (s *Supervisor) beginRun(ctx context.Context, sess api.Session, meta metadata, plan sandbox.Plan) (_ api.SandboxRun, err error) {
	defer func() {
		if err != nil {
			err = errors.Join(fmt.Errorf("the sandbox cannot be started: %w", err), s.sessions.End(ctx, sess.ID, api.EndingFailed))
		}
	}()
	installation, err := s.store.ensureInstallation()
	if err != nil {
		return api.SandboxRun{}, err
	}
	meta.NeedsTearDown = true
	if err := s.store.writeMetadata(sess.ID, meta); err != nil {
		return api.SandboxRun{}, err
	}
	live, err := s.sessions.Live(ctx, sess.ID)
	if err != nil {
		return api.SandboxRun{}, err
	}
	r := s.newRun(meta.resources(installation, sess.ID), plan, live)

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopping {
		return api.SandboxRun{}, errors.New("serve is stopping")
	}
	s.runs[sess.ID] = r
	s.goroutines.Go(r.supervise)
	return api.SandboxRun{ID: r.id, Session: sess, Resources: r.resources}, nil
}

// Start connects a sandbox's relay to the filter, and begins to enforce the limits. The
// repositories must have been copied, because from now on the volumes count as the session's work.
func (s *Supervisor) Start(ctx context.Context, name, runID string) error {
	r, sess, err := s.findRun(ctx, name, runID)
	if err != nil {
		return err
	}
	if r == nil {
		return session.Errorf(session.ErrConflict, "the session ended because %s", sess.Ending.Cause())
	}
	return r.start(ctx)
}

// Heartbeat notes that a run's command is still there, and returns the run's status. A run whose
// heartbeats stop is ended as abandoned.
func (s *Supervisor) Heartbeat(ctx context.Context, name, runID string, beat api.Heartbeat) (api.SandboxStatus, error) {
	r, sess, err := s.findRun(ctx, name, runID)
	if err != nil {
		return api.SandboxStatus{}, err
	}
	if r != nil && sess.State == api.StateOpen {
		return r.heartbeat(beat), nil
	}
	// A session that has been resumed has no ending, and so does not say how this run ended.
	return api.SandboxStatus{Ending: cmp.Or(sess.Ending, api.EndingAbandoned), Pending: []string{}}, nil
}

// Finish ends a run, unless it has ended already. It returns the session once the changes are
// stored and the sandbox is removed.
func (s *Supervisor) Finish(ctx context.Context, name, runID string, ending api.Ending) (api.Session, error) {
	r, sess, err := s.findRun(ctx, name, runID)
	if err != nil {
		return sess, err
	}
	if r != nil {
		r.end(ending)
		<-r.done
	}
	unlock := s.lockSession(sess.ID)
	defer unlock()
	if s.currentRun(sess.ID) == nil {
		// If the run ended while its sandbox was being built, the caller may have created more
		// containers since the first tear-down.
		if err := s.tearDown(context.WithoutCancel(ctx), sess.ID); err != nil {
			return sess, err
		}
	}
	if r != nil && errors.Is(r.tearDownErr, errVolumeGone) {
		return sess, r.tearDownErr
	}
	return s.sessions.Find(ctx, sess.ID)
}

// AwaitRemoval waits until the run of a session that has ended is torn down, or ctx ends.
func (s *Supervisor) AwaitRemoval(ctx context.Context, id string) {
	if r := s.currentRun(id); r != nil {
		select {
		case <-r.done:
		case <-ctx.Done():
		}
	}
}

func (s *Supervisor) checkPlan(ctx context.Context, plan sandbox.Plan) error {
	if err := s.checkEngine(ctx, plan); err != nil {
		return session.Errorf(session.ErrConflict, "%v", err)
	}
	settings := plan.Settings
	if settings.Image == "" || settings.Idle <= 0 || settings.Turn <= 0 || settings.StoreEvery <= 0 {
		return session.Errorf(session.ErrInvalid, "a sandbox needs an image, and times above zero")
	}
	return nil
}

var errOtherEngine = errors.New("serve reaches another engine than the sandbox's: switch the context back, or restart serve with the same DOCKER_HOST or CONTAINER_HOST")

// checkEngine fails if serve reaches another engine than the one in the plan. The sandbox would
// seem to be gone there, and its changes would be taken for lost.
func (s *Supervisor) checkEngine(ctx context.Context, plan sandbox.Plan) error {
	if plan.EngineID == "" {
		return nil
	}
	id, err := s.engine(plan.Engine).ID(ctx)
	if err == nil && id != plan.EngineID {
		return errOtherEngine
	}
	return err
}

// findSession returns a session of a kind that has a sandbox, by its name or id.
func (s *Supervisor) findSession(ctx context.Context, name string) (api.Session, error) {
	sess, err := s.sessions.Find(ctx, name)
	if err == nil && !sess.Kind.HasSandbox() {
		err = session.Errorf(session.ErrConflict, "the session %q has no sandbox", sess.Name)
	}
	return sess, err
}

// findResumable is like findSession, but fails if the session has no changes to resume from.
func (s *Supervisor) findResumable(ctx context.Context, name string) (api.Session, error) {
	sess, err := s.findSession(ctx, name)
	switch {
	case err != nil:
		return sess, err
	case sess.Kind == api.KindReview:
		return sess, session.Errorf(session.ErrNotFound, "the session %q is a review, of which nothing is kept", sess.Name)
	case !sess.Kept:
		return sess, session.Errorf(session.ErrNotFound, "nothing is kept of the session %q: its sandbox has not started, or it was discarded", sess.Name)
	}
	return sess, nil
}

// findRun returns a session and its run with the given id. The run is nil once it has been torn down.
func (s *Supervisor) findRun(ctx context.Context, name, runID string) (*run, api.Session, error) {
	sess, err := s.findSession(ctx, name)
	if r := s.currentRun(sess.ID); err == nil && r != nil && r.id == runID {
		return r, sess, nil
	}
	return nil, sess, err
}

// currentRun returns the session's run that has not been torn down yet, or nil.
func (s *Supervisor) currentRun(id string) *run {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.runs[id]
}

// lockSession takes a session's lock. The lock is a channel and not a mutex, because the fake
// time of testing/synctest does not advance while a goroutine waits for a mutex.
func (s *Supervisor) lockSession(id string) (unlock func()) {
	s.mu.Lock()
	lock, ok := s.locks[id]
	if !ok {
		lock = make(chan struct{}, 1)
		s.locks[id] = lock
	}
	s.mu.Unlock()
	lock <- struct{}{}
	return func() { <-lock }
}

// lockAfterTearDown takes a session's lock. If the session has ended, it first waits for the
// tear-down that may be in progress.
func (s *Supervisor) lockAfterTearDown(ctx context.Context, sess api.Session) (unlock func()) {
	if sess.State == api.StateEnded {
		s.AwaitRemoval(ctx, sess.ID)
	}
	return s.lockSession(sess.ID)
}

func randomText(length int) string { return strings.ToLower(rand.Text()[:length]) }
