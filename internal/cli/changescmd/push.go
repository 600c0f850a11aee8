package changescmd

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/changes/archive"
	"github.com/sandstile/sandstile/internal/changes/patch"
	"github.com/sandstile/sandstile/internal/changes/repo"
	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/cli/format"
)

type pushOptions struct {
	consent                   patch.Consent
	yes, ready, noPullRequest bool
}

// NewPushCommand returns the push command.
func NewPushCommand(env *command.Env) *cobra.Command {
	request := patch.Request{Action: patch.Push}
	var options pushOptions
	cmd := &cobra.Command{
		Use:   "push SESSION",
		Short: "Check a sandbox's changes, and push them as one commit in your name",
		Long: `Check a sandbox's changes and show them. Once you agree, push exactly those changes
as one commit, in your name and with your own access. Neither the agent's commits
nor your uncommitted work is sent.

A session that was started with "run --pr" or "run --fix" pushes to its branch and
then ends. Any other session pushes a new branch, and opens a draft pull request
through gh.`,
		Example: `  sandstile push shop-k3x7 -m "Fix the checkout's rounding"
  sandstile push shop-k3x7 --yes --branch rounding --no-pr`,
		Args:              cobra.MatchAll(command.OneArg("SESSION"), command.NotBoth("ready", "no-pr"), command.NotBlank("branch", "message", "title")),
		ValidArgsFunction: env.CompleteArg(command.SessionsWithChanges()),
		RunE:              withProposal(env, &request, func(ctx context.Context, p *proposal) error { return p.confirmAndPush(ctx, options) }),
	}
	set := cmd.Flags()
	set.BoolVarP(&options.yes, "yes", "y", false, "push without showing the diff or asking")
	set.StringVarP(&options.consent.Message, "message", "m", "", "use this `text` as the commit message")
	set.StringVar(&options.consent.Title, "title", "", "use this `text` as the pull request's title (default: the first line of the message)")
	set.StringVar(&request.Branch, "branch", "", "give the new branch this `name` (default: sandstile/SESSION)")
	set.BoolVar(&options.ready, "ready", false, "open the pull request as ready for review, and not as a draft")
	set.BoolVar(&options.noPullRequest, "no-pr", false, "do not open a pull request")
	set.BoolVar(&options.consent.Unpushed, "accept-unpushed", false, "accept that your own unpushed commits are pushed too")
	addSelectionFlags(cmd, &request)
	addConsentFlags(cmd, &options.consent)
	return cmd
}

// confirmAndPush shows the proposal, asks the user unless options.yes is set, and pushes.
func (p *proposal) confirmAndPush(ctx context.Context, options pushOptions) error {
	if len(p.Reports()) == 0 {
		p.printSummary()
		return nil
	}
	consent := options.consent
	if branch := p.FixBranch(); branch != "" && (options.ready || consent.Title != "") {
		return fmt.Errorf("this session pushes to %s and opens no pull request, so it takes no --ready or --title", branch)
	}
	if options.ready {
		consent.PullRequest = patch.Ready
	} else if options.noPullRequest {
		consent.PullRequest = patch.NoPullRequest
	}

	// The user is asked only if a yes would be enough. Unpushed commits get a question of their own.
	yesIsEnough := p.Allows(patch.Consent{Sensitive: consent.Sensitive, Secrets: consent.Secrets, Unpushed: true}) == nil
	if options.yes || p.IsEmpty() || !yesIsEnough {
		return p.showAndPublish(ctx, consent)
	}

	if err := p.printDiff(ctx, p.WriteDiff); err != nil {
		return err
	}
	p.printSummary()
	const refusal = "nothing was pushed, since that needs your yes; --yes gives it ahead"
	if errors.Is(p.Allows(consent), patch.ErrUnpushed) {
		if err := p.console.RequireYes(ctx, "Push your own commits too?", refusal); err != nil {
			return err
		}
		consent.Unpushed = true
	}
	if err := p.console.RequireYes(ctx, "Push this?", refusal); err != nil {
		return err
	}
	return p.publish(ctx, consent)
}

// PushAfterRun makes the push of "run --push", for a session whose pull request is in source. It pushes
// without asking where the configuration allows that. Otherwise it asks if canAsk is set, and fails if not.
func PushAfterRun(ctx context.Context, env *command.Env, admin *client.Client, sessionID string, source repo.Source, canAsk bool) error {
	settings, err := admin.PushSettings(ctx)
	if err != nil {
		return err
	}
	p, err := propose(ctx, env, admin, sessionID, patch.Request{Action: patch.Push})
	if err != nil {
		return err
	}
	defer p.Close()

	otherWork := p.sandbox.Remainder
	if len(p.Reports()) == 0 && !otherWork.IsEmpty() {
		err := notInWorkTreeError(sessionID, otherWork)
		p.publisher.RecordFailedPush(ctx, err)
		return err
	}
	p.sandbox.Remainder = archive.Remainder{} // The end of the run has just listed the other work.

	if len(p.Reports()) == 0 || p.Allows(patch.Consent{}) != nil {
		// This call pushes nothing. It reports that there are no changes, or what they need.
		if err := p.confirmAndPush(ctx, pushOptions{yes: true}); err != nil {
			// The message names the push command, because run has an --accept-secrets of its own.
			return fmt.Errorf("%w; go on with sandstile push %s", err, sessionID)
		}
		return nil
	}

	notAutomatic := settings.Automatic.Allows(ctx, source)
	switch {
	case notAutomatic != nil:
	case len(otherWork.LeftOut) > 0:
		notAutomatic = errors.New("not all of the changes could be stored")
	case p.MayHaveMoreCommits():
		notAutomatic = errors.New("a rebase or the like is unfinished")
	default:
		return p.confirmAndPush(ctx, pushOptions{yes: true})
	}
	if !canAsk {
		err := fmt.Errorf("nothing was pushed, since %w; sandstile push %s shows the changes and asks", notAutomatic, sessionID)
		p.publisher.RecordFailedPush(ctx, err)
		return err
	}
	env.Messagef("The push is not automatic, since %v.", notAutomatic)
	return p.confirmAndPush(ctx, pushOptions{})
}

// notInWorkTreeError reports that all the work is outside the work tree, and names the first
// branch or stash entry that the user could push instead.
func notInWorkTreeError(sessionID string, otherWork archive.Remainder) error {
	err := errors.New("nothing was pushed, since the work is not in the work tree")
	for _, other := range otherWork.Others {
		if other.From != "" {
			return fmt.Errorf("%w; sandstile push %s --from %s pushes %s", err, sessionID, format.ShellWord(other.From), other.Text)
		}
	}
	return err
}
