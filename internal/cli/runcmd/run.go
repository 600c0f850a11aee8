// Package runcmd implements the commands that create a sandbox: run, resume and review.
//
// Start with [NewRunCommand]. Each command builds a plan and hands it to a runner, which goes
// through three steps: newRunner and prepare in prepare.go, and then supervise in supervise.go.
// Package launch creates the containers, and the server's supervisor stores and removes them.
package runcmd

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/changes/repo"
	"github.com/sandstile/sandstile/internal/cli/changescmd"
	"github.com/sandstile/sandstile/internal/cli/checkcmd"
	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/cli/format"
	"github.com/sandstile/sandstile/internal/cli/sessioncmd"
	"github.com/sandstile/sandstile/internal/cli/signin"
	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/sandbox/launch"
)

type runFlags struct {
	session sessioncmd.SpecFlags
	sandbox sandboxFlags
	task    taskFlags

	name                            string
	repos, copies, variables, notes []string
	composeFiles, services          []string
	push                            bool
}

// NewRunCommand returns the run command.
func NewRunCommand(env *command.Env) *cobra.Command {
	var (
		flags  runFlags
		recipe launch.Recipe
	)
	cmd := &cobra.Command{
		Use:   "run [flags] (AGENT [-- ARGS] | -- COMMAND...)",
		Short: "Run an agent on a copy of this repository, in a sandbox whose only way out is the proxy",
		Long: `Run an agent, or any other command, in a container with a copy of this repository.
The sandbox cannot reach this computer, holds no real credential, and has no way out
except the proxy. When the command ends, the sandbox is removed and its changes are
kept. The commands diff, apply, push, resume and discard work with those changes.

AGENT is one of ` + builtinNames() + `,
or an entry under "agents" in the configuration.

This needs Docker or Podman. If no server is running, one is started in the background.`,
		Example: `  sandstile run claude
  sandstile run --unattended --allow modules.example.org codex -- "Fix the failing test"
  sandstile run --pr 12 claude -- "Answer the review"
  sandstile run --compose compose.yaml --service db -- bash`,
		Args: cobra.MatchAll(
			flags.validate,
			func(cmd *cobra.Command, args []string) (err error) {
				recipe, err = parseRunArgs(cmd.Context(), env, args, cmd.ArgsLenAtDash())
				return err
			},
			command.NotBoth("pr", "fix"),
			command.NotBlank("fix"),
		),
		ValidArgsFunction: completeAgents(env),
		RunE:              command.Action(func(ctx context.Context, _ []string) error { return run(ctx, env, &flags, recipe) }),
	}
	set := cmd.Flags()
	addNameFlag(cmd, &flags.name)
	flags.session.AddTo(cmd)
	cmd.Flag("credential").Usage = "give the session the credential with this `name`, besides the agent's own (repeatable)"
	set.StringArrayVar(&flags.repos, "repo", nil, "copy the repository in this `folder` into the sandbox (repeatable; default: the current folder)")
	set.StringArrayVar(&flags.copies, "copy", nil, "also copy this `path`, although git ignores it (repeatable)")
	set.StringArrayVar(&flags.variables, "env", nil, "set a variable in the sandbox, given as `NAME` or NAME=VALUE (repeatable)")
	set.StringArrayVar(&flags.notes, "note", nil, "also copy the note or skill with this name or `path`, for this run only (repeatable)")
	set.Var(env.PathListValue(&flags.composeFiles), "compose", "start the services of this Compose `file` beside the sandbox (repeatable; the files are merged)")
	set.StringArrayVar(&flags.services, "service", nil, "start only the service with this `name` and its dependencies (repeatable)")
	flags.task.addTo(cmd)
	set.StringVar(&flags.task.fixBranch, "fix", "", "start from the head of this `branch` on the remote, and push only to that branch")
	set.BoolVar(&flags.push, "push", false, "with --pr, push the changes if the command succeeds; it asks first unless push.automatic allows the push")
	flags.sandbox.addTo(cmd)
	_ = cmd.MarkFlagDirname("repo")
	return cmd
}

func (f *runFlags) validate(cmd *cobra.Command, _ []string) error {
	switch {
	case len(f.services) > 0 && len(f.composeFiles) == 0:
		return errors.New("--service needs --compose")
	case f.sandbox.unattended && cmd.Flag("hold").Changed:
		return errors.New("--unattended holds nothing, so it takes no --hold")
	case f.push && f.task.pullRequest == 0:
		return errors.New("--push needs --pr")
	}
	return nil
}

// parseRunArgs returns a recipe with the agent, if any, and its arguments. The parameter dash is
// the number of arguments before --, or -1 if there is no --.
func parseRunArgs(ctx context.Context, env *command.Env, args []string, dash int) (launch.Recipe, error) {
	if dash < 0 {
		dash = len(args)
	}
	switch {
	case len(args) == 0:
		return launch.Recipe{}, fmt.Errorf("name an agent (%s), or give a COMMAND after --", builtinNames())
	case dash == 0:
		return launch.Recipe{Args: args}, nil
	}
	if err := checkAgentName(ctx, env, args[0]); err != nil {
		return launch.Recipe{}, err
	}
	if dash > 1 {
		return launch.Recipe{}, fmt.Errorf("put -- before the arguments for %s", args[0])
	}
	return launch.Recipe{Agent: args[0], Args: args[1:]}, nil
}

func run(ctx context.Context, env *command.Env, flags *runFlags, recipe launch.Recipe) error {
	spec, err := flags.session.Spec(env)
	if err != nil {
		return err
	}
	if err := flags.resolvePaths(env); err != nil {
		return err
	}
	sources, err := repo.Find(ctx, flags.repos, flags.copies)
	if err != nil {
		return err
	}
	recipe.Hold = spec.Hold
	recipe.KeepsWorktrees = true
	recipe.Env = flags.variables
	recipe.Notes = flags.notes
	if err := flags.addServices(ctx, env, &recipe, sources); err != nil {
		return err
	}
	taskText, err := flags.task.fetch(ctx, env.Console, &sources[0], true)
	if err != nil {
		return err
	}

	r, err := newRunner(ctx, env, &flags.sandbox, sandbox.Plan{Repositories: sources}, recipe)
	if err != nil {
		return err
	}
	defer r.Serve.Close()
	r.Task = taskText
	agentCredentials, err := signin.NamedForAgent(ctx, r.Serve, r.agent, spec.Credentials)
	if err != nil {
		return err
	}
	if err := r.prepare(ctx, agentCredentials); err != nil {
		return err
	}

	spec.Name = cmp.Or(flags.name, generateName(sources[0].Name))
	spec.Hold = recipe.SessionHold(flags.sandbox.unattended)
	if recipe.Agent != "" && !slices.Contains(spec.Credentials, r.agentCredential) {
		spec.Credentials = append(spec.Credentials, r.agentCredential)
	}
	if r.canAsk {
		folders := format.Each(sources, func(source repo.Source) string { return source.Dir })
		rules, err := offerRegistries(ctx, env.Console, r.stateFolder, folders)
		if err != nil {
			return err
		}
		spec.Allow = append(spec.Allow, rules...)
	}
	if err := r.openSession(ctx, spec); err != nil {
		return err
	}
	if err := r.supervise(ctx, r.Recipe.Command(flags.sandbox.mode(env.Console))); err != nil || !flags.push {
		return err
	}
	return changescmd.PushAfterRun(ctx, env, r.Serve, r.Run.Session.ID, r.Plan.Repositories[0], r.canAsk)
}

// resolvePaths checks and expands the flags that take paths, and sets the default repository.
func (f *runFlags) resolvePaths(env *command.Env) error {
	for _, paths := range [][]string{f.repos, f.copies, f.notes} {
		for i, text := range paths {
			path, err := env.ParsePath(text)
			if err != nil {
				return fmt.Errorf("%q: %w", text, err)
			}
			paths[i] = path
		}
	}
	// A note's path becomes absolute, so that it still holds for a resume. Anything that is not
	// an existing path is the name of a listed note.
	for i, note := range f.notes {
		if _, err := os.Stat(note); err == nil {
			f.notes[i], _ = filepath.Abs(note)
		}
	}
	if len(f.repos) == 0 {
		f.repos = []string{"."}
	}
	return nil
}

// addServices adds the services of --compose to the recipe.
func (f *runFlags) addServices(ctx context.Context, env *command.Env, recipe *launch.Recipe, sources []repo.Source) error {
	if len(f.composeFiles) == 0 {
		return nil
	}
	model, repository, err := checkcmd.LoadCompose(ctx, env.Console, f.composeFiles, f.services)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(sources, func(source repo.Source) bool { return source.Dir == repository }) {
		return fmt.Errorf("--compose %s is in none of the sandbox's repositories", f.composeFiles[0])
	}
	recipe.Services, recipe.ServicesFrom = model, repository
	return nil
}

var notAlphanumeric = regexp.MustCompile(`[^a-z0-9]+`)

// generateName returns a session name such as "shop-k3x7", from a repository's name and a random suffix.
func generateName(repository string) string {
	const maxPrefix = 40
	prefix := notAlphanumeric.ReplaceAllString(strings.ToLower(repository), "-")
	prefix = strings.Trim(prefix[:min(len(prefix), maxPrefix)], "-")
	return cmp.Or(prefix, "run") + "-" + strings.ToLower(rand.Text()[:4])
}
