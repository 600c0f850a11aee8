// Package server puts the parts of serve together, and takes them apart again.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/api"
	apiserver "github.com/sandstile/sandstile/internal/api/server"
	"github.com/sandstile/sandstile/internal/changes/patch"
	"github.com/sandstile/sandstile/internal/sandbox/sidecar"
	"github.com/sandstile/sandstile/internal/sandbox/supervisor"
	"github.com/sandstile/sandstile/internal/server/config"
	"github.com/sandstile/sandstile/internal/server/netlist"
	"github.com/sandstile/sandstile/internal/server/notify"
	"github.com/sandstile/sandstile/internal/server/session"
	"github.com/sandstile/sandstile/internal/server/state"
	"github.com/sandstile/sandstile/internal/server/store"
	"github.com/sandstile/sandstile/internal/server/writeback"
	"github.com/sandstile/sandstile/metrics"
)

// Options describe a daemon.
type Options struct {
	Config config.Config
	// Reread returns what is now in the place that a configuration came from.
	Reread  func(config.Config) (config.Config, error)
	State   state.Folder
	Export  sidecar.Export // of a sidecar, or empty
	Logger  *zap.Logger
	Version string
	// SetTotalMemory, if set, is called with limits.total_memory at the start and after each reload.
	SetTotalMemory func(bytes int64)
}

// A Daemon is a running serve.
type Daemon struct {
	// The addresses that it listens on. One is empty if that listener is off.
	Proxy, Admin, Metrics, DNS, DirectHTTP, DirectHTTPS string

	options         Options
	sockets         sockets
	lease           *state.Lease
	store           *store.Store
	ca              tls.Certificate
	trust           environment.Trust // at the start
	configuredToken adminToken        // likewise
	tokens          *apiserver.Tokens
	publisher       *publisher
	feed            *apiserver.Feed
	notifier        *notify.Notifier
	sessions        *session.Registry
	records         *netlist.List
	recorder        *metrics.Recorder
	filter          *filter.Filter
	sandboxes       *supervisor.Supervisor
	proposals       patch.Waiting
	automatic       atomic.Pointer[patch.Automatic]

	proxyForSandbox string
	links           []sidecar.Link    // to a sidecar's sandbox
	exporter        *writeback.Writer // nil without an export
	exportIsStale   atomic.Bool

	changing sync.Mutex // held through the start, and through each reload until it is in force
	inputs   inputs

	closers   []func() error // run last to first
	serving   sync.WaitGroup
	mustStop  chan error
	stopping  atomic.Bool
	stateLost atomic.Bool
}

// Start starts a daemon. It touches the state folder only after it has read all
// that it needs and got its ports, so that a mistake changes nothing.
func Start(ctx context.Context, options Options) (*Daemon, error) {
	d := &Daemon{options: options, feed: apiserver.NewFeed(), notifier: notify.New(options.Logger), mustStop: make(chan error, 1)}
	if err := d.start(ctx); err != nil {
		return nil, errors.Join(err, d.Shutdown(ctx))
	}
	return d, nil
}

func (d *Daemon) start(ctx context.Context) error {
	d.changing.Lock()
	defer d.changing.Unlock()
	for _, step := range []func(context.Context) error{
		d.readInputs, d.checkSidecar, d.listen, d.listenAsSidecar, d.openState, d.warnOfCredentials, d.openExport, d.startNotifier,
		d.serveProxy, d.keepSandboxes, d.watchState, d.serveAdmin, d.announce,
	} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (d *Daemon) readInputs(ctx context.Context) (err error) {
	// First, or a second serve would report that its port is in use.
	if err := d.options.State.CheckFree(); err != nil {
		return err
	}
	if d.configuredToken, err = readTokenFile(d.options.Config); err != nil {
		return err
	}
	d.inputs, err = readInputs(ctx, d.options.Config, nil)
	return err
}

// PageLink returns a link that lets one browser tab in.
func (d *Daemon) PageLink() string {
	return d.tokens.NewPageCode().Link("http://" + reachable(d.Admin))
}

// MustStop delivers why serve cannot go on, such as a listener that has stopped by itself,
// or nil if the admin API was asked to stop.
func (d *Daemon) MustStop() <-chan error { return d.mustStop }

// Shutdown lets open requests finish until ctx ends, cuts the rest, and writes
// their records. The admin API answers until that is done. If the state has been lost, it
// cuts all requests at once.
func (d *Daemon) Shutdown(ctx context.Context) (err error) {
	d.stopping.Store(true)
	if d.stateLost.Load() {
		var cut context.CancelFunc
		ctx, cut = context.WithCancel(ctx)
		cut()
	}
	d.changing.Lock() // which waits for a reload; no other will start
	defer d.inputs.closeCredentialsNotIn(inputs{})
	d.changing.Unlock()
	var sandboxes sync.WaitGroup
	if d.sandboxes != nil {
		sandboxes.Go(d.sandboxes.Shutdown) // however long it takes to store their changes
	}
	if d.filter != nil && d.filter.Shutdown(ctx) != nil {
		d.options.Logger.Info("cut the connections that were still open")
	}
	sandboxes.Wait()
	if d.records != nil {
		if err = d.records.Close(); err != nil {
			err = fmt.Errorf("the last records were not written: %w", err)
		}
	}
	d.feed.Close()
	for _, closer := range slices.Backward(d.closers) {
		err = errors.Join(err, closer())
	}
	d.serving.Wait()
	if d.lease == nil {
		return err
	}
	if err == nil {
		err = d.lease.Withdraw()
	}
	return errors.Join(err, d.lease.Close())
}

// openState opens the folder and all that is kept in it.
func (d *Daemon) openState(ctx context.Context) (err error) {
	c := d.options.Config
	if d.lease, err = d.options.State.Lease(ctx); err != nil {
		return err
	}
	if d.lease.MadePrivate {
		d.options.Logger.Info("made the state folder private (mode 0700)", zap.String("state", string(d.options.State)))
	}

	if d.store, err = store.Open(ctx, d.lease.DatabasePath(), d.lease.Reserve); err != nil {
		return err
	}
	d.closers = append(d.closers, d.store.Close)
	if d.store.MigratedFrom > 0 {
		d.options.Logger.Warn("migrated the database, which an earlier release can no longer open; stored sessions keep their settings", zap.Int("from_format", d.store.MigratedFrom))
	}

	if err := d.openIdentity(); err != nil {
		return err
	}
	d.refillReserve(false)
	d.records, err = netlist.Open(ctx, d.store, netlist.Options{Limits: recordLimits(c), OnWritten: d.feed.RecordsWritten, Logger: d.options.Logger})
	if err != nil {
		return err
	}
	d.recorder = metrics.NewRecorder(d.records)
	d.expectTokens(d.inputs)
	// After the records, whose opening charges for those that a crash has cut.
	if d.sessions, err = session.Restore(ctx, d.store, d.sessionOptions(d.inputs, d.trust)); err != nil {
		return err
	}
	d.closers = append(d.closers, d.sessions.Close)
	return nil
}

// openIdentity reads the CA and the admin token, which the folder makes on first use.
func (d *Daemon) openIdentity() (err error) {
	if d.ca, err = d.lease.CA(); err != nil {
		return err
	}
	token, err := d.configuredToken.orFolders(d.lease)
	if err != nil {
		return err
	}
	d.tokens = apiserver.NewTokens(token.value)
	if d.trust, err = d.lease.Trust(d.ca.Leaf, d.inputs.upstreamRoots); err != nil {
		return err
	}
	return d.lease.WriteTrust(d.trust)
}

func recordLimits(c config.Config) netlist.Limits {
	return netlist.Limits{Retention: c.Retention, DailyRecords: c.Limits.Records, Disk: c.Limits.Disk}
}

// guard reserves the sandbox's network too, which need not be on one of this machine's links.
func (d *Daemon) guard(c config.Config) allowlist.Guard {
	return c.Guard.With("the sandbox's network", d.options.Config.SandboxNetwork...)
}

func (d *Daemon) sessionOptions(in inputs, trust environment.Trust) session.Options {
	c := in.config
	return session.Options{
		Credentials: in.allCredentials(),
		Guard:       d.guard(c),
		Allow:       c.Allow,
		Deny:        c.Deny,
		Hold:        c.Hold,
		MaxPending:  c.Limits.Pending,
		TokenBudget: c.TokenBudget,
		Default:     c.DefaultSession,
		Sidecar:     c.Sidecar,
		Proxy:       d.proxyForSandbox,
		Trust:       trust,
		Disk:        d.records,
		Observer:    observer{d.feed, d.notifier, d.options.Logger},
	}
}

func (d *Daemon) filterConfig(in inputs) filter.Config {
	c := in.config
	return filter.Config{
		Sessions:      d.sessions,
		Recorder:      d.recorder,
		CA:            d.ca,
		Credentials:   in.allCredentials(),
		Guard:         d.guard(c),
		DNSServers:    c.DNSServers,
		UpstreamProxy: c.UpstreamProxy,
		NoProxy:       c.NoProxy,
		RootCAs:       in.originRoots,
		SpoolFolder:   string(d.options.State),
		Limits:        filter.Limits{Connections: c.Limits.Connections, Memory: c.Limits.Memory, TotalMemory: c.Limits.TotalMemory, Idle: c.Limits.Idle},
		Logger:        d.options.Logger,
	}
}

func (d *Daemon) startNotifier(ctx context.Context) error {
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	d.closers = append(d.closers, func() error {
		stop()
		return nil
	})
	d.notifier.SetCommand(d.inputs.notifyCommand())
	d.serving.Go(func() {
		d.notifier.Run(ctx, func() []api.Pending {
			entries, _ := d.sessions.Pending(ctx, "") // which fails only for an unknown session
			return entries
		})
	})
	return nil
}

func (d *Daemon) serveProxy(context.Context) (err error) {
	if d.filter, err = filter.New(d.filterConfig(d.inputs)); err != nil {
		return err
	}
	d.reportTotalMemory()
	if d.options.Config.Sidecar {
		d.serveSidecar()
	} else {
		d.run(func() error { return d.filter.Serve(d.sockets.proxy) })
	}
	return nil
}

func (d *Daemon) keepSandboxes(context.Context) error {
	if err := d.options.State.Scratch().Sweep(); err != nil {
		d.options.Logger.Warn("a copy of a sandbox's changes, left by a process that was killed, cannot be removed", zap.Error(err))
	}
	d.sandboxes = supervisor.New(supervisor.Options{
		Folder:   d.lease.SandboxesPath(),
		Sessions: d.sessions,
		Filter:   d.filter,
		Settings: d.options.Config.Sandbox,
		Logger:   d.options.Logger,
	})
	d.automatic.Store(&d.options.Config.AutomaticPush)
	d.closers = append(d.closers, d.proposals.Close)
	return nil
}

func (d *Daemon) serveAdmin(context.Context) error {
	scrape := d.metricsHandler()
	if address, err := netip.ParseAddrPort(d.Admin); err == nil && !address.Addr().IsLoopback() && len(d.options.Config.SandboxNetwork) == 0 {
		d.options.Logger.Warn("the admin API has no TLS: keep its network private, and sandboxes off it", zap.String("admin", d.Admin))
	}
	d.serveHTTP(d.sockets.admin, apiserver.New(apiserver.Options{
		Tokens:    d.tokens,
		Hosts:     d.options.Config.AdminHosts,
		Sessions:  d.sessions,
		Sandboxes: d.sandboxes,
		Proposals: &d.proposals,
		Scratch:   d.options.State.Scratch(),
		Automatic: func() patch.Automatic { return *d.automatic.Load() },
		Records:   d.records,
		Store:     d.store,
		Filter:    d.filter,
		Feed:      d.feed,
		Reload:    d.Reload,
		Stop:      d.stopOnRequest,
		Export:    d.updateExport,
		Metrics:   scrape,
		CA:        d.trust.CA,
		Ready:     d.ready,
		Version:   d.options.Version,
	}))
	if d.sockets.metrics != nil {
		d.serveHTTP(d.sockets.metrics, apiserver.NewMetricsHandler(scrape))
	}
	return nil
}

// ready is asked without a token, so it leaves causes to the log.
func (d *Daemon) ready() error {
	switch {
	case d.stopping.Load():
		return errors.New("serve is stopping")
	case d.records.Err() != nil:
		return errors.New("records cannot be written")
	case d.exportIsStale.Load():
		return errors.New("the export cannot be written")
	}
	return nil
}

func (d *Daemon) run(serve func() error) {
	d.serving.Go(func() {
		if err := serve(); err != nil && !errors.Is(err, http.ErrServerClosed) {
			d.askToStop(err)
		}
	})
}

func (d *Daemon) stopOnRequest() {
	d.options.Logger.Info("the admin API was asked to stop serve")
	d.askToStop(nil)
}

func (d *Daemon) askToStop(cause error) {
	select {
	case d.mustStop <- cause:
	default:
	}
}
