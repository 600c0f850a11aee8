// Package server runs `sandstile serve`. It connects the filter, the admin API, the sessions and the
// store, reloads the configuration, and shuts everything down in order.
//
// Start with [Start], which lists the steps of the start-up. This package's tests cover the admin API,
// sessions and restarts together.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/agent/environment"
	apiserver "github.com/sandstile/sandstile/internal/api/server"
	"github.com/sandstile/sandstile/internal/changes/patch"
	"github.com/sandstile/sandstile/internal/sandbox/sidecar"
	"github.com/sandstile/sandstile/internal/sandbox/supervisor"
	"github.com/sandstile/sandstile/internal/server/config"
	"github.com/sandstile/sandstile/internal/server/networklist"
	"github.com/sandstile/sandstile/internal/server/notify"
	"github.com/sandstile/sandstile/internal/server/session"
	"github.com/sandstile/sandstile/internal/server/state"
	"github.com/sandstile/sandstile/internal/server/store"
	"github.com/sandstile/sandstile/internal/server/writeback"
	"github.com/sandstile/sandstile/metrics"
)

// Options configure a server.
type Options struct {
	// Config is the configuration at the start. The listeners keep it across reloads.
	Config config.Config
	// Reread reads a configuration again from its file, and applies the command's flags to it.
	Reread func(config.Config) (config.Config, error)
	State  state.Folder
	// Export is the folder that a sidecar writes for its sandbox. It is empty if there is none.
	Export  sidecar.Export
	Logger  *zap.Logger
	Version string
	// SetTotalMemory, if set, is called with limits.total_memory at the start and after each reload.
	SetTotalMemory func(bytes int64)
}

// A Server is a running `sandstile serve`.
type Server struct {
	// These are the addresses of the listeners. An address is empty if its listener is off.
	Proxy, Admin, Metrics, DNS, DirectHTTP, DirectHTTPS string

	options Options
	logger  *zap.Logger

	listeners    listeners
	sandboxProxy string         // the proxy's address as a sandbox is told it
	sandboxLinks []sidecar.Link // a sidecar's network links to its sandbox

	lock         *state.Lock
	store        store.Database
	ca           tls.Certificate
	initialTrust environment.Trust
	stateFiles   *stateFiles

	sessions  *session.Registry
	records   *networklist.List
	recorder  *metrics.Recorder
	filter    *filter.Filter
	notifier  *notify.Notifier
	sandboxes *supervisor.Supervisor

	tokens        *apiserver.Tokens
	feed          *apiserver.Feed
	proposals     patch.ProposalStore
	automaticPush atomic.Pointer[patch.Automatic]

	exportWriter  *writeback.Writer // nil without an export
	exportIsStale atomic.Bool

	// configMu guards loaded. It is held during the start, and during a reload until that is in force.
	configMu sync.Mutex
	loaded   loadedConfig

	closers       []func() error // run by Shutdown, last to first
	workers       sync.WaitGroup // the goroutines that end once the closers have run
	stopRequested chan error
	stopping      atomic.Bool
	stateLost     atomic.Bool
}

// Start starts a server. It touches the state folder only after it has read its configuration and
// bound its ports, so that a mistake in those changes nothing.
func Start(ctx context.Context, options Options) (*Server, error) {
	s := &Server{
		options:       options,
		logger:        options.Logger,
		feed:          apiserver.NewFeed(),
		notifier:      notify.New(options.Logger),
		stopRequested: make(chan error, 1),
	}
	if err := s.start(ctx); err != nil {
		return nil, errors.Join(err, s.Shutdown(ctx))
	}
	return s, nil
}

func (s *Server) start(ctx context.Context) error {
	s.configMu.Lock()
	defer s.configMu.Unlock()
	steps := []func(context.Context) error{
		s.checkStateIsFree,
		s.loadInitialConfig,
		s.checkSidecar,
		s.listen,
		s.listenAsSidecar,
		s.openStore,
		s.loadCAAndToken,
		s.openRecords,
		s.restoreSessions,
		s.openExport,
		s.startNotifier,
		s.serveProxy,
		s.startSupervisor,
		s.startStateWatcher,
		s.serveAdmin,
		s.publishStateFiles,
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// PageLink returns a one-time link that signs a browser tab in to the web page.
func (s *Server) PageLink() string {
	return s.tokens.NewPageCode().Link(s.adminURL())
}

// StopRequested returns a channel that receives when the caller must shut the server down. The value is the
// failure, such as a listener that has stopped, or nil if the admin API was asked to stop the server.
func (s *Server) StopRequested() <-chan error { return s.stopRequested }

// requestStop sends cause to the caller of Start, unless an earlier cause is still unread.
func (s *Server) requestStop(cause error) {
	select {
	case s.stopRequested <- cause:
	default:
	}
}

// goServe runs a serving loop on its own goroutine, and requests a stop if the loop fails.
func (s *Server) goServe(serve func() error) {
	s.workers.Go(func() {
		if err := serve(); err != nil && !errors.Is(err, http.ErrServerClosed) {
			s.requestStop(err)
		}
	})
}

// onShutdown registers a closer. Shutdown runs the closers in reverse order, and reports their errors.
func (s *Server) onShutdown(closer func() error) { s.closers = append(s.closers, closer) }

// onShutdownFunc is onShutdown for a closer that has no error to report.
func (s *Server) onShutdownFunc(closer func()) {
	s.onShutdown(func() error {
		closer()
		return nil
	})
}

// Shutdown lets open requests finish until ctx ends, cuts the rest, and writes their records. The admin
// API keeps answering until that is done. If the state folder has been lost, Shutdown cuts all requests
// at once. It also cleans up after a start that failed part way.
func (s *Server) Shutdown(ctx context.Context) (err error) {
	s.stopping.Store(true)
	if s.stateLost.Load() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		cancel()
	}
	s.configMu.Lock() // This waits for a reload in progress. No new one can start.
	loaded := s.loaded
	s.configMu.Unlock()
	defer loaded.closeCredentialsExcept(nil)

	// Storing the sandboxes' changes has no time limit, and runs while the requests finish.
	var sandboxes sync.WaitGroup
	if s.sandboxes != nil {
		sandboxes.Go(s.sandboxes.Shutdown)
	}
	if s.filter != nil && s.filter.Shutdown(ctx) != nil {
		s.logger.Info("cut the connections that were still open")
	}
	sandboxes.Wait()

	if s.records != nil {
		if closeErr := s.records.Close(); closeErr != nil {
			err = fmt.Errorf("the last records were not written: %w", closeErr)
		}
	}
	s.feed.Close()
	for _, closer := range slices.Backward(s.closers) {
		err = errors.Join(err, closer())
	}
	s.workers.Wait()

	if s.lock == nil {
		return err
	}
	if err == nil { // After a failure the file stays, which marks the shutdown as unclean.
		err = s.lock.RemoveServerInfo()
	}
	return errors.Join(err, s.lock.Close())
}
