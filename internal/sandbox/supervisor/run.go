package supervisor

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/sandbox/disk"
	"github.com/sandstile/sandstile/internal/sandbox/engine"
	"github.com/sandstile/sandstile/internal/sandbox/relay"
	"github.com/sandstile/sandstile/internal/server/session"
)

const (
	relayPatience = time.Minute
	// busyPercent is the share of a processor from which a sandbox counts as working. An
	// agent that waits at its prompt takes less.
	busyPercent   = 5
	statsPatience = 30 * time.Second
)

// A stay is a sandbox, from the opening of its session until it has been removed.
type stay struct {
	id     string
	keeper *Supervisor
	parts  sandbox.Resources
	plan   sandbox.Plan
	live   filter.Session

	ctx     context.Context // ends with an ended as its cause, or with the session
	cancel  context.CancelCauseFunc
	done    chan struct{}
	failure error // of storing or removing; set before done

	link    atomic.Pointer[relay.Link] // nil until it has started
	working sync.WaitGroup             // added to under the session's lock, or by what it counts

	mu          sync.Mutex
	clock       clock
	diskWarning disk.Warning
}

type ended api.Ending

func (e ended) Error() string { return "the session ended because " + api.Ending(e).Cause() }

func newStay(k *Supervisor, parts sandbox.Resources, plan sandbox.Plan, live filter.Session) *stay {
	plan.Settings.Disk = cmp.Or(plan.Settings.Disk, k.Configured().Disk)
	s := &stay{id: randomText(12), keeper: k, parts: parts, plan: plan, live: live, done: make(chan struct{})}
	s.clock = clock{idle: time.Duration(plan.Settings.Idle), turn: time.Duration(plan.Settings.Turn)}
	s.ctx, s.cancel = context.WithCancelCause(live.Rules.Context())
	return s
}

func (s *stay) end(ending api.Ending) { s.cancel(ended(ending)) }

// attend is the stay's whole life.
func (s *stay) attend() {
	defer close(s.done)
	k, id := s.keeper, s.parts.Session
	s.watchTime()

	ctx := context.Background()
	if ending, ok := errors.AsType[ended](context.Cause(s.ctx)); ok {
		if err := k.Sessions.End(ctx, id, api.Ending(ending)); err != nil && !errors.Is(err, session.ErrNotFound) {
			k.Logger.Error("a sandbox is removed, but its session stays open", zap.String("session", s.live.Name), zap.Error(err))
		}
	}
	k.lock(id)() // after which start adds no work
	s.working.Wait()

	defer k.lock(id)()
	if s.failure = k.tidy(ctx, id); s.failure != nil {
		k.Logger.Error("a sandbox is not removed yet", zap.String("session", s.live.Name), zap.Error(s.failure))
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.stays, id)
}

func (s *stay) watchTime() {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for last := time.Now(); ; {
		select {
		case <-s.ctx.Done():
			return
		case <-ticker.C:
		}
		l, now := s.link.Load(), time.Now()
		s.mu.Lock()
		if l != nil && l.Moved() {
			s.clock.stir()
		}
		ending := s.clock.advance(now.Sub(last), l != nil)
		s.mu.Unlock()
		if last = now; ending != "" {
			s.end(ending)
		}
	}
}

func (s *stay) pulse(p api.Heartbeat) api.SandboxStatus {
	s.mu.Lock()
	s.clock.pulse(p)
	news := s.clock.news()
	news.Disk = s.diskWarning
	s.mu.Unlock()
	news.Pending = []string{}
	for _, entry := range s.live.Rules.Pending() {
		news.Pending = append(news.Pending, entry.Rule.String())
	}
	return news
}

func (s *stay) start(ctx context.Context) error {
	k, id := s.keeper, s.parts.Session
	defer k.lock(id)()
	if s.ctx.Err() != nil || s.link.Load() != nil {
		return session.Errorf(session.ErrConflict, "the sandbox has ended, or was started before")
	}
	if missing, err := s.parts.MissingVolumes(ctx, s.plan.Engine); err != nil || len(missing) > 0 { // or they could not be stored
		return session.Errorf(session.ErrConflict, "serve cannot find the sandbox's volumes: %v", cmp.Or(err, errors.New("they lack its label")))
	}
	l, err := s.attach()
	if err != nil {
		return session.Errorf(session.ErrConflict, "serve cannot start the sandbox's relay: %v", err)
	}
	if !s.plan.Review {
		if err := s.startKeeping(ctx); err != nil {
			return err
		}
	}
	for protocol, listener := range l.Listeners() {
		s.working.Go(func() { _ = k.Filter.ServeSession(listener, protocol, k.Sessions.Finder(id)) }) // which ends with the link
	}
	s.link.Store(l)
	s.working.Go(s.watchProcessor)
	s.working.Go(s.watchDisk)
	return nil
}

func (s *stay) startKeeping(ctx context.Context) error {
	k, id := s.keeper, s.parts.Session
	if err := k.shelf.update(id, func(l *ledger) { l.Plan, l.Planted = s.plan, true }); err != nil {
		return err
	}
	if err := k.Sessions.SetKept(ctx, id, true); err != nil {
		return err
	}
	s.working.Go(s.storeRegularly)
	return nil
}

// attach starts the relay. The link and the stay end together.
func (s *stay) attach() (*relay.Link, error) {
	var complaint engine.Complaint
	cmd := s.plan.Engine.Command(s.ctx, "start", "--attach", "--interactive", s.parts.Name(sandbox.RoleRelay))
	cmd.Stderr = &complaint
	in, errIn := cmd.StdinPipe()
	out, errOut := cmd.StdoutPipe()
	if err := errors.Join(errIn, errOut); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(s.ctx, relayPatience)
	defer cancel()
	l, err := relay.Open(ctx, pipes{out, in})
	if err != nil {
		defer time.AfterFunc(time.Second, func() { _ = cmd.Cancel() }).Stop() // it has that long to say why
		_ = cmd.Wait()
		return nil, complaint.Or(err)
	}
	s.working.Go(func() {
		select {
		case <-l.Done():
			s.end(api.EndingFailed)
		case <-s.ctx.Done():
		}
		l.Close()
		_ = cmd.Wait()
	})
	return l, nil
}

type pipes struct {
	io.ReadCloser
	in io.WriteCloser
}

func (p pipes) Write(b []byte) (int, error) { return p.in.Write(b) }
func (p pipes) Close() error                { return errors.Join(p.in.Close(), p.ReadCloser.Close()) }

func (s *stay) storeRegularly() {
	for sleep(s.ctx, time.Duration(s.plan.Settings.StoreEvery)) {
		unlock := s.keeper.lock(s.parts.Session)
		err := s.keeper.store(s.ctx, s.parts, s.plan)
		if unlock(); err != nil && s.ctx.Err() == nil {
			s.keeper.Logger.Warn("a sandbox's changes were not stored this time", zap.String("session", s.live.Name), zap.Error(err))
		}
	}
}

// watchProcessor asks the engine only while nothing else happens, since that takes seconds.
func (s *stay) watchProcessor() {
	for sleep(s.ctx, tick) {
		s.mu.Lock()
		due := s.clock.startLook()
		s.mu.Unlock()
		if !due {
			continue
		}
		percent, _ := s.processorUse() // a sandbox that cannot be asked does no work
		s.mu.Lock()
		s.clock.endLook(percent >= busyPercent)
		s.mu.Unlock()
	}
}

func (s *stay) processorUse() (percent float64, err error) {
	ctx, cancel := context.WithTimeout(s.ctx, statsPatience)
	defer cancel()
	return s.plan.Engine.ProcessorUse(ctx, s.parts.Name(sandbox.RoleSandbox))
}

// sleep reports whether ctx has lasted for all of the while.
func sleep(ctx context.Context, while time.Duration) bool {
	select {
	case <-time.After(while):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
