package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/changes/repo"
	"github.com/sandstile/sandstile/internal/review"
	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/sandbox/launch"
)

type reviewFlags struct {
	sandboxFlags
	taskFlags
	name, base, model, credential string
	repo                          string
	budget                        *int64
	chat                          bool
}

func newReviewCommand() *cobra.Command {
	var flags reviewFlags
	cmd := &cobra.Command{
		Use:   "review [flags] (claude | codex) [PROMPT]",
		Short: "Have an agent review this repository's changes, with no shell and no way to write",
		Long: `Have an agent review this repository's changes, and print its answer. It runs in a sandbox
with a read-only copy, four tools that only read that, and no host but its provider's.
Before each run that is proved, with no tokens spent. Nothing of the sandbox is kept.`,
		Example: `  sandstile review claude
  sandstile review codex --pr 12 "Is the migration safe?"
  sandstile review claude --chat --base v1.4`,
		Args: cobra.MatchAll(notBoth("base", "pr"), notBlank("base", "model", "credential"), func(_ *cobra.Command, args []string) error {
			switch {
			case len(args) == 0 || !launch.Agent(args[0]).IsKnown():
				return errors.New("name an agent first: claude or codex")
			case len(args) > 2:
				return errors.New("give the PROMPT as one argument, in quotes")
			case len(args) == 2 && strings.TrimSpace(args[1]) == "":
				return errors.New("the PROMPT is empty")
			}
			return nil
		}),
		ValidArgs: []string{string(launch.Claude), string(launch.Codex)},
		RunE: action(func(cmd *cobra.Command, args []string) error {
			return flags.review(cmd, launch.Agent(args[0]), strings.Join(args[1:], ""))
		}),
	}
	f := cmd.Flags()
	f.StringVar(&flags.base, "base", "", baseUsage)
	flags.taskFlags.addTo(cmd)
	f.BoolVar(&flags.chat, "chat", false, "talk with the agent on the terminal")
	f.StringVar(&flags.model, "model", "", "the model's `name` (default: the agent's choice)")
	addRepoFlag(cmd, &flags.repo)
	f.StringVar(&flags.name, "name", "", "the session's `name` (default: the repository's, with a random end)")
	f.StringVar(&flags.credential, "credential", "", "the credential's `name` (default: the only one for the agent)")
	addBudgetFlag(cmd, &flags.budget)
	flags.addSettingsTo(cmd)
	return cmd
}

func (flags *reviewFlags) review(cmd *cobra.Command, agent launch.Agent, prompt string) error {
	ctx := cmd.Context()
	if flags.chat && (!isTerminal(os.Stdin) || !isTerminal(os.Stdout)) {
		return errors.New("--chat needs a terminal")
	}
	sources, err := repo.Find(ctx, []string{flags.repo}, nil)
	if err != nil {
		return err
	}
	text, err := flags.fetch(ctx, &sources[0], false)
	if err != nil {
		return err
	}
	base, err := flags.findBase(ctx, sources[0], prompt != "")
	if err != nil {
		return err
	}

	r, err := prepare(cmd, &flags.sandboxFlags, sandbox.Plan{Repositories: sources, Review: true}, launch.Recipe{Agent: agent})
	if err != nil {
		return err
	}
	defer r.Serve.Close()
	if r.Plan.Settings, err = r.Serve.SandboxSettings(ctx); err != nil {
		return err
	}
	var among []string
	if flags.credential != "" {
		among = []string{flags.credential}
	}
	if err := r.getReady(ctx, among); err != nil {
		return err
	}
	spec := api.SessionSpec{Name: cmp.Or(flags.name, nameAfter(sources[0].Name)), Credentials: []string{r.credential}, TokenBudget: flags.budget}
	if r.Stay, err = r.Serve.OpenSandbox(context.WithoutCancel(ctx), spec, r.Plan); err != nil {
		return err
	}
	r.Task, r.noInput = text, !flags.chat
	job := reviewJob{Agent: agent, Repo: path.Join(sandbox.ReposFolder, sources[0].Name), Base: base.Commit, Model: flags.model, HasTask: text != "", Chat: flags.chat}
	return r.attend(ctx, job.command(prompt))
}

// findBase fails if there would be nothing to do.
func (flags *reviewFlags) findBase(ctx context.Context, source repo.Source, hasPrompt bool) (review.Base, error) {
	base, err := review.FindBase(ctx, source, flags.base)
	if err != nil {
		return base, err
	}
	since := "the repository was made"
	if base.Commit != "" {
		since = fmt.Sprintf("%s (%.12s)", strings.TrimPrefix(base.Name, "remotes/"), base.Commit)
	}
	switch changed, err := base.HasChanges(ctx, source); {
	case err != nil:
		return base, err
	case changed:
		say("The changes are those since %s.", since)
	case hasPrompt || flags.chat:
		say("There are no changes since %s.", since)
	default:
		return base, fmt.Errorf("there are no changes since %s: name another --base, or give a PROMPT", since)
	}
	return base, nil
}
