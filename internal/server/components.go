package server

import (
	"context"

	"go.uber.org/zap"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/api"
	apiserver "github.com/sandstile/sandstile/internal/api/server"
	"github.com/sandstile/sandstile/internal/sandbox/supervisor"
	"github.com/sandstile/sandstile/internal/server/config"
	"github.com/sandstile/sandstile/internal/server/networklist"
	"github.com/sandstile/sandstile/internal/server/session"
	"github.com/sandstile/sandstile/internal/server/store/sqlite"
	"github.com/sandstile/sandstile/metrics"
)

// checkStateIsFree comes before listening. Otherwise a second server on the same state folder would
// report only that its port is in use.
func (s *Server) checkStateIsFree(context.Context) error {
	return s.options.State.CheckUnlocked()
}

func (s *Server) loadInitialConfig(ctx context.Context) (err error) {
	s.loaded, err = loadConfig(ctx, s.options.Config, nil)
	return err
}

// openStore locks the state folder and opens the database. It is the one place that chooses the store's
// implementation.
func (s *Server) openStore(ctx context.Context) (err error) {
	s.lock, err = s.options.State.Lock(ctx)
	if err != nil {
		return err
	}
	if s.lock.MadePrivate {
		s.logger.Info("made the state folder private (mode 0700)", zap.String("state", string(s.options.State)))
	}

	db, err := sqlite.Open(ctx, s.lock.DatabasePath(), s.lock.Reserve)
	if err != nil {
		return err
	}
	s.store = db
	s.onShutdown(db.Close)
	if db.MigratedFrom > 0 {
		s.logger.Warn("migrated the database, which an earlier release can no longer open; stored sessions keep their settings", zap.Int("from_format", db.MigratedFrom))
	}
	return nil
}

// loadCAAndToken reads the CA and the admin token, which the state folder creates on first use, and
// writes the trust files.
func (s *Server) loadCAAndToken(context.Context) (err error) {
	s.ca, err = s.lock.CA()
	if err != nil {
		return err
	}
	token, err := effectiveToken(s.loaded.adminToken, s.lock)
	if err != nil {
		return err
	}
	s.tokens = apiserver.NewTokens(token.value)
	s.initialTrust, err = s.lock.Trust(s.ca.Leaf, s.loaded.upstreamRoots)
	if err != nil {
		return err
	}
	return s.lock.WriteTrust(s.initialTrust)
}

func (s *Server) openRecords(ctx context.Context) (err error) {
	s.refillReserve(false)
	s.records, err = networklist.Open(ctx, s.store, networklist.Options{
		Limits:    recordLimits(s.options.Config),
		OnWritten: s.feed.RecordsWritten,
		Logger:    s.logger,
	})
	if err != nil {
		return err
	}
	s.recorder = metrics.NewRecorder(s.records)
	s.initTokenMetrics(s.loaded)
	return nil
}

func recordLimits(c config.Config) networklist.Limits {
	return networklist.Limits{Retention: c.Retention, DailyRecords: c.Limits.Records, Disk: c.Limits.Disk}
}

// restoreSessions must follow openRecords, which adds the usage of the requests that a crash cut to
// their sessions.
func (s *Server) restoreSessions(ctx context.Context) (err error) {
	s.sessions, err = session.Restore(ctx, s.store, s.sessionOptions(s.loaded, s.initialTrust))
	if err != nil {
		return err
	}
	s.onShutdown(s.sessions.Close)

	for _, c := range s.loaded.unhealthyCredentials() {
		s.logger.Warn("a credential does not work yet",
			zap.String("credential", c.Name()), zap.String("health", string(c.status.Health)), zap.String("detail", c.status.Detail))
	}
	for _, warning := range s.sessions.DefaultWarnings() {
		s.logger.Warn(warning)
	}
	return nil
}

func (s *Server) sessionOptions(c loadedConfig, trust environment.Trust) session.Options {
	return session.Options{
		Credentials: c.openCredentials(),
		Agents:      c.Agents,
		Guard:       s.guard(c),
		Allow:       c.Allow,
		Deny:        c.Deny,
		Hold:        c.Hold,
		MaxPending:  c.Limits.Pending,
		TokenBudget: c.TokenBudget,
		Default:     c.DefaultSession,
		Sidecar:     c.Sidecar,
		Proxy:       s.sandboxProxy,
		Trust:       trust,
		Disk:        s.records,
		Observer:    observer{s.feed, s.notifier, s.logger},
	}
}

// guard returns the configured guard with the sandbox's network reserved too. That network need not be
// on one of this machine's links, so the guard might not know it otherwise.
func (s *Server) guard(c loadedConfig) allowlist.Guard {
	return c.Guard.With("the sandbox's network", s.options.Config.SandboxNetwork...)
}

func (s *Server) startNotifier(ctx context.Context) error {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	s.onShutdownFunc(cancel)
	s.notifier.SetCommand(s.loaded.notifyCommand())
	s.workers.Go(func() {
		s.notifier.Run(ctx, func() []api.Pending {
			entries, _ := s.sessions.Pending(ctx, "") // Pending fails only for an unknown session.
			return entries
		})
	})
	return nil
}

func (s *Server) serveProxy(context.Context) (err error) {
	s.filter, err = filter.New(s.filterConfig(s.loaded))
	if err != nil {
		return err
	}
	s.reportTotalMemory()
	if s.options.Config.Sidecar {
		s.serveSidecar()
	} else {
		s.goServe(func() error { return s.filter.Serve(s.listeners.proxy) })
	}
	return nil
}

func (s *Server) filterConfig(c loadedConfig) filter.Config {
	return filter.Config{
		Sessions:       s.sessions,
		Recorder:       s.recorder,
		CA:             s.ca,
		Credentials:    c.openCredentials(),
		Guard:          s.guard(c),
		Backends:       c.Backends,
		DNSServers:     c.DNSServers,
		UpstreamProxy:  c.proxyURL,
		UpstreamByName: c.UpstreamByName,
		NoProxy:        c.NoProxy,
		RootCAs:        c.originRoots,
		SpoolFolder:    string(s.options.State),
		Limits:         filter.Limits{Connections: c.Limits.Connections, Memory: c.Limits.Memory, TotalMemory: c.Limits.TotalMemory, Idle: c.Limits.Idle},
		Logger:         s.logger,
	}
}

func (s *Server) reportTotalMemory() {
	if s.options.SetTotalMemory != nil {
		s.options.SetTotalMemory(s.filter.TotalMemory())
	}
}

// startSupervisor prepares what the sandboxes of `sandstile run` need: their supervisor, and the state
// for checking and pushing their changes.
func (s *Server) startSupervisor(context.Context) error {
	if err := s.options.State.Scratch().RemoveStale(); err != nil {
		s.logger.Warn("a copy of a sandbox's changes, left by a process that was killed, cannot be removed", zap.Error(err))
	}
	s.sandboxes = supervisor.New(supervisor.Options{
		Folder:   s.lock.SandboxesPath(),
		Sessions: s.sessions,
		Filter:   s.filter,
		Settings: s.options.Config.Sandbox,
		Logger:   s.logger,
	})
	s.automaticPush.Store(&s.options.Config.AutomaticPush)
	s.onShutdown(s.proposals.Close)
	return nil
}
