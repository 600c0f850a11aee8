package session

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/api"
)

// sourcePatience is how long a call waits for a credential's source.
const sourcePatience = 5 * time.Second

// Credentials describes the credentials, in the configuration's order.
func (r *Registry) Credentials(ctx context.Context) []api.Credential {
	ctx, cancel := context.WithTimeout(ctx, sourcePatience)
	defer cancel()
	credentials := r.options().Credentials // once, since a reload may change them
	described := make([]api.Credential, len(credentials))
	var reading sync.WaitGroup
	for i, credential := range credentials {
		reading.Go(func() { described[i] = describeCredential(ctx, credential) })
	}
	reading.Wait()
	return described
}

// CredentialIn returns the name of one whose real value is in text, or "".
func (r *Registry) CredentialIn(ctx context.Context, text []byte) string {
	ctx, cancel := context.WithTimeout(ctx, sourcePatience)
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
		Name: c.Name(), Profile: c.Profile(), Source: c.Source().String(), File: c.Source().File,
		Health: status.Health, Detail: status.Detail, Expires: status.Expires.UTC(),
	}
	for _, target := range c.Targets() {
		described.Hosts = append(described.Hosts, strings.TrimSuffix(target.String(), ":443"))
	}
	return described
}
