package patch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/changes/github"
	"github.com/sandstile/sandstile/internal/changes/repo"
)

// Automatic is the setting push.automatic. It says whose pull requests may be pushed to without asking the user.
// The zero value allows none.
type Automatic struct {
	OwnPullRequests bool     `json:"own_pull_requests"`
	TrustedBots     []string `json:"trusted_bots,omitempty"`
}

// Allows returns nil if the source's pull request may be pushed to automatically. It asks GitHub whether the pull
// request is still open, still has the branch that the sandbox started from, and is by an author that a covers.
func (a Automatic) Allows(ctx context.Context, source repo.Source) error {
	fix := source.Fix
	switch {
	case !a.OwnPullRequests && len(a.TrustedBots) == 0:
		return errors.New("push.automatic is off in the configuration")
	case fix == nil || fix.PullRequest == 0:
		return errors.New("the session is not for a pull request")
	}
	upstream, pull, err := github.FindPullRequest(ctx, git.AsUser(source.Dir), fix.PullRequest)
	if err != nil {
		return err
	}
	headRepository := pull.Head.Repository.FullName
	isSameRepository := upstream.HasName(headRepository)
	if fix.Fork != "" {
		isSameRepository = fix.Fork == headRepository
	}
	if !pull.IsOpen() || !isSameRepository || pull.Head.Branch != fix.Branch {
		return fmt.Errorf("pull request %d is closed, or has another branch by now", fix.PullRequest)
	}

	if a.isTrustedBot(pull.Author) {
		return nil
	}
	if a.OwnPullRequests {
		user, err := upstream.CurrentUser(ctx)
		if err != nil {
			return err
		}
		if user.ID != 0 && user.ID == pull.Author.ID {
			return nil
		}
	}
	return fmt.Errorf("pull request %d is by %s, whom push.automatic does not cover", fix.PullRequest, pull.Author.Login)
}

// isTrustedBot also checks the account's type, because a person can register a bot's name without its suffix.
func (a Automatic) isTrustedBot(author github.Account) bool {
	const suffix = "[bot]"
	return author.Type == "Bot" && slices.ContainsFunc(a.TrustedBots, func(name string) bool {
		return strings.EqualFold(strings.TrimSuffix(name, suffix)+suffix, author.Login)
	})
}
