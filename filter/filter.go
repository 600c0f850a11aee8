package filter

import (
	"cmp"
	"context"
	"errors"
	"net"
	"sync"

	"github.com/elazarl/goproxy"
	"go.uber.org/zap"

	"github.com/sandstile/sandstile/filter/internal/certs"
	"github.com/sandstile/sandstile/filter/internal/httpserver"
	"github.com/sandstile/sandstile/filter/internal/lifecycle"
	"github.com/sandstile/sandstile/filter/internal/limits"
	"github.com/sandstile/sandstile/filter/internal/spool"
	"github.com/sandstile/sandstile/filter/internal/upstream"
)

// A Filter is the proxy. Make one with [New].
type Filter struct {
	shared    *shared
	proxy     *goproxy.ProxyHttpServer
	reloading sync.Mutex
	_         [0]func() // Being comparable would become a part of the API.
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

	log := cmp.Or(config.Logger, zap.NewNop())
	tasks := lifecycle.NewGroup(log)
	sh := &shared{
		sessions:  config.Sessions,
		recorder:  config.Recorder,
		log:       log,
		tasks:     tasks,
		pool:      limits.NewPool(settings.limits, tasks, log),
		server:    httpserver.New(tasks, settings.idleTimeout, log),
		issuer:    issuer,
		spools:    spool.NewStore(config.SpoolFolder),
		bodyCheck: make(chan struct{}, 1),
	}
	sh.network.SetDialer(settings.dialer)
	sh.generations.start(settings)
	return &Filter{shared: sh, proxy: newProxy(log)}, nil
}

// Serve accepts sandboxes' connections until [Filter.Shutdown], and then returns nil. It closes
// the listener. Several calls may run at once.
func (f *Filter) Serve(l net.Listener) error {
	return listener{Listener: l, shared: f.shared, proxy: f.proxy, protocol: Proxy}.serve()
}

// ServeSession is like [Filter.Serve], for a listener that only one sandbox can reach. It asks for
// no password. Each request belongs to the session that the function returns at that moment, and is
// refused if there is none.
//
// The listener's connections need not be TCP. They pass on a half-close if they have a CloseWrite
// method, and a cut if they have SetLinger. If their unread bytes wait in this process, they should
// have a method OnBufferGrowth(report func(bytes int64)). What it reports counts against
// [Limits.TotalMemory].
func (f *Filter) ServeSession(l net.Listener, protocol Protocol, session func() (Session, bool)) error {
	if session == nil || protocol < Proxy || protocol > DirectHTTPS {
		return errors.Join(errors.New("filter: ServeSession needs a protocol and a session"), l.Close())
	}
	return listener{Listener: l, shared: f.shared, proxy: f.proxy, protocol: protocol, session: session}.serve()
}

// Reconfigure applies config to new requests. It ignores Sessions, Recorder, CA, SpoolFolder and
// Logger, and a connection that waits between two requests keeps the first Limits.Idle.
//
// If changeSessions is not nil, requests wait while it runs, so it must not wait for a disk or a
// network. Each request is decided with both changes or with neither. If either fails, the old
// Config stays in force.
//
// Reconfigure cuts the open connections whose address is now reserved, those whose host's backend is
// added, changed or removed, and those that a change of credentials no longer allows.
func (f *Filter) Reconfigure(config Config, changeSessions func() error) error {
	settings, err := newSettings(config)
	if err != nil {
		return err
	}
	f.reloading.Lock()
	defer f.reloading.Unlock()
	sh := f.shared
	old := sh.generations.latest.Load()
	old.end()
	defer close(old.replaced)

	if changeSessions != nil {
		if err := changeSessions(); err != nil {
			settings.dialer.Close()
			sh.generations.start(old.settings)
			return err
		}
	}
	sh.network.SetDialer(settings.dialer)
	sh.generations.start(settings)
	sh.tasks.Go(func() {
		lifecycle.Sleep(sh.tasks.Accepting(), upstream.LookupTimeout) // A request may still be using it.
		old.dialer.Close()
	})
	return nil
}

// TotalMemory returns the [Limits.TotalMemory] that is in force.
func (f *Filter) TotalMemory() int64 { return f.shared.generations.latest.Load().limits.TotalMemory }

// Shutdown stops accepting, closes idle connections, refuses held requests and lets the others
// finish. When ctx ends it cuts what is left, and returns the error of ctx. Either way, every record
// is complete when it returns.
func (f *Filter) Shutdown(ctx context.Context) error {
	tasks := f.shared.tasks
	tasks.Drain()
	err := f.shared.server.Shutdown(ctx)
	if err == nil {
		err = tasks.Wait(ctx)
	}
	tasks.Abort()
	_ = tasks.Wait(context.WithoutCancel(ctx)) // Every task ends with the abort.
	f.shared.generations.latest.Load().dialer.Close()
	return err
}
