package daemon

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"

	"go.uber.org/zap"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/roots"
	"github.com/sandstile/sandstile/internal/state"
)

// inputs are the secrets and certificates that serve reads at its start.
type inputs struct {
	credentials   []*inject.Credential
	upstreamRoots roots.List
	originRoots   *x509.CertPool // nil: the system's alone
	tokenFile     string
	token         string
	ca            tls.Certificate
}

// readInputs reads what the configuration names.
func (d *Daemon) readInputs(ctx context.Context) (err error) {
	// First, or a second serve would report that its port is in use.
	if err := d.options.State.CheckFree(); err != nil {
		return err
	}
	c, in := d.options.Config, &d.inputs
	for _, definition := range c.Credentials {
		credential, err := inject.Load(ctx, definition)
		if err != nil {
			return err
		}
		in.credentials = append(in.credentials, credential)
		d.closers = append(d.closers, func() error {
			credential.Close()
			return nil
		})
		if status := credential.Status(ctx); status.Health != inject.Healthy {
			d.options.Logger.Warn("a credential does not work yet", zap.String("credential", credential.Name()), zap.String("detail", status.Detail))
		}
	}
	if c.UpstreamCAFile != "" {
		if in.upstreamRoots, err = roots.Read(c.UpstreamCAFile); err == nil {
			in.originRoots, err = in.upstreamRoots.WithSystem()
		}
		if err != nil {
			return fmt.Errorf("upstream.ca_file: %w", err)
		}
	}
	if in.tokenFile = c.AdminTokenFile; in.tokenFile != "" {
		if in.token, err = state.ReadToken(in.tokenFile); err != nil {
			return fmt.Errorf("admin_token_file: %w", err)
		}
	}
	return nil
}

// completeFrom reads the rest from the state folder, which makes it on first use.
func (in *inputs) completeFrom(lease *state.Lease) (err error) {
	if in.ca, err = lease.CA(); err != nil {
		return err
	}
	if in.token != "" {
		return nil
	}
	if in.tokenFile, err = lease.TokenFile(); err != nil {
		return err
	}
	in.token, err = state.ReadToken(in.tokenFile)
	return err
}
