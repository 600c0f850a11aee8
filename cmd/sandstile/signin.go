package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/server/config"
)

// A signInWay is a source that the user can choose, or a secret to paste.
type signInWay struct {
	label   string
	profile string
	source  inject.Source
	paste   string // what to ask for, if there is no source
	terms   string // for a subscription
}

const (
	anthropicTerms = "Anthropic's terms limit what other software may do with a subscription's tokens. Check them first. An API key is the documented way."
	openAITerms    = "Check OpenAI's terms before you use a subscription through other software."
)

// signInWays reads no sign-in, since the user has not chosen one yet.
func signInWays(agent, goos string) (ways []signInWay) {
	switch agent {
	case "claude":
		ways = []signInWay{
			{label: "Paste an API key", profile: "claude-api-key", paste: "key"},
			{label: "Paste a one-year token from `claude setup-token`", profile: "claude-oauth", paste: "token", terms: anthropicTerms},
		}
		const own = "Use your own sign-in, which only your own Claude Code renews, from "
		if file := findSignIn("CLAUDE_CONFIG_DIR", ".claude", ".credentials.json"); file != "" {
			ways = append(ways, signInWay{label: own + file, profile: "claude-oauth", source: inject.Source{File: file}, terms: anthropicTerms})
		}
		if goos == "darwin" {
			keychain := inject.Source{Command: []string{"security", "find-generic-password", "-w", "-s", "Claude Code-credentials"}}
			ways = append(ways, signInWay{label: own + "the Keychain", profile: "claude-oauth", source: keychain, terms: anthropicTerms})
		}
	case "codex":
		ways = []signInWay{{label: "Paste an API key", profile: "codex-api-key", paste: "key"}}
		if file := findSignIn("CODEX_HOME", ".codex", "auth.json"); file != "" {
			ways = append(ways,
				signInWay{label: "Use " + file + ", if you signed in with ChatGPT", profile: "codex-chatgpt", source: inject.Source{File: file}, terms: openAITerms},
				signInWay{label: "Use " + file + ", if you signed in with an API key", profile: "codex-api-key", source: inject.Source{File: file}})
		}
	}
	return ways
}

func findSignIn(variable, inHome, name string) string {
	folder, err := expandHome(cmp.Or(os.Getenv(variable), "~/"+inHome))
	if err != nil {
		return ""
	}
	file, _ := filepath.Abs(filepath.Join(folder, name))
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	return file
}

// setUpCredential offers to give an agent a credential, and fails unless serve then has a healthy one.
func setUpCredential(ctx context.Context, serve *client.Client, agent string) error {
	file, err := config.DefaultPath()
	if err != nil {
		return err
	}
	current, err := serve.Credentials(ctx)
	if err != nil {
		return err
	}
	name := agent
	if names := credentialsFor(agent, current); len(names) == 1 {
		name = names[0] // beside it, a second one would have to be named in every session
	}
	if old := credentialNamed(current, name); old.Detail != "" {
		say("The credential %s cannot be used: %s.", name, old.Detail)
		say("Or replace it in %s. The sandbox gets only a stand-in.", file)
	} else {
		say("There is no healthy credential for %s. One can be saved in %s; the sandbox gets only a stand-in.", agent, file)
	}
	way, err := chooseSignIn(agent)
	if err != nil {
		return err
	}

	d := inject.Definition{Name: name, Profile: way.profile, Source: way.source}
	undoSecret := func() error { return nil }
	if way.paste != "" {
		secret, err := askSecret("Paste the " + way.paste + ", which is not shown, and press Enter:")
		if err != nil {
			return err
		}
		d.Source.File = filepath.Join(filepath.Dir(file), way.profile+".secret")
		if undoSecret, err = config.SaveSecret(d.Source.File, secret); err != nil {
			return err
		}
	}
	tried, err := inject.Load(ctx, d) // serve would take a source that gives no token, and only warn
	if err != nil {
		return errors.Join(fmt.Errorf("nothing was saved: %w", err), undoSecret())
	}
	tried.Close()
	detected := fromEnvironment(current, name)
	undo, err := config.SaveCredential(file, d, detected)
	if err != nil {
		return errors.Join(err, undoSecret())
	}
	reloaded, err := serve.Reload(ctx)
	if err != nil {
		if failed := errors.Join(undo(), undoSecret()); failed != nil {
			return fmt.Errorf("%w; take the credential %s out of %s, since that failed too (%w)", err, name, file, failed)
		}
		return fmt.Errorf("nothing was saved: %w", err)
	}
	warn(reloaded.Warnings)
	if !isSameFile(reloaded.File, file) {
		return fmt.Errorf("the credential is saved in %s, but the running serve uses %s: add %s under credentials there and run `sandstile reload`, or stop that serve",
			file, cmp.Or(reloaded.File, "another configuration folder"), config.FormatCredential(d))
	}

	say("Saved the credential %s, from the %s.", name, d.Source)
	for _, other := range detected {
		say("The configuration also lists %s, which needs %s set when serve starts.", other.Name, other.Source.Env)
	}
	if current, err = serve.Credentials(ctx); err != nil {
		return err
	}
	if saved := credentialNamed(current, name); saved.Health != inject.Healthy {
		return fmt.Errorf("the credential %s cannot be used yet: %s", name, saved.Detail)
	}
	return nil
}

func chooseSignIn(agent string) (signInWay, error) {
	ways := signInWays(agent, runtime.GOOS)
	var terms []string
	for i, way := range ways {
		say("  %d  %s", i+1, way.label)
		if way.terms != "" {
			terms = append(terms, way.terms)
		}
	}
	for _, word := range slices.Compact(terms) {
		say("%s", word)
	}
	for {
		answer, err := ask("Type a number, or nothing to stop:")
		if err != nil {
			return signInWay{}, err
		}
		if answer == "" {
			return signInWay{}, fmt.Errorf("%s needs a credential: run this again to set one up, or name one in the configuration", agent)
		}
		if n, _ := strconv.Atoi(answer); 1 <= n && n <= len(ways) {
			return ways[n-1], nil
		}
	}
}

func credentialNamed(credentials []api.Credential, name string) api.Credential {
	if i := slices.IndexFunc(credentials, func(c api.Credential) bool { return c.Name == name }); i >= 0 {
		return credentials[i]
	}
	return api.Credential{}
}

// fromEnvironment goes by serve's answer, since its variables may not be ours.
func fromEnvironment(credentials []api.Credential, except string) []inject.Definition {
	return slices.DeleteFunc(config.Detectable(), func(d inject.Definition) bool {
		c := credentialNamed(credentials, d.Name)
		return d.Name == except || c.Profile != d.Profile || c.Source != d.Source.String()
	})
}

func isSameFile(a, b string) bool {
	first, _ := os.Stat(a)
	second, _ := os.Stat(b)
	return os.SameFile(first, second)
}
