package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/changes/patch"
	"github.com/sandstile/sandstile/internal/changes/piped"
	"github.com/sandstile/sandstile/internal/changes/repo"
)

type pushFlags struct {
	leavingFlags
	yes, ready, noPullRequest bool
}

func newPushCommand() *cobra.Command {
	flags := pushFlags{leavingFlags: leavingFlags{Request: patch.Request{Action: patch.Push}}}
	cmd := &cobra.Command{
		Use:   "push SESSION",
		Short: "Check a sandbox's changes, and push them as one commit of yours",
		Long: `Check a sandbox's changes, show them, and after your yes push just that, as one commit of
yours and with your own access. Neither the agent's commits nor your uncommitted work is sent.

A session from run --pr or --fix pushes to its branch, and ends. Any other pushes a new branch,
and opens a draft pull request through gh.`,
		Example: `  sandstile push shop-k3x7 -m "Mend the checkout's rounding"
  sandstile push shop-k3x7 --yes --branch rounding --no-pr`,
		Args:              cobra.MatchAll(needs("SESSION"), notBoth("ready", "no-pr"), notBlank("branch", "message", "title")),
		ValidArgsFunction: completeArgument(keptSessions),
		RunE:              withProposal(&flags.Request, flags.push),
	}
	f := cmd.Flags()
	f.BoolVarP(&flags.yes, "yes", "y", false, "push without showing the diff and asking")
	f.StringVarP(&flags.Message, "message", "m", "", "the commit's `text`")
	f.StringVar(&flags.Title, "title", "", "the pull request's `text` (default: the message's first line)")
	f.StringVar(&flags.Branch, "branch", "", "the new branch's `name` (default: sandstile/SESSION)")
	f.BoolVar(&flags.ready, "ready", false, "open the pull request ready for review, not as a draft")
	f.BoolVar(&flags.noPullRequest, "no-pr", false, "open no pull request")
	f.BoolVar(&flags.Unpushed, "accept-unpushed", false, "accept that your own unpushed commits go along")
	flags.addTo(cmd)
	return cmd
}

// notBlank catches a variable that was meant to be set.
func notBlank(flags ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, _ []string) error {
		for _, name := range flags {
			if flag := cmd.Flag(name); flag.Changed && strings.TrimSpace(flag.Value.String()) == "" {
				return fmt.Errorf("--%s is empty", name)
			}
		}
		return nil
	}
}

// push takes a pointer, since its command is given it before the flags are parsed.
func (f *pushFlags) push(ctx context.Context, p proposal) error {
	if len(p.Reports()) == 0 {
		p.describe()
		return nil
	}
	if branch := p.Fixes(); branch != "" && (f.ready || f.Title != "") {
		return fmt.Errorf("this session pushes to %s and opens no pull request, so it takes no --ready or --title", branch)
	}
	consent := f.Consent
	if f.ready {
		consent.PullRequest = patch.Ready
	} else if f.noPullRequest {
		consent.PullRequest = patch.NoPullRequest
	}
	asks := !f.yes && !p.IsEmpty() && p.Allows(patch.Consent{Sensitive: f.Sensitive, Secrets: f.Secrets, Unpushed: true}) == nil
	if asks {
		if err := p.printDiff(ctx); err != nil {
			return err
		}
	} else if err := p.printUnaccepted(ctx, consent); err != nil {
		return err
	}
	if p.describe(); asks {
		questions := []string{"Push this?"}
		if errors.Is(p.Allows(consent), patch.ErrUnpushed) {
			questions, consent.Unpushed = slices.Insert(questions, 0, "Push your own commits too?"), true
		}
		for _, question := range questions {
			if agreed, err := confirm(question); err != nil {
				return err
			} else if !agreed {
				return errors.New("nothing was pushed, since that needs your yes; --yes gives it ahead")
			}
		}
	}
	return p.carry(ctx, consent)
}

func (p proposal) printDiff(ctx context.Context) error {
	return piped.Through(func(w io.Writer) error { return p.WriteDiff(ctx, w) }, printPatch)
}

// pushAfterRun is run --push. Where the push may not be automatic, it asks if it can.
func (r *runner) pushAfterRun(ctx context.Context) error {
	settings, err := r.Serve.PushSettings(ctx)
	if err != nil {
		return err
	}
	p, err := propose(ctx, r.Serve, r.folder, r.Stay.Session.ID, patch.Request{Action: patch.Push})
	if err != nil {
		return err
	}
	defer p.Close()
	rest := p.kept.Rest
	if len(p.Reports()) == 0 && !rest.IsEmpty() {
		err := errors.New("nothing was pushed, since the work is not in the work tree")
		if i := slices.IndexFunc(rest.Others, func(other repo.Other) bool { return other.From != "" }); i >= 0 {
			err = fmt.Errorf("%w; sandstile push %s --from %s pushes %s", err, p.session, shellWord(rest.Others[i].From), rest.Others[i].Text)
		}
		p.publisher.RecordFailedPush(ctx, err)
		return err
	}
	p.kept.Rest = repo.Rest{} // which the end of the run has just named
	if len(p.Reports()) == 0 || p.Allows(patch.Consent{}) != nil {
		err := (&pushFlags{yes: true}).push(ctx, p) // which only says so
		if err != nil {                             // The command is named, since run has an --accept-secrets of its own.
			err = fmt.Errorf("%w; go on with sandstile push %s", err, p.session)
		}
		return err
	}
	barred := settings.Automatic.Allows(ctx, r.Plan.Repositories[0])
	if barred == nil && len(rest.LeftOut) > 0 {
		barred = errors.New("not all of the changes could be stored")
	}
	if barred == nil && p.IsHalfWay() {
		barred = errors.New("a rebase or the like is unfinished")
	}
	switch {
	case barred != nil && !r.mayAsk:
		err := fmt.Errorf("nothing was pushed, since %w; sandstile push %s shows the changes and asks", barred, r.Stay.Session.ID)
		p.publisher.RecordFailedPush(ctx, err)
		return err
	case barred != nil:
		say("The push is not automatic, since %v.", barred)
	}
	return (&pushFlags{yes: barred == nil}).push(ctx, p)
}
