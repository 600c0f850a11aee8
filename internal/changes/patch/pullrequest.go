package patch

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/github"
)

// PullRequestKind says which kind of pull request is opened for a new branch.
type PullRequestKind string

// These are the kinds of pull request. The zero value means Draft.
const (
	Draft         PullRequestKind = "draft"
	Ready         PullRequestKind = "ready"
	NoPullRequest PullRequestKind = "none"
)

// openPullRequest opens a pull request for the pushed branch. If gh is missing or does not know the
// repository, it returns a link to the page on which the user can open one.
func (r *repoProposal) openPullRequest(ctx context.Context, consent Consent) (Outcome, error) {
	t := &r.target
	remoteURL, err := t.remote.URL(ctx)
	if err != nil {
		return Outcome{}, err
	}
	upstream, err := github.Find(ctx, r.user)
	if err != nil {
		outcome := Outcome{
			Text: fmt.Sprintf("%s: No pull request was opened: %s.", r.Name, strings.TrimSuffix(err.Error(), ".")),
			Link: github.NewPullRequestLink(ctx, r.user, t.remote, t.baseBranch, t.branch),
		}
		if outcome.Link != "" {
			outcome.Text += " This page opens one:"
		}
		return outcome, ctx.Err()
	}

	subject, body, _ := strings.Cut(r.commitMessage(consent), "\n")
	if r.source.Issue != 0 {
		body += fmt.Sprintf("\nFor #%d.", r.source.Issue)
	}
	request := github.NewPullRequest{
		Head:  upstream.Owner() + ":" + t.branch,
		Base:  t.baseBranch,
		Title: cmp.Or(strings.TrimSpace(consent.Title), subject),
		Body:  strings.TrimSpace(body),
		Draft: consent.PullRequest != Ready,
	}
	if address, ok := github.ParseAddress(remoteURL); ok {
		address = upstream.CurrentAddress(ctx, address)
		if !upstream.HasName(address.FullName) { // The branch is in the user's fork.
			request.Head, request.Base = address.Owner()+":"+t.branch, upstream.DefaultBranch
		}
	}

	pull, existed, err := upstream.OpenPullRequest(ctx, request)
	format := "%s: Opened a pull request into %s:"
	if existed {
		format = "%s: Its pull request into %s is open already:"
	} else if request.Draft {
		format = "%s: Opened a draft pull request into %s:"
	}
	return Outcome{Text: fmt.Sprintf(format, r.Name, cmp.Or(pull.Base.Branch, request.Base)), Link: pull.Link}, err
}
