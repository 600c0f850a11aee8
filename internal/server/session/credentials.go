package session

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/sandstile/sandstile/inject"
)

// sourcePatience is how long a call waits for a credential's source.
const sourcePatience = 5 * time.Second

// A Credential is all that may be shown of one.
type Credential struct {
	Name    string        `json:"name"`
	Profile string        `json:"profile" doc:"Empty for a user-defined credential"`
	Hosts   []string      `json:"hosts" nullable:"false" doc:"Each with its port, unless that is 443"`
	Source  string        `json:"source" doc:"Where it is read from; a command without its arguments"`
	File    string        `json:"file,omitempty" doc:"That source, if it is a file"`
	Health  inject.Health `json:"health" enum:"ok,stale,rejected,expired,failed"`
	Detail  string        `json:"detail" doc:"What is wrong, and what to do"`
	Expires time.Time     `json:"expires,omitzero" required:"false" doc:"If the source says"`
}

// Agent returns the agent that the credential serves, or "" if it is user-defined.
func (c Credential) Agent() string { return agentOf(c.Profile) }

// agentOf relies on the names of the profiles, which start with their agent's.
func agentOf(profile string) string {
	agent, _, _ := strings.Cut(profile, "-")
	return agent
}

// Credentials describes the credentials, in the configuration's order.
func (r *Registry) Credentials(ctx context.Context) []Credential {
	ctx, cancel := context.WithTimeout(ctx, sourcePatience)
	defer cancel()
	credentials := r.options().Credentials // once, since a reload may change them
	described := make([]Credential, len(credentials))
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

func describeCredential(ctx context.Context, c *inject.Credential) Credential {
	status := c.Status(ctx)
	described := Credential{
		Name: c.Name(), Profile: c.Profile(), Source: c.Source().String(), File: c.Source().File,
		Health: status.Health, Detail: status.Detail, Expires: status.Expires.UTC(),
	}
	for _, target := range c.Targets() {
		described.Hosts = append(described.Hosts, strings.TrimSuffix(target.String(), ":443"))
	}
	return described
}
