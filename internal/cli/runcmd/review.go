package runcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/changes/repo"
	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/cli/console"
	"github.com/sandstile/sandstile/internal/cli/insidecmd"
	"github.com/sandstile/sandstile/internal/cli/sessioncmd"
	"github.com/sandstile/sandstile/internal/review"
	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/sandbox/launch"
)

type reviewFlags struct {
	sandbox sandboxFlags
	task    taskFlags

	name, repo, base  string
	model, credential string
	budget            *int64
	chat              bool
}

// NewReviewCommand returns the review command.
func NewReviewCommand(env *command.Env) *cobra.Command {
	var flags reviewFlags
	cmd := &cobra.Command{
		Use:   "review [flags] (" + strings.Join(review.Agents(), " | ") + ") [PROMPT]",
		Short: "Have an agent review this repository's changes, with no shell and no way to write",
		Long: `Have an agent review this repository's changes, and print its answer.

The agent runs in a sandbox with a read-only copy of the repository. It has four tools,
which can only read that copy, and it can reach no host except its provider. Sandstile
proves this before every review, without spending tokens. Nothing from the sandbox is
kept.`,
		Example: `  sandstile review claude
  sandstile review codex --pr 12 "Is the migration safe?"
  sandstile review claude --chat --base v1.4`,
		Args:      cobra.MatchAll(command.NotBoth("base", "pr"), command.NotBlank("base", "model", "credential"), validateReviewArgs),
		ValidArgs: review.Agents(),
		RunE: command.Action(func(ctx context.Context, args []string) error {
			var prompt string
			if len(args) == 2 {
				prompt = args[1]
			}
			return runReview(ctx, env, &flags, args[0], prompt)
		}),
	}
	set := cmd.Flags()
	command.AddBaseFlag(cmd, &flags.base)
	flags.task.addTo(cmd)
	set.BoolVar(&flags.chat, "chat", false, "talk with the agent on the terminal")
	set.StringVar(&flags.model, "model", "", "use the model with this `name` (default: the agent's choice)")
	env.AddRepoFlag(cmd, &flags.repo)
	addNameFlag(cmd, &flags.name)
	set.StringVar(&flags.credential, "credential", "", "use the credential with this `name` (default: the agent's only credential)")
	sessioncmd.AddBudgetFlag(cmd, &flags.budget)
	flags.sandbox.addSettingsTo(cmd)
	return cmd
}

func validateReviewArgs(_ *cobra.Command, args []string) error {
	switch {
	case len(args) == 0:
		return errors.New("name an agent first: " + strings.Join(review.Agents(), " or "))
	case len(args) > 2:
		return errors.New("give the PROMPT as one argument, in quotes")
	case len(args) == 2 && strings.TrimSpace(args[1]) == "":
		return errors.New("the PROMPT is empty")
	}
	return review.CheckAgent(args[0])
}

func runReview(ctx context.Context, env *command.Env, flags *reviewFlags, agent, prompt string) error {
	if flags.chat && !env.IsInteractive() {
		return errors.New("--chat needs a terminal")
	}
	sources, err := repo.Find(ctx, []string{flags.repo}, nil)
	if err != nil {
		return err
	}
	source := &sources[0]
	taskText, err := flags.task.fetch(ctx, env.Console, source, false)
	if err != nil {
		return err
	}
	needsChanges := prompt == "" && !flags.chat
	baseCommit, err := findReviewBase(ctx, env.Console, *source, flags.base, needsChanges)
	if err != nil {
		return err
	}

	r, err := newRunner(ctx, env, &flags.sandbox, sandbox.Plan{Repositories: sources, Review: true}, launch.Recipe{Agent: agent})
	if err != nil {
		return err
	}
	defer r.Serve.Close()
	r.Task = taskText
	r.noInput = !flags.chat
	var credentials []string
	if flags.credential != "" {
		credentials = []string{flags.credential}
	}
	if err := r.prepare(ctx, credentials); err != nil {
		return err
	}

	spec := api.SessionSpec{Name: cmp.Or(flags.name, generateName(source.Name)), Credentials: []string{r.agentCredential}, TokenBudget: flags.budget}
	if err := r.openSession(ctx, spec); err != nil {
		return err
	}
	job := insidecmd.ReviewJob{
		Agent:   agent,
		Repo:    path.Join(sandbox.ReposFolder, source.Name),
		Base:    baseCommit,
		Model:   flags.model,
		HasTask: taskText != "",
		Chat:    flags.chat,
	}
	return r.supervise(ctx, job.Command(prompt))
}

// findReviewBase returns the commit that the reviewed changes start from, and tells the user. If
// needsChanges is set, it fails when there are none.
func findReviewBase(ctx context.Context, c *console.Console, source repo.Source, ref string, needsChanges bool) (commit string, err error) {
	base, err := review.FindBase(ctx, source, ref)
	if err != nil {
		return "", err
	}
	hasChanges, err := base.HasChanges(ctx, source)
	if err != nil {
		return "", err
	}
	since := "the repository was made"
	if base.Commit != "" {
		since = fmt.Sprintf("%s (%.12s)", strings.TrimPrefix(base.Name, "remotes/"), base.Commit)
	}
	switch {
	case hasChanges:
		c.Messagef("The changes are those since %s.", since)
	case needsChanges:
		return "", fmt.Errorf("there are no changes since %s: name another --base, or give a PROMPT", since)
	default:
		c.Messagef("There are no changes since %s.", since)
	}
	return base.Commit, nil
}
