package session

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/api"
)

// sourceTimeout is how long a call waits for the credentials' sources.
const sourceTimeout = 5 * time.Second

// Credentials returns the configured credentials with their health, in the configuration's order.
func (r *Registry) Credentials(ctx context.Context) []api.Credential {
	ctx, cancel := context.WithTimeout(ctx, sourceTimeout)
	defer cancel()
	credentials := r.options().Credentials // A reload may replace the options meanwhile.
	described := make([]api.Credential, len(credentials))
	var wg sync.WaitGroup
	for i, credential := range credentials {
		wg.Go(func() { described[i] = describeCredential(ctx, credential) })
	}
	wg.Wait()
	return described
}

// FindCredentialIn returns the name of a credential whose real value is in text, or "".
func (r *Registry) FindCredentialIn(ctx context.Context, text []byte) string {
	ctx, cancel := context.WithTimeout(ctx, sourceTimeout)
	defer cancel()
	for _, credential := range r.options().Credentials {
		if credential.IsIn(ctx, text) {
			return credential.Name()
		}
	}
	return ""
}

func describeCredential(ctx context.Context, c *inject.Credential) api.Credential {
	status := c.Status(ctx)
	described := api.Credential{
		Name:    c.Name(),
		Profile: c.Profile(),
		Source:  c.Source().String(),
		File:    c.Source().File,
		Health:  status.Health,
		Detail:  status.Detail,
		Expires: status.Expires.UTC(),
		Renews:  len(c.Source().Renew) > 0,
	}
	for _, target := range c.Destinations() {
		described.Hosts = append(described.Hosts, strings.TrimSuffix(target.String(), ":443"))
	}
	return described
}

// findCredential returns the configured credential with that name, or nil.
func (o *Options) findCredential(name string) *inject.Credential {
	for _, credential := range o.Credentials {
		if credential.Name() == name {
			return credential
		}
	}
	return nil
}

// aiHosts returns the hosts of all configured AI credentials.
func (o *Options) aiHosts() (hosts []allowlist.Host) {
	for _, credential := range o.Credentials {
		hosts = append(hosts, credential.AIHosts()...)
	}
	return hosts
}
