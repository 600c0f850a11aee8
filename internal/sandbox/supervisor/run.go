package supervisor

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/sandbox/disk"
	"github.com/sandstile/sandstile/internal/sandbox/relay"
	"github.com/sandstile/sandstile/internal/server/session"
)

const (
	relayStartTimeout = time.Minute
	cpuCheckTimeout   = 30 * time.Second
	// busyCPUPercent is the CPU use from which a sandbox counts as active. An agent that waits
	// at its prompt uses less.
	busyCPUPercent = 5
)

// A run is the life of one sandbox, from the opening of its session until its tear-down. A resume
// begins another run of the same session.
type run struct {
	id         string
	supervisor *Supervisor
	engine     Engine
	logger     *zap.Logger
	resources  sandbox.Resources
	plan       sandbox.Plan
	session    filter.Session

	// ctx ends when the run does. Its cause is an endedError, unless the session ended first.
	ctx    context.Context
	cancel context.CancelCauseFunc
	// done is closed after the tear-down, when tearDownErr is set.
	done        chan struct{}
	tearDownErr error

	link    atomic.Pointer[relay.Link] // nil until the run has started
	workers sync.WaitGroup             // added to only by start, under the session's lock

	mu          sync.Mutex
	clock       activityClock
	diskWarning disk.Warning
}

// An endedError is the cause with which a run's context is cancelled.
type endedError api.Ending

func (e endedError) Error() string { return "the session ended because " + api.Ending(e).Cause() }

func (s *Supervisor) newRun(resources sandbox.Resources, plan sandbox.Plan, sess filter.Session) *run {
	plan.Settings.Disk = cmp.Or(plan.Settings.Disk, s.Settings().Disk)
	ctx, cancel := context.WithCancelCause(sess.Rules.Context())
	return &run{
		id:         randomText(12),
		supervisor: s,
		engine:     s.engine(plan.Engine),
		logger:     s.logger.With(zap.String("session", sess.Name)),
		resources:  resources,
		plan:       plan,
		session:    sess,
		ctx:        ctx,
		cancel:     cancel,
		done:       make(chan struct{}),
		clock:      activityClock{idleLimit: time.Duration(plan.Settings.Idle), turnLimit: time.Duration(plan.Settings.Turn)},
	}
}

// end asks for the run to end, and does not wait for that. The first ending is the one that counts.
func (r *run) end(ending api.Ending) { r.cancel(endedError(ending)) }

// supervise is the run's own goroutine. It waits for the run to end, ends the session, waits for
// the workers, and tears the sandbox down.
func (r *run) supervise() {
	defer close(r.done)
	s, id := r.supervisor, r.resources.Session
	r.enforceTimeLimits()

	ctx := context.Background()
	if ending, ok := errors.AsType[endedError](context.Cause(r.ctx)); ok {
		err := s.sessions.End(ctx, id, api.Ending(ending))
		if err != nil && !errors.Is(err, session.ErrNotFound) {
			r.logger.Error("a sandbox is removed, but its session stays open", zap.Error(err))
		}
	}

	// A call of start may be in progress. Once that has released the lock, no worker can be
	// added. The lock must be free during the wait, because a worker may need it.
	unlock := s.lockSession(id)
	unlock()
	r.workers.Wait()

	unlock = s.lockSession(id)
	defer unlock()
	r.tearDownErr = s.tearDown(ctx, id)
	if r.tearDownErr != nil {
		r.logger.Error("a sandbox is not removed yet", zap.Error(r.tearDownErr))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.runs, id)
}

// enforceTimeLimits advances the clock and ends the run at a limit. It returns when the run has
// ended, for whatever reason.
func (r *run) enforceTimeLimits() {
	ticks := time.Tick(tickInterval)
	lastTick := time.Now()
	for {
		select {
		case <-r.ctx.Done():
			return
		case <-ticks:
		}
		now := time.Now()
		link := r.link.Load()
		started := link != nil
		r.mu.Lock()
		if started && link.HadTraffic() {
			r.clock.noteActivity()
		}
		ending := r.clock.advance(now.Sub(lastTick), started)
		r.mu.Unlock()
		lastTick = now
		if ending != "" {
			r.end(ending)
		}
	}
}

func (r *run) heartbeat(beat api.Heartbeat) api.SandboxStatus {
	r.mu.Lock()
	r.clock.noteHeartbeat(beat)
	status := r.clock.status()
	status.Disk = r.diskWarning
	r.mu.Unlock()

	status.Pending = []string{}
	for _, entry := range r.session.Rules.Pending() {
		status.Pending = append(status.Pending, entry.Rule.String())
	}
	return status
}

// start connects the relay to the filter and starts the run's workers.
func (r *run) start(ctx context.Context) error {
	s, id := r.supervisor, r.resources.Session
	unlock := s.lockSession(id)
	defer unlock()
	if r.ctx.Err() != nil || r.link.Load() != nil {
		return session.Errorf(session.ErrConflict, "the sandbox has ended, or was started before")
	}
	// No agent may work in volumes that serve could not store later.
	missing, err := r.engine.MissingVolumes(ctx, r.resources)
	if err != nil || len(missing) > 0 {
		return session.Errorf(session.ErrConflict, "serve cannot find the sandbox's volumes: %v", cmp.Or(err, errors.New("they lack its label")))
	}
	link, err := r.connectRelay()
	if err != nil {
		return session.Errorf(session.ErrConflict, "serve cannot start the sandbox's relay: %v", err)
	}
	if !r.plan.Review {
		if err := r.markResumable(ctx); err != nil {
			return err
		}
		r.workers.Go(r.storePeriodically)
	}
	for protocol, listener := range link.Listeners() {
		// ServeSession returns when the link ends.
		r.workers.Go(func() { _ = s.filter.ServeSession(listener, protocol, s.sessions.Finder(id)) })
	}
	r.link.Store(link)
	r.workers.Go(r.watchCPU)
	r.workers.Go(r.enforceDiskLimit)
	return nil
}

// connectRelay starts the relay. If the link to it ends, so does the run, and the other way round.
func (r *run) connectRelay() (*relay.Link, error) {
	stdio, wait, err := r.engine.AttachRelay(r.ctx, r.resources)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(r.ctx, relayStartTimeout)
	defer cancel()
	link, err := relay.Open(ctx, stdio)
	if err != nil {
		return nil, cmp.Or(wait(), err)
	}
	r.workers.Go(func() {
		select {
		case <-link.Done():
			r.end(api.EndingFailed)
		case <-r.ctx.Done():
		}
		link.Close()
		_ = wait()
	})
	return link, nil
}

// markResumable records that the volumes hold work from now on, and stores the run's plan.
func (r *run) markResumable(ctx context.Context) error {
	s, id := r.supervisor, r.resources.Session
	err := s.store.updateMetadata(id, func(m *metadata) {
		m.Plan = r.plan
		m.NeedsStoring = true
	})
	if err != nil {
		return err
	}
	return s.sessions.SetKept(ctx, id, true)
}

func (r *run) storePeriodically() {
	for sleep(r.ctx, time.Duration(r.plan.Settings.StoreEvery)) {
		unlock := r.supervisor.lockSession(r.resources.Session)
		err := r.supervisor.storeWork(r.ctx, r.resources, r.plan)
		unlock()
		if err != nil && r.ctx.Err() == nil {
			r.logger.Warn("a sandbox's changes were not stored this time", zap.Error(err))
		}
	}
}

// watchCPU counts a busy processor as activity. It asks the engine only while there is no other
// activity, because the answer takes seconds.
func (r *run) watchCPU() {
	for sleep(r.ctx, tickInterval) {
		r.mu.Lock()
		due := r.clock.beginCPUCheck()
		r.mu.Unlock()
		if !due {
			continue
		}
		ctx, cancel := context.WithTimeout(r.ctx, cpuCheckTimeout)
		percent, _ := r.engine.CPUPercent(ctx, r.resources) // A sandbox that cannot be checked counts as idle.
		cancel()
		r.mu.Lock()
		r.clock.endCPUCheck(percent >= busyCPUPercent)
		r.mu.Unlock()
	}
}

// sleep waits for d. It returns false, and may return early, if ctx has ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
