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

// Reload reads the configuration again and applies it, or else changes nothing.
// It logs either. What follows for the disk is written only once the configuration is in
// force, and is a warning if it fails.
func (d *Daemon) Reload(ctx context.Context) (api.Reloaded, error) {
	log := d.options.Logger
	in, err := d.reload(ctx)
	if err != nil {
		log.Error("the configuration was not reloaded, and the old one stays", zap.Error(err))
		return api.Reloaded{}, fmt.Errorf("%w; the old configuration stays", err)
	}
	c := in.config
	warnings := slices.Concat(c.Warnings, in.credentialWarnings(), d.sessions.DefaultWarnings(), needingRestart(d.options.Config, c), d.awaitWrites(ctx))
	log.Info("reloaded the configuration", zap.String("file", c.File))
	for _, warning := range warnings {
		log.Warn(warning)
	}
	return api.Reloaded{File: c.File, Warnings: warnings}, nil
}

func (d *Daemon) reload(ctx context.Context) (inputs, error) {
	d.changing.Lock()
	defer d.changing.Unlock()
	if d.stopping.Load() {
		return inputs{}, errors.New("serve is stopping")
	}
	c, err := d.options.Reread(d.inputs.config)
	if err != nil {
		return inputs{}, err
	}
	token, err := readTokenFile(c)
	if err != nil {
		return inputs{}, err
	}
	old := d.inputs
	next, err := readInputs(ctx, c, old.credentials)
	if err != nil {
		return inputs{}, err
	}
	if err := d.apply(next, token); err != nil {
		next.closeCredentialsNotIn(old)
		return inputs{}, err
	}
	old.closeCredentialsNotIn(next)
	d.inputs = next
	d.sandboxes.Configure(c.Sandbox)
	d.automatic.Store(&c.AutomaticPush)
	return next, nil
}

// apply changes nothing if it fails. It does not use the state folder.
func (d *Daemon) apply(in inputs, token adminToken) error {
	trust, err := d.lease.Trust(d.ca.Leaf, in.upstreamRoots)
	if err != nil {
		return err
	}
	changeSessions := func() error { return d.sessions.Reconfigure(d.sessionOptions(in, trust)) }
	if err := d.filter.Reconfigure(d.filterConfig(in), changeSessions); err != nil {
		return err
	}
	d.reportTotalMemory()
	d.publisher.change(publication{token, trust})
	d.expectTokens(in)
	d.notifier.SetCommand(in.notifyCommand())
	d.records.SetLimits(recordLimits(in.config))
	return nil
}

func (d *Daemon) reportTotalMemory() {
	if d.options.SetTotalMemory != nil {
		d.options.SetTotalMemory(d.filter.TotalMemory())
	}
}

// awaitWrites waits a few seconds at most for all that a reload has to write, and returns
// a warning for each part that is not written.
func (d *Daemon) awaitWrites(ctx context.Context) []string {
	var (
		writes                  sync.WaitGroup
		sessions, files, export string
	)
	writes.Go(func() { sessions = d.sessions.AwaitStored(ctx) })
	writes.Go(func() {
		if err := d.publisher.Flush(ctx); err != nil {
			files = "the configuration is in force, but the state folder's files are out of date, and serve keeps trying: " + err.Error()
		}
	})
	writes.Go(func() {
		if err := d.updateExport(ctx); err != nil {
			export = "the export is out of date: " + err.Error()
		}
	})
	writes.Wait()
	return slices.DeleteFunc([]string{sessions, files, export}, func(warning string) bool { return warning == "" })
}

// needingRestart compares the keys that belong to the listeners.
func needingRestart(started, now config.Config) (warnings []string) {
	for _, key := range []struct {
		name string
		same bool
	}{
		{"listen", started.Listen == now.Listen},
		{"admin", started.Admin == now.Admin},
		{"admin_hosts", slices.Equal(started.AdminHosts, now.AdminHosts)},
		{"metrics", started.Metrics == now.Metrics},
		{"sandbox_network", slices.Equal(started.SandboxNetwork, now.SandboxNetwork)},
		{"dns.listen", started.DNSListen == now.DNSListen},
		{"direct", started.DirectHTTP == now.DirectHTTP && started.DirectHTTPS == now.DirectHTTPS},
	} {
		if !key.same {
			warnings = append(warnings, "the change to "+key.name+" takes effect only when serve is restarted")
		}
	}
	return warnings
}
