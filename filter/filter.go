package filter

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/elazarl/goproxy"
	"go.uber.org/zap"

	"github.com/sandstile/sandstile/filter/internal/certs"
	"github.com/sandstile/sandstile/filter/internal/panics"
	"github.com/sandstile/sandstile/filter/internal/spool"
)

var errStopping = errors.New("the proxy is stopping")

// A Filter is the proxy. Make one with [New].
type Filter struct {
	config   Config // for what is not in settings
	log      *zap.Logger
	era      atomic.Pointer[era]
	changing sync.Mutex // held through Reconfigure
	origins  originSet
	spools   *spool.Store
	capacity *capacity
	// bodyChecks has one place, for the body that is being checked for a read.
	bodyChecks chan struct{}

	servers    servers
	dispatcher *goproxy.ProxyHttpServer
	intercepts *tls.Config

	sessions sync.Map // *allowlist.Session to *sessionState
	tasks    tasks    // connections, requests and goroutines

	holding     context.Context // ends when Shutdown starts
	stopHolding context.CancelCauseFunc
	running     context.Context // ends when Shutdown's patience does
	cutAll      context.CancelCauseFunc
}

// New returns a filter, which must be ended with [Filter.Shutdown].
func New(config Config) (*Filter, error) {
	if config.Sessions == nil || config.Recorder == nil {
		return nil, errors.New("filter: Config needs Sessions and a Recorder")
	}
	issuer, err := certs.NewIssuer(config.CA)
	if err != nil {
		return nil, err
	}
	settings, err := newSettings(config)
	if err != nil {
		return nil, err
	}
	config.Limits = settings.limits

	f := &Filter{
		config:     config,
		log:        cmp.Or(config.Logger, zap.NewNop()),
		spools:     spool.NewStore(config.SpoolFolder),
		capacity:   newCapacity(descriptorLimit(), config.Limits.TotalMemory),
		bodyChecks: make(chan struct{}, 1),
		intercepts: newInterceptConfig(issuer),
	}
	f.era.Store(newEra(settings))
	f.holding, f.stopHolding = context.WithCancelCause(context.Background())
	f.running, f.cutAll = context.WithCancelCause(context.Background())
	f.dispatcher = f.newDispatcher()
	f.startServers()
	return f, nil
}

// Shutdown stops accepting, closes idle connections, refuses held requests and
// lets the others finish. When ctx ends it cuts what is left, and returns ctx's
// error. Either way, every record is complete when it returns.
func (f *Filter) Shutdown(ctx context.Context) error {
	f.stopHolding(errStopping)
	err := f.servers.shutDown(ctx)
	if err == nil {
		err = f.tasks.wait(ctx)
	}
	f.cutAll(errStopping)
	_ = f.tasks.wait(context.WithoutCancel(ctx)) // all of them end with f.running
	f.era.Load().dialer.close()
	return err
}

// enter starts a task on a goroutine of the server or of the caller, unless Shutdown may
// already have stopped waiting for those.
func (f *Filter) enter() bool {
	f.tasks.add()
	if f.running.Err() != nil {
		f.tasks.done()
		return false
	}
	return true
}

// spawn runs a task in a new goroutine.
func (f *Filter) spawn(work func()) { go f.task(work)() }

// task returns work as a function that must be called once, and that Shutdown waits for.
// A panic ends that call alone, as it would a handler.
func (f *Filter) task(work func()) func() {
	f.tasks.add()
	return func() {
		defer f.tasks.done()
		if p, ok := errors.AsType[*panics.Error](panics.Call(func() error { work(); return nil })); ok {
			f.logPanic(p.Cause, p.Stack)
		}
	}
}

func (f *Filter) logPanic(cause string, stack []byte) {
	f.log.Error("panic while carrying a connection", zap.String("cause", cause), zap.ByteString("stack", stack))
}

// tasks is a wait group that may be added to while it is waited for.
type tasks struct {
	mu      sync.Mutex
	count   int
	drained chan struct{} // non-nil while someone waits
}

func (t *tasks) add() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.count++
}

func (t *tasks) done() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.count--; t.count == 0 && t.drained != nil {
		close(t.drained)
		t.drained = nil
	}
}

func (t *tasks) wait(ctx context.Context) error {
	t.mu.Lock()
	if t.count > 0 && t.drained == nil {
		t.drained = make(chan struct{})
	}
	drained := t.drained
	t.mu.Unlock()
	if drained == nil {
		return nil
	}
	select {
	case <-drained:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
