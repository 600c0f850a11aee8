// Package signin finds the credential that an agent will use in a sandbox. If the server has none,
// it guides the user through setting one up on the terminal.
//
// Start with [FindCredential]. The file wizard.go has the steps of that dialogue, and ways.go the ways to sign in.
package signin

import (
	"context"
	"errors"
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
// If canAsk is set and named is nil, the user may choose among several, and may set one up in place of one
// that is missing or unusable.
func FindCredential(ctx context.Context, env *command.Env, admin *client.Client, a agent.Definition, named []string, canAsk bool) (api.Credential, error) {
	canAsk = canAsk && named == nil
	credential, err := selectCredential(ctx, env, admin, a, named, canAsk)
	if err == nil && canAsk && credential.Health == inject.Expired {
		credential, err = withRenewal(ctx, env, admin, credential)
	}
	var problem string
	switch {
	case err != nil, isUsable(credential):
		return credential, err
	case canAsk:
		w := wizard{env: env, admin: admin}
		return w.run(ctx, a, credential)
	case credential.Name != "":
		problem = fmt.Sprintf("the credential %s is not healthy (%s): %s", credential.Name, credential.Health, strings.TrimSuffix(credential.Detail, "."))
	case named != nil:
		problem = fmt.Sprintf("%s has no credential among those that you named (%s)", a.Name, strings.Join(named, ", "))
	default:
		problem = a.Name + " has no credential"
	}
	return api.Credential{}, fmt.Errorf("%s; run `sandstile run %s` on a terminal to set one up, or add it under credentials in the configuration; "+
		"a variable counts only if serve was started with it", problem, a.Name)
}

// selectCredential returns the zero Credential if the server has none for the agent.
func selectCredential(ctx context.Context, env *command.Env, admin *client.Client, a agent.Definition, named []string, canAsk bool) (api.Credential, error) {
	all, err := admin.Credentials(ctx)
	if err != nil {
		return api.Credential{}, err
	}
	if named != nil {
		all = slices.DeleteFunc(all, func(c api.Credential) bool { return !slices.Contains(named, c.Name) })
		slices.SortFunc(all, func(x, y api.Credential) int { return slices.Index(named, x.Name) - slices.Index(named, y.Name) })
	}
	candidates := slices.DeleteFunc(all, func(c api.Credential) bool { return !a.CanUse(c.Profile) })
	switch {
	case len(candidates) == 0:
		return api.Credential{}, nil
	case len(candidates) == 1, named != nil:
		return candidates[0], nil
	case canAsk:
		env.Messagef("There are several credentials for %s. --credential NAME skips this question.", a.Name)
		labels := format.Each(candidates, func(c api.Credential) string { return fmt.Sprintf("%s (%s, %s)", c.Name, c.Profile, c.Health) })
		if i, err := choose(ctx, env, labels, nil); !errors.Is(err, errStopped) {
			return candidates[i], err
		}
	}
	names := format.Each(candidates, func(c api.Credential) string { return c.Name })
	return api.Credential{}, fmt.Errorf("there are several credentials for %s (%s): choose one with --credential NAME", a.Name, session.JoinNames(names))
}

// withRenewal offers to have an expired credential renewed, and returns it as it is afterwards.
func withRenewal(ctx context.Context, env *command.Env, admin *client.Client, credential api.Credential) (api.Credential, error) {
	if added, err := offerRenewal(ctx, env, admin, credential); !added {
		return credential, err
	}
	all, err := admin.Credentials(ctx) // This has the server run the command.
	return findByName(all, credential.Name), err
}

func isUsable(c api.Credential) bool { return c.Health == inject.Healthy || c.Health == inject.Stale }

// NamedForAgent returns those of the named credentials that the agent can use, or nil if there are none.
// It fails if the server lacks one of the names, so that a misspelling does not lead to another credential.
func NamedForAgent(ctx context.Context, admin *client.Client, a agent.Definition, named []string) ([]string, error) {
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
		if a.CanUse(credential.Profile) {
			usable = append(usable, name)
		}
	}
	return usable, nil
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
