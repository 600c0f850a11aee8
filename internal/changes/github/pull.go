package github

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"

	"github.com/sandstile/sandstile/internal/changes/git"
)

// An Account is a GitHub user or bot.
type Account struct {
	ID    int64
	Login string
	Type  string // "User" or "Bot"
}

// CurrentUser returns the account that gh is signed in to.
func (r Repository) CurrentUser(ctx context.Context) (Account, error) {
	return callAPI[Account](ctx, r, "user", nil)
}

// A PullRequest has the fields of a pull request that Sandstile uses.
type PullRequest struct {
	Link       string  `json:"html_url"`
	State      string  // "open" or "closed"
	Author     Account `json:"user"`
	Head, Base Ref
}

// A Ref is the head or the base of a pull request.
type Ref struct {
	Branch     string `json:"ref"`
	Repository struct {
		FullName string `json:"full_name"` // "" if the repository has been deleted
	} `json:"repo"`
}

// IsOpen reports whether the pull request is neither merged nor closed.
func (p PullRequest) IsOpen() bool { return p.State == "open" }

// FindPullRequest returns the repository of a checkout, as [Find] does, and its pull request with the given number.
func FindPullRequest(ctx context.Context, checkout git.Git, number int) (Repository, PullRequest, error) {
	r, err := Find(ctx, checkout)
	if err != nil {
		return Repository{}, PullRequest{}, err
	}
	pull, err := callAPI[PullRequest](ctx, r, r.apiPath("/pulls/%d", number), nil)
	if err != nil {
		return Repository{}, PullRequest{}, fmt.Errorf("pull request %d of %s: %w", number, r.FullName, err)
	}
	return r, pull, nil
}

// A NewPullRequest is the request body for opening a pull request.
type NewPullRequest struct {
	Head  string `json:"head"` // in the form owner:branch
	Base  string `json:"base"`
	Title string `json:"title"`
	Body  string `json:"body"`
	Draft bool   `json:"draft"`
}

// OpenPullRequest opens a pull request. If one is already open for the same head, it returns that one instead.
func (r Repository) OpenPullRequest(ctx context.Context, request NewPullRequest) (_ PullRequest, existed bool, _ error) {
	query := url.Values{"head": {request.Head}, "state": {"open"}}
	existing, err := callAPI[[]PullRequest](ctx, r, r.apiPath("/pulls?%s", query.Encode()), nil)
	if err != nil {
		return PullRequest{}, false, err
	}
	if len(existing) > 0 {
		return existing[0], true, nil
	}
	body, _ := json.Marshal(request) // Strings and booleans always encode.
	opened, err := callAPI[PullRequest](ctx, r, r.apiPath("/pulls"), body)
	return opened, false, err
}
