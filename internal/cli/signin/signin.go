// Package signin finds the credential that an agent will use in a sandbox. If the server has none,
// it guides the user through setting one up on the terminal.
//
// Start with [FindCredential]. The file wizard.go has the dialogue, and methods.go the ways to sign in.
package signin

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/agent"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/cli/format"
	"github.com/sandstile/sandstile/internal/server/session"
)

// FindCredential returns the credential that an agent will use. That is the first one for the agent
// among those named or, if named is nil, the only one that the server has for the agent.
//
// If that credential is missing or unusable, canAsk is set and named is nil, it offers to set one up.
func FindCredential(ctx context.Context, env *command.Env, admin *client.Client, agent agent.Definition, named []string, canAsk bool) (api.Credential, error) {
	canOffer := canAsk && named == nil
	for {
		all, err := admin.Credentials(ctx)
		if err != nil {
			return api.Credential{}, err
		}
		candidates := namesForAgent(all, agent)
		if named != nil {
			candidates = slices.DeleteFunc(slices.Clone(named), func(name string) bool { return !slices.Contains(candidates, name) })
		} else if len(candidates) > 1 {
			return api.Credential{}, fmt.Errorf("there are several credentials for %s (%s): choose one with --credential NAME", agent.Name, session.JoinNames(candidates))
		}

		var problem string
		switch {
		case len(candidates) > 0:
			credential := findByName(all, candidates[0])
			if credential.Health == inject.Healthy || credential.Health == inject.Stale {
				return credential, nil
			}
			problem = fmt.Sprintf("the credential %s is not healthy (%s): %s", credential.Name, credential.Health, strings.TrimSuffix(credential.Detail, "."))
		case named != nil:
			problem = fmt.Sprintf("%s has no credential among those that you named (%s)", agent.Name, strings.Join(named, ", "))
		default:
			problem = fmt.Sprintf("%s has no credential", agent.Name)
		}
		if !canOffer {
			return api.Credential{}, fmt.Errorf("%s; run `sandstile run %s` on a terminal to set one up, or add it under credentials in the configuration; "+
				"a variable counts only if serve was started with it", problem, agent.Name)
		}

		canOffer = false
		if err := runWizard(ctx, env, admin, agent); err != nil {
			return api.Credential{}, err
		}
	}
}

// NamedForAgent returns those of the named credentials that the agent can use, or nil if there are none.
// It fails if the server lacks one of the names, so that a misspelling does not lead to another credential.
func NamedForAgent(ctx context.Context, admin *client.Client, agent agent.Definition, named []string) ([]string, error) {
	all, err := admin.Credentials(ctx)
	if err != nil {
		return nil, err
	}
	var usable []string
	for _, name := range named {
		credential := findByName(all, name)
		if credential.Name == "" {
			return nil, session.UnknownCredentialError(name, format.Each(all, func(c api.Credential) string { return c.Name }))
		}
		if agent.CanUse(credential.Profile) {
			usable = append(usable, name)
		}
	}
	return usable, nil
}

// namesForAgent returns the names of the credentials that an agent can use.
func namesForAgent(credentials []api.Credential, agent agent.Definition) []string {
	var names []string
	for _, credential := range credentials {
		if agent.CanUse(credential.Profile) {
			names = append(names, credential.Name)
		}
	}
	return names
}

// findByName returns the zero Credential if there is none with that name.
func findByName(credentials []api.Credential, name string) api.Credential {
	for _, credential := range credentials {
		if credential.Name == name {
			return credential
		}
	}
	return api.Credential{}
}
