package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/changes/patch"
	"github.com/sandstile/sandstile/internal/changes/publish"
	"github.com/sandstile/sandstile/internal/server/state"
)

// leavingFlags are those of both apply and push.
type leavingFlags struct {
	patch.Request
	patch.Consent
}

func (f *leavingFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.Repository, "only", "", "only the repository with this `name` under /repos")
	cmd.Flags().BoolVar(&f.Sensitive, "accept-sensitive", false, "accept changes to what runs by itself: CI, hooks, install scripts, editor tasks, agent settings")
	cmd.Flags().BoolVar(&f.Secrets, "accept-secrets", false, "accept new text that looks like a key, a token or a password")
	addFromFlag(cmd, &f.From)
	addExcludeFlag(cmd, &f.Exclude)
}

func addExcludeFlag(cmd *cobra.Command, paths *[]string) {
	cmd.Flags().StringArrayVar(paths, "exclude", nil, "leave out the file or folder at this `path` in the repository; repeatable")
}

// A proposal is checked in this process, which has the user's terminal, keys and variables.
type proposal struct {
	*patch.Proposal
	serve     *client.Client
	session   string // its id
	kept      api.KeptSandbox
	publisher *publish.Publisher
}

// withProposal is action for a command that checks the changes of the session that it is given.
func withProposal(request *patch.Request, work func(context.Context, proposal) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		return withServeFrom(ensureServe, func(ctx context.Context, serve *client.Client, args []string) error {
			folder, err := stateFolder(cmd)
			if err != nil {
				return err
			}
			p, err := propose(ctx, serve, folder, args[0], *request)
			if err != nil {
				return err
			}
			defer p.Close()
			return work(ctx, p)
		})(cmd, args)
	}
}

func propose(ctx context.Context, serve *client.Client, folder state.Folder, name string, request patch.Request) (_ proposal, err error) {
	of, err := serve.Session(ctx, name)
	if err != nil {
		return proposal{}, err
	}
	if _, err := serve.Kept(ctx, of.ID); err != nil {
		return proposal{}, err
	}
	publisher := &publish.Publisher{Backend: serve, Session: of, Scratch: folder.Scratch(), Interactive: isTerminal(os.Stderr), Warn: warnIfAny, BeforeEnd: func() { say("Ending the session.") }}
	defer func() {
		if err != nil && request.Action == patch.Push && ctx.Err() == nil {
			publisher.RecordFailedPush(ctx, err)
		}
	}()
	changes, err := publisher.Open(ctx)
	if err != nil {
		return proposal{}, err
	}
	defer changes.Close()
	p, err := changes.Check(ctx, request)
	return proposal{p, serve, of.ID, changes.Sandbox, publisher}, err
}

// describe says what would be done, and what the check has found.
func (p proposal) describe() {
	list := func(heading string, lines []string) {
		if len(lines) > 0 {
			say("%s", heading)
		}
		for _, line := range lines {
			say("  %s", line)
		}
	}
	describeCommit := func(c patch.Commit) string { return fmt.Sprintf("%.12s %s", c.ID, c.Subject) }
	for _, r := range p.Reports() {
		if len(r.Refused) > 0 {
			list(r.Name+": Refused:", append(each(r.Refused, patch.Finding.String), r.Notes...))
		} else {
			say("%s: %s", r.Name, r.Summary)
			for _, line := range append(each(r.Files, describeFile), r.Notes...) {
				say("  %s", line)
			}
		}
		list("These are left out, and stay kept:", firstOf(r.Excluded))
		list("It is a merge with:", each(r.Merged, describeCommit))
		list("These are sensitive:", each(r.Sensitive, patch.Finding.String))
		list("These look like secrets:", each(r.Secrets, patch.Finding.String))
		list("These delete work that you had not committed:", each(r.Undone, func(f patch.Finding) string { return f.Path }))
		list("These commits of yours are not on the remote, and would go along:", each(r.Unpushed, describeCommit))
	}
	if len(p.Reports()) == 0 {
		sayNoChanges(p.Request, p.kept)
	}
	sayRest(p.Request, p.kept)
}

// firstOf shortens a list, such as that of an excluded folder's files.
func firstOf(names []string) []string {
	const most = 10
	if len(names) <= most {
		return names
	}
	return append(names[:most:most], fmt.Sprintf("and %d more", len(names)-most))
}

func describeFile(f patch.File) string {
	name, size := f.Path, fmt.Sprintf("+%d -%d", f.Added, f.Removed)
	if f.Was != "" {
		name = f.Was + " -> " + name
	}
	if f.Binary {
		size = "binary"
	}
	return fmt.Sprintf("%-8s %s (%s)", f.Status, name, size)
}

// carry prints what has been done, even if not all could be.
func (p proposal) carry(ctx context.Context, consent patch.Consent) error {
	outcomes, err := p.publisher.Publish(ctx, p.Proposal, consent)
	for _, outcome := range outcomes {
		if outcome.Link != "" {
			outcome.Text += " " + outcome.Link
		}
		fmt.Println(printable(outcome.Text))
	}
	if err != nil {
		return p.withWayOn(err, consent)
	}
	warning, err := p.publisher.EndSessionIfDone(ctx, p.Proposal)
	warnIfAny(warning)
	return err
}
