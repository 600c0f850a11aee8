// Package changescmd implements the commands for a sandbox's changes: diff, apply, push and
// discard. It also makes the push of "run --push".
//
// Start with [NewApplyCommand]. Apply and push check the changes in the command's own process,
// through package publish, because that process has the user's terminal, keys and variables.
package changescmd

import (
	"context"
	"fmt"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/changes/patch"
	"github.com/sandstile/sandstile/internal/changes/patch/diffview"
	"github.com/sandstile/sandstile/internal/changes/publish"
	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/cli/console"
	"github.com/sandstile/sandstile/internal/cli/format"
)

// A proposal is a session's checked changes, ready to be shown to the user and then published.
type proposal struct {
	*patch.Proposal
	console   *console.Console
	publisher *publish.Publisher
	sandbox   api.StoredSandbox
}

// withProposal is like [command.Action], for a command that checks the changes of the session in
// its argument. The request is read when the command runs, after the flags have been parsed.
func withProposal(env *command.Env, request *patch.Request, work func(context.Context, *proposal) error) command.RunFunc {
	return command.WithClientFrom(env.ConnectOrStartLocal, func(ctx context.Context, admin *client.Client, args []string) error {
		p, err := propose(ctx, env, admin, args[0], *request)
		if err != nil {
			return err
		}
		defer p.Close()
		return work(ctx, p)
	})
}

// propose checks a session's changes. If that fails for a push, the failure is recorded with the session.
func propose(ctx context.Context, env *command.Env, admin *client.Client, name string, request patch.Request) (_ *proposal, err error) {
	folder, err := env.StateFolder()
	if err != nil {
		return nil, err
	}
	session, err := admin.Session(ctx, name)
	if err != nil {
		return nil, err
	}
	// A session that has no stored sandbox fails here, so that no failed push is recorded for it.
	if _, err := admin.StoredSandbox(ctx, session.ID); err != nil {
		return nil, err
	}
	publisher := &publish.Publisher{
		Backend:     admin,
		Session:     session,
		Scratch:     folder.Scratch(),
		Interactive: env.ErrIsTerminal,
		Warn:        func(warning string) { env.Warn(warning) },
		BeforeEnd:   func() { env.Messagef("Ending the session.") },
	}
	defer func() {
		if err != nil && request.Action == patch.Push && ctx.Err() == nil {
			publisher.RecordFailedPush(ctx, err)
		}
	}()

	changes, err := publisher.Open(ctx)
	if err != nil {
		return nil, err
	}
	defer changes.Close()
	checked, err := changes.Check(ctx, request)
	if err != nil {
		return nil, err
	}
	return &proposal{Proposal: checked, console: env.Console, publisher: publisher, sandbox: changes.Sandbox}, nil
}

// printSummary says what would be done, and what the check has found.
func (p *proposal) printSummary() {
	c := p.console
	for _, report := range p.Reports() {
		var details []string
		if len(report.Refused) > 0 {
			c.Messagef("%s: Refused:", report.Name)
			details = format.Each(report.Refused, patch.Finding.String)
		} else {
			c.Messagef("%s: %s", report.Name, report.Summary)
			details = format.Each(report.Files, describeFile)
		}
		for _, line := range append(details, report.Notes...) {
			c.Messagef("  %s", line)
		}
		c.MessageList("These are left out, and stay kept:", format.TruncateList(report.Excluded))
		c.MessageList("It is a merge with:", format.Each(report.Merged, describeCommit))
		c.MessageList("These are sensitive:", format.Each(report.Sensitive, patch.Finding.String))
		c.MessageList("These look like secrets:", format.Each(report.Secrets, patch.Finding.String))
		c.MessageList("These delete work that you had not committed:", format.Each(report.Undone, func(f patch.Finding) string { return f.Path }))
		c.MessageList("These commits of yours are not on the remote, and would go along:", format.Each(report.Unpushed, describeCommit))
	}
	if len(p.Reports()) == 0 {
		printNoChanges(c, p.Request, p.sandbox)
	}
	PrintOtherWork(c, p.Request, p.sandbox)
}

func describeCommit(commit patch.Commit) string {
	return fmt.Sprintf("%.12s %s", commit.ID, commit.Subject)
}

func describeFile(file diffview.File) string {
	name := file.Path
	if file.OldPath != "" {
		name = file.OldPath + " -> " + file.Path
	}
	size := fmt.Sprintf("+%d -%d", file.Added, file.Removed)
	if file.Binary {
		size = "binary"
	}
	return fmt.Sprintf("%-8s %s (%s)", file.Status, name, size)
}

// publish applies or pushes the proposal. It prints what has been done even if the rest failed.
func (p *proposal) publish(ctx context.Context, consent patch.Consent) error {
	outcomes, err := p.publisher.Publish(ctx, p.Proposal, consent)
	for _, outcome := range outcomes {
		line := outcome.Text
		if outcome.Link != "" {
			line += " " + outcome.Link
		}
		fmt.Fprintln(p.console.Out, console.Escape(line))
	}
	if err != nil {
		return p.addAdvice(err, consent)
	}
	warning, err := p.publisher.EndSessionIfDone(ctx, p.Proposal)
	p.console.Warn(warning)
	return err
}
