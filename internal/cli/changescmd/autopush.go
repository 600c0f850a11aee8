package changescmd

import (
	"context"
	"errors"
	"fmt"

	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/changes/archive"
	"github.com/sandstile/sandstile/internal/changes/patch"
	"github.com/sandstile/sandstile/internal/changes/repo"
	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/cli/format"
)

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
