package github

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
)

// An Account is a person's or a bot's.
type Account struct {
	ID    int64
	Login string
	Type  string // "User" or "Bot"
}

// User returns the account that gh is signed in to.
func (r Repository) User(ctx context.Context) (Account, error) {
	return one[Account](ctx, r, "user", nil)
}

// A PullRequest is as GitHub gives it.
type PullRequest struct {
	Link       string  `json:"html_url"`
	State      string  // "open" or "closed"
	Author     Account `json:"user"`
	Head, Base Side
}

// A Side is a branch that a pull request leads from, or into.
type Side struct {
	Branch     string `json:"ref"`
	Repository struct {
		FullName string `json:"full_name"` // "" if it has been deleted
	} `json:"repo"`
}

// IsOpen reports whether it is neither merged nor closed.
func (p PullRequest) IsOpen() bool { return p.State == "open" }

// PullRequest returns the one with that number.
func (r Repository) PullRequest(ctx context.Context, number int) (PullRequest, error) {
	pull, err := one[PullRequest](ctx, r, r.path("/pulls/%d", number), nil)
	if err != nil {
		return pull, fmt.Errorf("pull request %d of %s: %w", number, r.FullName, err)
	}
	return pull, nil
}

// A NewPullRequest is one to be opened.
type NewPullRequest struct {
	Head  string `json:"head"` // owner:branch
	Base  string `json:"base"`
	Title string `json:"title"`
	Body  string `json:"body"`
	Draft bool   `json:"draft"`
}

// Open opens a pull request, unless one is open for its head.
func (r Repository) Open(ctx context.Context, wanted NewPullRequest) (_ PullRequest, existed bool, _ error) {
	open, err := one[[]PullRequest](ctx, r, r.path("/pulls?%s", url.Values{"head": {wanted.Head}, "state": {"open"}}.Encode()), nil)
	if err != nil {
		return PullRequest{}, false, err
	}
	if len(open) > 0 {
		return open[0], true, nil
	}
	body, _ := json.Marshal(wanted) // its types cannot fail
	opened, err := one[PullRequest](ctx, r, r.path("/pulls"), body)
	return opened, false, err
}
