package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/agent/notes"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/sandbox/engine"
	"github.com/sandstile/sandstile/internal/sandbox/launch"
	"github.com/sandstile/sandstile/internal/sandbox/terminal"
	"github.com/sandstile/sandstile/internal/server/config"
	"github.com/sandstile/sandstile/internal/server/session"
	"github.com/sandstile/sandstile/internal/server/state"
)

// sandboxFlags are those of run and resume. A review has their settings.
type sandboxFlags struct {
	unattended, pull, asJSON bool
	acceptSecrets            bool
	changes                  []func(*sandbox.Settings)
}

var settingUsages = map[string]string{
	"image":  "the sandbox's `image` (default: one with git and both agents, built on first use)",
	"cpus":   "the `number` of processors that it may use",
	"memory": "the `size` of its memory, like 4GiB",
	"pids":   "the `number` of its processes and threads",
	"disk":   "end it when it and its services have this `size` on the disk, like 50GiB",
	"idle":   "end it when nothing has happened for this `duration`",
	"turn":   "end it when the agent has been active for this `duration` with no input",
}

func (f *sandboxFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.unattended, "unattended", false, "for CI: no terminal, no question and no hold")
	cmd.Flags().BoolVar(&f.pull, "pull", false, "pull the services' images that are missing")
	cmd.Flags().BoolVar(&f.asJSON, "json", false, "print the session as JSON on stderr, in place of its description")
	f.addSettingsTo(cmd)
}

func (f *sandboxFlags) addSettingsTo(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.acceptSecrets, "accept-secrets", false, "let in what looks like a key or a token, without asking")
	for _, key := range config.SandboxKeys() {
		if usage, isFlag := settingUsages[key.Name]; isFlag {
			cmd.Flags().Func(key.Name, usage, func(text string) error {
				f.changes = append(f.changes, func(s *sandbox.Settings) { _ = key.Set(s, text) })
				return key.Set(new(sandbox.Settings), text)
			})
			_ = cmd.RegisterFlagCompletionFunc(key.Name, cobra.NoFileCompletions)
		}
	}
}

// A runner takes one sandbox from its plan to its removal.
type runner struct {
	launch.Sandbox
	*sandboxFlags
	folder  state.Folder
	machine engine.Machine
	mayAsk  bool
	noInput bool // its command gets neither the terminal nor stdin

	credential string // the agent's
}

// prepare finds all that is needed on this machine, and only then starts serve.
func prepare(cmd *cobra.Command, flags *sandboxFlags, plan sandbox.Plan, recipe launch.Recipe) (_ *runner, err error) {
	r := &runner{Sandbox: launch.Sandbox{Plan: plan, Recipe: recipe}, sandboxFlags: flags}
	r.mayAsk = !flags.unattended && isTerminal(os.Stdin) && isTerminal(os.Stderr)
	r.Warn = func(warning string) { warn([]string{warning}) }
	if r.Variables, err = recipe.Variables(os.LookupEnv); err != nil {
		return nil, err
	}
	if r.folder, err = stateFolder(cmd); err != nil {
		return nil, err
	}
	if err := r.keepOut("the state folder", string(r.folder)); err != nil {
		return nil, err
	}
	places := map[string]string{}
	for _, source := range plan.Repositories {
		places[source.Dir] = path.Join(sandbox.ReposFolder, source.Name)
	}
	if !plan.Review {
		if r.Notes, err = notes.Files(r.folder, recipe.Notes, places); err != nil {
			return nil, err
		}
	}
	if r.Plan.Engine, r.machine, err = engine.Find(cmd.Context()); err != nil {
		return nil, err
	}
	r.Plan.EngineID = r.machine.ID
	if r.Program, err = launch.FindProgram(r.machine.Arch); err != nil {
		return nil, err
	}
	if r.Plan.Recipe, err = json.Marshal(recipe); err != nil {
		return nil, err
	}
	r.Serve, err = ensureServe(cmd)
	return r, err
}

// getReady settles the settings, the credential and the images. Nil credentials mean that the user named none.
func (r *runner) getReady(ctx context.Context, credentials []string) error {
	settings := &r.Plan.Settings
	for _, change := range r.changes {
		change(settings)
	}
	settings.Image = cmp.Or(settings.Image, launch.DefaultImage())
	settings.CPUs = min(settings.CPUs, float64(max(r.machine.CPUs, 1))) // or the engine would refuse
	if r.Recipe.Agent != "" {
		if err := r.needCredential(ctx, credentials); err != nil {
			return err
		}
	}
	if err := r.keepSecretsOut(ctx); err != nil {
		return err
	}
	if err := r.askAboutSecrets(ctx); err != nil {
		return err
	}
	if err := r.fetchImages(ctx); err != nil {
		return err
	}
	r.findUnenforced(ctx)
	return nil
}

// keepSecretsOut goes by where serve's secrets are, since not all of them look like one.
func (r *runner) keepSecretsOut(ctx context.Context) error {
	serving, errServing := r.folder.Serving()
	credentials, err := r.Serve.Credentials(ctx)
	err = cmp.Or(errServing, err, r.keepOut("the admin token", serving.TokenFile))
	for _, c := range credentials {
		if c.File != "" {
			err = cmp.Or(err, r.keepOut("the credential "+c.Name, c.File))
		}
	}
	return err
}

// keepOut refuses even an ignored place, which --copy or a service could bring along.
func (r *runner) keepOut(what, place string) error {
	for _, source := range r.Plan.Repositories {
		if state.Overlap(source.Dir, place) {
			return fmt.Errorf("%s (%s) and the repository %s overlap, so the sandbox could get at it: keep them apart", what, place, source.Dir)
		}
	}
	return nil
}

// needCredential finds the credential that the agent will use: the first for it among those
// named, or else the only one that serve has for it.
func (r *runner) needCredential(ctx context.Context, among []string) error {
	agent := string(r.Recipe.Agent)
	for offered := !r.mayAsk || among != nil; ; offered = true {
		all, err := r.Serve.Credentials(ctx)
		if err != nil {
			return err
		}
		names, problem := credentialsFor(agent, all), agent+" has no credential"
		if among != nil {
			names = slices.DeleteFunc(slices.Clone(among), func(name string) bool { return !slices.Contains(names, name) })
			problem += " among those that you named (" + strings.Join(among, ", ") + ")"
		} else if len(names) > 1 {
			return fmt.Errorf("there are several credentials for %s (%s): choose one with --credential NAME", agent, session.ListNames(names))
		}
		if len(names) > 0 {
			c := credentialNamed(all, names[0])
			if c.Health == inject.Healthy || c.Health == inject.Stale {
				r.credential = c.Name
				r.warnOfExpiry(c)
				return nil
			}
			problem = fmt.Sprintf("the credential %s is not healthy (%s): %s", c.Name, c.Health, strings.TrimSuffix(c.Detail, "."))
		}
		if offered {
			return fmt.Errorf("%s; run `sandstile run %s` on a terminal to set one up, or add it under credentials in the configuration; a variable counts only if serve was started with it", problem, agent)
		}
		if err := setUpCredential(ctx, r.Serve, agent); err != nil {
			return err
		}
	}
}

// credentialsFor returns the names of those that serve an agent.
func credentialsFor(agent string, credentials []api.Credential) (names []string) {
	for _, c := range credentials {
		if c.Agent() == agent {
			names = append(names, c.Name)
		}
	}
	return names
}

func (r *runner) warnOfExpiry(c api.Credential) {
	if left := time.Until(c.Expires); !c.Expires.IsZero() && left < time.Duration(r.Plan.Settings.Turn) {
		r.Warn(fmt.Sprintf("the token of %s expires at %s, within the turn limit; using %s outside the sandbox renews it", c.Name, localTime(c.Expires), r.Recipe.Agent))
	}
}

// fetchImages pulls a service's only with consent, since a repository has chosen it.
func (r *runner) fetchImages(ctx context.Context) error {
	e := r.Plan.Engine
	var missing []string
	for _, service := range r.Recipe.Services.Services {
		if !slices.Contains(missing, service.Image) && !e.HasImage(ctx, service.Image) {
			missing = append(missing, service.Image)
		}
	}
	if list := strings.Join(missing, ", "); len(missing) > 0 && !r.pull {
		agreed := false
		if r.mayAsk {
			agreed, _ = confirm("The services need images that are not here: " + list + ". Pull them?") // no answer is a no
		}
		if !agreed {
			return fmt.Errorf("the services need images that are not here: %s; give --pull to have them pulled", list)
		}
	}
	if image := r.Plan.Settings.Image; !e.HasImage(ctx, image) {
		missing = append(missing, image)
	}
	for _, image := range missing {
		say("Getting the image %s. That happens once, and may take minutes.", image)
		if err := launch.FetchImage(ctx, e, image, terminal.Filter(os.Stderr)); err != nil {
			return err
		}
	}
	return nil
}
