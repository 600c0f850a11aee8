package session

import (
	"cmp"
	"context"
	"net/url"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/agent"
	"github.com/sandstile/sandstile/internal/agent/environment"
)

// Agents returns the built-in and the configured agents.
func (r *Registry) Agents() agent.Set { return r.options().Agents }

// Environment returns the variables and files for an open session's sandbox.
func (r *Registry) Environment(ctx context.Context, idOrName string, from environment.SandboxView) (environment.Environment, error) {
	options := r.options()
	s, err := r.findOpen(ctx, idOrName)
	if err != nil {
		return environment.Environment{}, err
	}
	if err := options.checkReachable(s.stored.Name); err != nil {
		return environment.Environment{}, err
	}

	spec := environment.Spec{
		SandboxView: from,
		Trust:       options.Trust,
		Inspect:     s.stored.Inspect,
		Keys:        s.live.Keys,
		Agents:      options.Agents,
		StandIns:    map[string]inject.StandIn{},
	}
	spec.Proxy = cmp.Or(from.Proxy, options.Proxy)
	// A sidecar or a relay knows the session from the connection, so its sandbox needs no password.
	usesRelay := s.stored.Kind.HasSandbox() && from.Proxy != ""
	if !options.Sidecar && !usesRelay {
		spec.User = url.UserPassword(s.stored.Name, s.stored.Password)
	}
	// The sandbox must not inherit the variable of any credential: neither of another session's
	// credential, nor of one that has left the configuration.
	for _, credential := range options.Credentials {
		spec.SecretVariables = append(spec.SecretVariables, credential.Variables()...)
	}
	for _, credential := range s.stored.Credentials {
		spec.SecretVariables = append(spec.SecretVariables, credential.Variables...)
		spec.StandIns[credential.Name] = credential.StandIn
	}

	ctx, cancel := context.WithTimeout(ctx, sourceTimeout)
	defer cancel()
	env, err := environment.New(ctx, spec)
	if err != nil {
		return env, Errorf(ErrInvalid, "%v", err)
	}
	return env, nil
}
