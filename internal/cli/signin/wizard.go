package signin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/agent"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/server/config"
)

// runWizard asks how an agent should sign in, saves that in the default configuration file, and
// has the server reload. It fails unless the server then has a healthy credential.
func runWizard(ctx context.Context, env *command.Env, admin *client.Client, agent agent.Definition) error {
	configFile, err := config.DefaultPath()
	if err != nil {
		return err
	}
	credentials, err := admin.Credentials(ctx)
	if err != nil {
		return err
	}
	name := agent.Name
	// An only credential is replaced. With two, the user would have to name one in every session.
	if names := namesForAgent(credentials, agent); len(names) == 1 {
		name = names[0]
	}
	if old := findByName(credentials, name); old.Detail != "" {
		env.Messagef("The credential %s cannot be used: %s.", name, old.Detail)
		env.Messagef("Or replace it in %s. The sandbox gets only a stand-in.", configFile)
	} else {
		env.Messagef("There is no healthy credential for %s. One can be saved in %s; the sandbox gets only a stand-in.", agent.Name, configFile)
	}
	chosen, err := chooseMethod(ctx, env, agent)
	if err != nil {
		return err
	}

	definition := inject.Definition{Name: name, Profile: chosen.profile, Source: chosen.source}
	undoSecret := func() error { return nil }
	if chosen.paste != "" {
		secret, err := env.AskSecret(ctx, "Paste the "+chosen.paste+", which is not shown, and press Enter:")
		if err != nil {
			return err
		}
		definition.Source.File = filepath.Join(filepath.Dir(configFile), chosen.profile+".secret")
		undoSecret, err = config.SaveSecret(definition.Source.File, secret)
		if err != nil {
			return err
		}
	}
	detected := detectedCredentials(credentials, name)
	reloaded, err := saveAndReload(ctx, admin, configFile, definition, detected, undoSecret)
	if err != nil {
		return err
	}
	env.Warn(reloaded.Warnings...)
	if !command.SameFile(reloaded.File, configFile) {
		return fmt.Errorf("the credential is saved in %s, but the running serve uses %s: add %s under credentials there and run `sandstile reload`, or stop that serve",
			configFile, cmp.Or(reloaded.File, "another configuration folder"), config.FormatCredential(definition))
	}

	env.Messagef("Saved the credential %s, from the %s.", name, definition.Source)
	for _, other := range detected {
		env.Messagef("The configuration also lists %s, which needs %s set when serve starts.", other.Name, other.Source.Env)
	}
	return checkHealthy(ctx, admin, name)
}

// chooseMethod lists the methods, and asks until the user picks one or gives up.
func chooseMethod(ctx context.Context, env *command.Env, agent agent.Definition) (method, error) {
	methods := availableMethods(env, agent, runtime.GOOS)
	var terms []string
	for i, m := range methods {
		env.Messagef("  %d  %s", i+1, m.label)
		if m.terms != "" {
			terms = append(terms, m.terms)
		}
	}
	for _, notice := range slices.Compact(terms) {
		env.Messagef("%s", notice)
	}
	for {
		answer, err := env.Ask(ctx, "Type a number, or nothing to stop:")
		if err != nil {
			return method{}, err
		}
		if answer == "" {
			return method{}, fmt.Errorf("%s needs a credential: run this again to set one up, or name one in the configuration", agent.Name)
		}
		if n, _ := strconv.Atoi(answer); 1 <= n && n <= len(methods) {
			return methods[n-1], nil
		}
	}
}

// saveAndReload tries a credential, writes it into the configuration together with the detected
// ones, and has the server reload. If a step fails, it undoes the earlier steps and calls undoSecret.
func saveAndReload(ctx context.Context, admin *client.Client, configFile string, definition inject.Definition, detected []inject.Definition, undoSecret func() error) (api.Reloaded, error) {
	// The source is tried first, because the server would accept one that gives no token, and only warn.
	trial, err := inject.Load(ctx, definition)
	if err != nil {
		return api.Reloaded{}, errors.Join(fmt.Errorf("nothing was saved: %w", err), undoSecret())
	}
	trial.Close()

	undoConfig, err := config.SaveCredential(configFile, definition, detected)
	if err != nil {
		return api.Reloaded{}, errors.Join(err, undoSecret())
	}
	reloaded, err := admin.Reload(ctx)
	if err == nil {
		return reloaded, nil
	}
	if undoErr := errors.Join(undoConfig(), undoSecret()); undoErr != nil {
		return api.Reloaded{}, fmt.Errorf("%w; take the credential %s out of %s, since that failed too (%w)", err, definition.Name, configFile, undoErr)
	}
	return api.Reloaded{}, fmt.Errorf("nothing was saved: %w", err)
}

// detectedCredentials returns the credentials that the server has taken from its environment, except
// the named one. It goes by the server's list, because the server's variables may differ from this process's.
func detectedCredentials(credentials []api.Credential, except string) []inject.Definition {
	var detected []inject.Definition
	for _, definition := range config.EnvCredentials() {
		credential := findByName(credentials, definition.Name)
		if definition.Name != except && credential.Profile == definition.Profile && credential.Source == definition.Source.String() {
			detected = append(detected, definition)
		}
	}
	return detected
}

func checkHealthy(ctx context.Context, admin *client.Client, name string) error {
	credentials, err := admin.Credentials(ctx)
	if err != nil {
		return err
	}
	if saved := findByName(credentials, name); saved.Health != inject.Healthy {
		return fmt.Errorf("the credential %s cannot be used yet: %s", name, saved.Detail)
	}
	return nil
}
