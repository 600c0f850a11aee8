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

// Automatic says to whose pull requests a push may go without a question. The zero value allows none.
type Automatic struct {
	OwnPullRequests bool     `json:"own_pull_requests"`
	TrustedBots     []string `json:"trusted_bots,omitempty"`
}

const botSuffix = "[bot]"

// Allows returns nil if GitHub says, now, that the source's pull request is one of those, and
// still has the branch that the sandbox started from.
func (a Automatic) Allows(ctx context.Context, source repo.Source) error {
	fix := source.Fix
	switch {
	case !a.OwnPullRequests && len(a.TrustedBots) == 0:
		return errors.New("push.automatic is off in the configuration")
	case fix == nil || fix.PullRequest == 0:
		return errors.New("the session is not for a pull request")
	}
	hub, err := github.Find(ctx, git.User(source.Dir))
	if err != nil {
		return err
	}
	pull, err := hub.PullRequest(ctx, fix.PullRequest)
	if err != nil {
		return err
	}
	home := pull.Head.Repository.FullName
	if sameHome := fix.Fork == "" && hub.Is(home) || fix.Fork != "" && fix.Fork == home; !pull.IsOpen() || !sameHome || pull.Head.Branch != fix.Branch {
		return fmt.Errorf("pull request %d is closed, or has another branch by now", fix.PullRequest)
	}

	author := pull.Author
	if a.trusts(author) {
		return nil
	}
	if a.OwnPullRequests {
		if user, err := hub.User(ctx); err != nil || user.ID != 0 && user.ID == author.ID {
			return err
		}
	}
	return fmt.Errorf("pull request %d is by %s, whom push.automatic does not cover", fix.PullRequest, author.Login)
}

// trusts goes by an account's type too, since a person can take a bot's name without its suffix.
func (a Automatic) trusts(author github.Account) bool {
	return author.Type == "Bot" && slices.ContainsFunc(a.TrustedBots, func(name string) bool {
		return strings.EqualFold(strings.TrimSuffix(name, botSuffix)+botSuffix, author.Login)
	})
}
