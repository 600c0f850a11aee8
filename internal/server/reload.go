package server

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"go.uber.org/zap"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/server/config"
)

// Reload reads the configuration again and applies it, or fails and changes nothing. It logs the result.
// It writes to the disk only after the new configuration is in force, and a failed write is only a warning.
func (s *Server) Reload(ctx context.Context) (api.Reloaded, error) {
	c, err := s.replaceConfig(ctx)
	if err != nil {
		s.logger.Error("the configuration was not reloaded, and the old one stays", zap.Error(err))
		return api.Reloaded{}, fmt.Errorf("%w; the old configuration stays", err)
	}
	warnings := slices.Concat(
		c.Warnings,
		credentialWarnings(c),
		s.sessions.DefaultWarnings(),
		restartWarnings(s.options.Config, c.Config),
		s.awaitWrites(ctx),
	)
	s.logger.Info("reloaded the configuration", zap.String("file", c.File))
	for _, warning := range warnings {
		s.logger.Warn(warning)
	}
	return api.Reloaded{File: c.File, Warnings: warnings}, nil
}

func (s *Server) replaceConfig(ctx context.Context) (loadedConfig, error) {
	s.configMu.Lock()
	defer s.configMu.Unlock()
	if s.stopping.Load() {
		return loadedConfig{}, errors.New("serve is stopping")
	}
	old := s.loaded
	c, err := s.options.Reread(old.Config)
	if err != nil {
		return loadedConfig{}, err
	}
	next, err := loadConfig(ctx, c, old.loadedCredentials)
	if err != nil {
		return loadedConfig{}, err
	}
	if err := s.applyConfig(next); err != nil {
		old.setTokenTransport()
		next.closeCredentialsExcept(old.loadedCredentials)
		return loadedConfig{}, err
	}
	old.closeCredentialsExcept(next.loadedCredentials)
	s.loaded = next
	return next, nil
}

// applyConfig gives every component the new configuration, or fails and changes nothing. It does not
// write to the state folder.
func (s *Server) applyConfig(c loadedConfig) error {
	trust, err := s.lock.Trust(s.ca.Leaf, c.upstreamRoots)
	if err != nil {
		return err
	}
	reconfigureSessions := func() error { return s.sessions.Reconfigure(s.sessionOptions(c, trust)) }
	if err := s.filter.Reconfigure(s.filterConfig(c), reconfigureSessions); err != nil {
		return err
	}
	s.reportTotalMemory()
	s.stateFiles.setDesired(desiredState{c.adminToken, trust, c.ProxyPasswordFile})
	s.initTokenMetrics(c)
	s.notifier.SetCommand(c.notifyCommand())
	s.records.SetLimits(recordLimits(c.Config))
	s.sandboxes.Configure(c.Sandbox)
	s.automaticPush.Store(&c.AutomaticPush)
	return nil
}

// awaitWrites waits up to a few seconds for everything that a reload has to write. It returns a warning
// for each part that is not written by then.
func (s *Server) awaitWrites(ctx context.Context) []string {
	var wg sync.WaitGroup
	var sessionsWarning, filesWarning, exportWarning string
	wg.Go(func() { sessionsWarning = s.sessions.AwaitStored(ctx) })
	wg.Go(func() {
		if err := s.stateFiles.writer.Flush(ctx); err != nil {
			filesWarning = "the configuration is in force, but the state folder's files are out of date, and serve keeps trying: " + err.Error()
		}
	})
	wg.Go(func() {
		if err := s.updateExport(ctx); err != nil {
			exportWarning = "the export is out of date: " + err.Error()
		}
	})
	wg.Wait()
	return slices.DeleteFunc([]string{sessionsWarning, filesWarning, exportWarning}, func(warning string) bool { return warning == "" })
}

func credentialWarnings(c loadedConfig) (warnings []string) {
	for _, credential := range c.unhealthyCredentials() {
		warnings = append(warnings, fmt.Sprintf("the credential %s is not healthy (%s): %s", credential.Name(), credential.status.Health, credential.status.Detail))
	}
	return warnings
}

// restartWarnings returns a warning for each key of the listeners that has changed, since a reload does
// not apply those keys.
func restartWarnings(initial, current config.Config) (warnings []string) {
	keys := []struct {
		name      string
		unchanged bool
	}{
		{"listen", initial.Listen == current.Listen},
		{"admin", initial.Admin == current.Admin},
		{"admin_hosts", slices.Equal(initial.AdminHosts, current.AdminHosts)},
		{"metrics", initial.Metrics == current.Metrics},
		{"sandbox_network", slices.Equal(initial.SandboxNetwork, current.SandboxNetwork)},
		{"dns.listen", initial.DNSListen == current.DNSListen},
		{"direct", initial.DirectHTTP == current.DirectHTTP && initial.DirectHTTPS == current.DirectHTTPS},
	}
	for _, key := range keys {
		if !key.unchanged {
			warnings = append(warnings, "the change to "+key.name+" takes effect only when serve is restarted")
		}
	}
	return warnings
}
