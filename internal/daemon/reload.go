package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.uber.org/zap"

	"github.com/sandstile/sandstile/internal/admin"
	"github.com/sandstile/sandstile/internal/config"
)

// Reload reads the configuration again and applies it, or else changes nothing.
// It logs either.
func (d *Daemon) Reload(ctx context.Context) (admin.Reloaded, error) {
	d.changing.Lock()
	defer d.changing.Unlock()
	log := d.options.Logger

	c, err := d.reload(ctx)
	if err != nil {
		log.Error("the configuration was not reloaded, and the old one stays", zap.Error(err))
		return admin.Reloaded{}, fmt.Errorf("%w; the old configuration stays", err)
	}
	warnings := slices.Concat(c.Warnings, d.inputs.credentialWarnings(), d.sessions.DefaultWarnings(), needingRestart(d.options.Config, c))
	if err := d.updateExport(ctx); err != nil {
		warnings = append(warnings, "the export is out of date: "+err.Error())
	}
	log.Info("reloaded the configuration", zap.String("file", c.File))
	for _, warning := range warnings {
		log.Warn(warning)
	}
	return admin.Reloaded{File: c.File, Warnings: warnings}, nil
}

func (d *Daemon) reload(ctx context.Context) (config.Config, error) {
	if d.stopping.Load() {
		return config.Config{}, errors.New("serve is stopping")
	}
	c, err := d.options.Reread(d.inputs.config)
	if err != nil {
		return c, err
	}
	old := d.inputs
	next, err := readInputs(ctx, c, old.credentials)
	if err != nil {
		return c, err
	}
	if err := d.apply(ctx, next); err != nil {
		next.closeCredentialsNotIn(old)
		_, undone := d.lease.PublishTrust(d.identity.ca.Leaf, old.upstreamRoots)
		return c, errors.Join(err, undone)
	}
	old.closeCredentialsNotIn(next)
	d.inputs = next
	d.sandboxes.Configure(c.Sandbox)
	d.automatic.Store(&c.AutomaticPush)
	return c, nil
}

// apply changes nothing but the trust files if it fails.
func (d *Daemon) apply(ctx context.Context, in inputs) error {
	trust, err := d.lease.PublishTrust(d.identity.ca.Leaf, in.upstreamRoots)
	if err != nil {
		return err
	}
	changeSessions := func() error { return d.sessions.Reconfigure(ctx, d.sessionOptions(in, trust)) }
	if err := d.filter.Reconfigure(d.filterConfig(in), changeSessions); err != nil {
		return err
	}
	d.expectTokens(in)
	d.notifier.SetCommand(in.notifyCommand())
	d.records.SetLimits(in.config.Retention, in.config.Limits.Records)
	return nil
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
		{"admin_token_file", started.AdminTokenFile == now.AdminTokenFile},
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
