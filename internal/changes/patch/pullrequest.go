package patch

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/github"
)

// An Opening is the pull request that a new branch gets.
type Opening string

// The openings. None is the same as a draft.
const (
	Draft         Opening = "draft"
	Ready         Opening = "ready"
	NoPullRequest Opening = "none"
)

// openPullRequest falls back on a link if gh is missing, or does not know the repository.
func (p *part) openPullRequest(ctx context.Context, consent Consent, message string) (Outcome, error) {
	t := p.target
	at, err := t.remote.URL(ctx)
	if err != nil {
		return Outcome{}, err
	}
	hub, err := github.Find(ctx, p.user)
	if err != nil {
		instead := Outcome{Text: fmt.Sprintf("%s: No pull request was opened: %s.", p.Name, strings.TrimSuffix(err.Error(), "."))}
		if instead.Link = github.NewPullRequestLink(ctx, p.user, t.remote, t.into, t.branch); instead.Link != "" {
			instead.Text += " This page opens one:"
		}
		return instead, ctx.Err()
	}

	subject, body, _ := strings.Cut(message, "\n")
	if p.source.Issue != 0 {
		body += fmt.Sprintf("\nFor #%d.", p.source.Issue)
	}
	wanted := github.NewPullRequest{
		Head: hub.Owner() + ":" + t.branch, Base: t.into,
		Title: cmp.Or(strings.TrimSpace(consent.Title), subject), Body: strings.TrimSpace(body), Draft: consent.PullRequest != Ready,
	}
	if home, ok := github.ParseAddress(at); ok {
		if home = hub.Current(ctx, home); !hub.Is(home.FullName) { // so it is the user's fork
			wanted.Head, wanted.Base = home.Owner()+":"+t.branch, hub.DefaultBranch
		}
	}
	pull, existed, err := hub.Open(ctx, wanted)
	said := map[bool]string{true: "Opened a draft pull request into %s:", false: "Opened a pull request into %s:"}[wanted.Draft]
	if existed {
		said = "Its pull request into %s is open already:"
	}
	return Outcome{p.Name + ": " + fmt.Sprintf(said, cmp.Or(pull.Base.Branch, wanted.Base)), pull.Link}, err
}
