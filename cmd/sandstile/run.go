package main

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
	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/sandbox/launch"
)

type runFlags struct {
	sessionFlags
	sandboxFlags
	taskFlags
	push                               bool
	name                               string
	repos, copies, env, notes, service []string
	compose                            pathsFlag
}

func newRunCommand() *cobra.Command {
	var flags runFlags
	var recipe launch.Recipe
	cmd := &cobra.Command{
		Use:   "run [flags] (claude [-- ARGS] | codex [-- ARGS] | -- COMMAND...)",
		Short: "Run an agent on a copy of this repository, in a sandbox whose only way out is the filter",
		Long: `Run an agent or any command in a container, on a copy of this repository. It has no
way into this computer, no real credential, and no way out but the filter. The sandbox is
removed at the end, and its changes are kept: see diff, apply, push, resume and discard.

It needs Docker or Podman, and starts serve in the background if none is running.`,
		Example: `  sandstile run claude
  sandstile run --unattended --allow modules.example.org codex -- "Mend the failing test"
  sandstile run --pr 12 claude -- "Answer the review"
  sandstile run --compose compose.yaml --service db -- bash`,
		Args: func(cmd *cobra.Command, args []string) (err error) {
			if len(flags.service) > 0 && len(flags.compose) == 0 {
				return errors.New("--service needs --compose")
			}
			if flags.unattended && cmd.Flag("hold").Changed {
				return errors.New("--unattended holds nothing, so it takes no --hold")
			}
			if flags.push && flags.pullRequest == 0 {
				return errors.New("--push needs --pr")
			}
			recipe, err = readCommand(args, cmd.ArgsLenAtDash())
			return cmp.Or(err, cobra.MatchAll(notBoth("pr", "fix"), notBlank("fix"))(cmd, args))
		},
		ValidArgs: []string{string(launch.Claude), string(launch.Codex)},
		RunE:      action(func(cmd *cobra.Command, _ []string) error { return runSandbox(cmd, &flags, recipe) }),
	}
	f := cmd.Flags()
	f.StringVar(&flags.name, "name", "", "the session's `name` (default: the repository's, with a random end)")
	flags.sessionFlags.addTo(cmd)
	f.StringArrayVar(&flags.repos, "repo", nil, "a repository's `folder` (repeatable; default: this one)")
	f.StringArrayVar(&flags.copies, "copy", nil, "an ignored `path` to copy in all the same (repeatable)")
	f.StringArrayVar(&flags.env, "env", nil, "a variable for the sandbox, as `NAME` or NAME=VALUE (repeatable)")
	f.StringArrayVar(&flags.notes, "note", nil, "the name or `path` of a note or skill, for this run (repeatable)")
	f.Var(&flags.compose, "compose", "start the services of this Compose `file` beside the sandbox (repeatable: they are merged)")
	f.StringArrayVar(&flags.service, "service", nil, "only the service with this `name`, and what it needs (repeatable)")
	flags.taskFlags.addTo(cmd)
	f.StringVar(&flags.fix, "fix", "", "start from the head of the remote's `branch`, and push only to it")
	f.BoolVar(&flags.push, "push", false, "with --pr: push if the command succeeds, unasked where push.automatic allows")
	flags.sandboxFlags.addTo(cmd)
	_ = cmd.MarkFlagDirname("repo")
	return cmd
}

// readCommand takes the number of arguments before --, or -1 if there is none.
func readCommand(args []string, dash int) (launch.Recipe, error) {
	if dash < 0 {
		dash = len(args)
	}
	switch {
	case len(args) == 0:
		return launch.Recipe{}, errors.New("name an agent, claude or codex, or give a COMMAND after --")
	case dash == 0:
		return launch.Recipe{Args: args}, nil
	case !launch.Agent(args[0]).IsKnown():
		return launch.Recipe{}, fmt.Errorf("%q is no agent: name claude or codex, or put -- before any other command", args[0])
	case dash > 1:
		return launch.Recipe{}, fmt.Errorf("put -- before the arguments for %s", args[0])
	}
	return launch.Recipe{Agent: launch.Agent(args[0]), Args: args[1:]}, nil
}

func runSandbox(cmd *cobra.Command, flags *runFlags, recipe launch.Recipe) error {
	ctx := cmd.Context()
	spec, err := flags.read()
	if err != nil {
		return err
	}
	recipe.Hold, recipe.KeepsWorktrees = spec.Hold, true
	sources, err := flags.readRecipe(ctx, &recipe)
	if err != nil {
		return err
	}
	text, err := flags.fetch(ctx, &sources[0], true)
	if err != nil {
		return err
	}
	r, err := prepare(cmd, &flags.sandboxFlags, sandbox.Plan{Repositories: sources}, recipe)
	if err != nil {
		return err
	}
	defer r.Serve.Close()
	if r.Plan.Settings, err = r.Serve.SandboxSettings(ctx); err != nil {
		return err
	}
	if err := r.getReady(ctx, spec.Credentials); err != nil {
		return err
	}
	if spec.Credentials == nil && recipe.Agent != "" { // it has no use for another agent's
		spec.Credentials = []string{r.credential}
	}

	r.Task, spec.Name = text, cmp.Or(flags.name, nameAfter(sources[0].Name))
	if spec.Hold = recipe.HoldWhen(flags.unattended); r.mayAsk {
		var folders []string
		for _, source := range sources {
			folders = append(folders, source.Dir)
		}
		agreed, err := offerRegistries(ctx, r.folder, folders)
		if err != nil {
			return err
		}
		spec.Allow = append(spec.Allow, agreed...)
	}
	if r.Stay, err = r.Serve.OpenSandbox(context.WithoutCancel(ctx), spec, r.Plan); err != nil {
		return err
	}
	if err := r.attend(ctx, recipe.Command(flags.unattended)); err != nil || !flags.push {
		return err
	}
	return r.pushAfterRun(ctx)
}

// readRecipe completes recipe, and returns the repositories.
func (flags *runFlags) readRecipe(ctx context.Context, recipe *launch.Recipe) ([]repo.Source, error) {
	for _, paths := range [][]string{flags.repos, flags.copies, flags.notes} {
		for i := range paths {
			path, err := readPath(paths[i])
			if err != nil {
				return nil, fmt.Errorf("%q: %w", paths[i], err)
			}
			paths[i] = path
		}
	}
	for i, note := range flags.notes { // a path must hold for a resume too; anything else is a listed note's name
		if _, err := os.Stat(note); err == nil {
			flags.notes[i], _ = filepath.Abs(note)
		}
	}
	if len(flags.repos) == 0 {
		flags.repos = []string{"."}
	}
	sources, err := repo.Find(ctx, flags.repos, flags.copies)
	if recipe.Env, recipe.Notes = flags.env, flags.notes; err != nil || len(flags.compose) == 0 {
		return sources, err
	}

	recipe.Services, recipe.ServicesFrom, err = loadCompose(ctx, flags.compose, flags.service)
	if err == nil && !slices.ContainsFunc(sources, func(s repo.Source) bool { return s.Dir == recipe.ServicesFrom }) {
		err = fmt.Errorf("--compose %s is in none of the sandbox's repositories", flags.compose[0])
	}
	return sources, err
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

func nameAfter(repository string) string {
	start := notInName.ReplaceAllString(strings.ToLower(repository), "-")
	return cmp.Or(strings.Trim(start[:min(len(start), 40)], "-"), "run") + "-" + strings.ToLower(rand.Text()[:4])
}
