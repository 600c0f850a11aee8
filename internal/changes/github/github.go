// Package github reads issues and pull requests, and opens pull requests. It does so by running the user's own gh
// program, so Sandstile never handles the user's GitHub token.
//
// Start with [Find], which returns the [Repository] of a checkout. The functions in remotes.go map GitHub
// repositories, including forks and renamed ones, to git remotes.
package github

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/git"
)

// A Repository is the GitHub repository that a checkout's pull requests go to.
type Repository struct {
	Address
	DefaultBranch string // "" if the repository has no commit yet
	checkout      git.Git
}

// Find returns the repository of a checkout. If that has several remotes, gh chooses among them.
func Find(ctx context.Context, checkout git.Git) (Repository, error) {
	out, err := runGH(ctx, checkout, nil, "repo", "view", "--json=url,defaultBranchRef")
	if err != nil {
		return Repository{}, err
	}
	var view struct {
		URL              string
		DefaultBranchRef struct{ Name string }
	}
	_ = json.Unmarshal(out, &view) // Invalid JSON leaves the URL empty, which is reported below.
	address, ok := ParseAddress(view.URL)
	if !ok {
		return Repository{}, errors.New("gh repo view does not say which repository this is")
	}
	return Repository{address, view.DefaultBranchRef.Name, checkout}, nil
}

// runGH runs gh in a checkout, without prompts or colours, and returns its output.
func runGH(ctx context.Context, checkout git.Git, stdin []byte, args ...string) ([]byte, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, "gh", args...)
	cmd.Dir, cmd.Stdin, cmd.Stderr = checkout.Dir, bytes.NewReader(stdin), &stderr
	cmd.Env = append(checkout.Environment(), "GH_PROMPT_DISABLED=1", "GH_NO_UPDATE_NOTIFIER=1", "GH_FORCE_TTY=", "GH_DEBUG=false", "NO_COLOR=1", "CLICOLOR_FORCE=0")
	out, err := cmd.Output()
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case errors.Is(err, exec.ErrNotFound):
		return nil, errors.New("gh is not installed, or not on the PATH")
	case err != nil:
		return nil, fmt.Errorf("gh says: %.1000s", describeFailure(err, stderr.String(), out))
	}
	return out, nil
}

// describeFailure joins gh's message with the reasons that GitHub has given in the response body, if any.
func describeFailure(err error, stderr string, body []byte) string {
	message := strings.Join(strings.Fields(strings.TrimPrefix(stderr, "gh: ")), " ")
	parts := []string{cmp.Or(message, err.Error())}
	var response struct{ Errors []struct{ Message string } }
	_ = json.Unmarshal(body, &response) // Any other body just gives no reasons.
	for _, reason := range response.Errors {
		if !strings.Contains(parts[0], reason.Message) {
			parts = append(parts, reason.Message)
		}
	}
	return strings.Join(parts, ": ")
}

// callAPIPages calls the REST API, and returns each page of the response. It sends a POST if body is not nil. Any text
// from a person or a sandbox must be in body or escaped in path, so that gh cannot take it for an option.
func callAPIPages[T any](ctx context.Context, r Repository, path string, body []byte, options ...string) ([]T, error) {
	args := append([]string{"api", "--hostname=" + r.Host, path}, options...)
	if body != nil {
		args = append(args, "--method=POST", "--input=-")
	}
	out, err := runGH(ctx, r.checkout, body, args...)
	if err != nil {
		return nil, err
	}
	var pages []T
	decoder := json.NewDecoder(bytes.NewReader(out))
	for len(pages) == 0 || decoder.More() {
		var page T
		if err := decoder.Decode(&page); err != nil {
			return nil, fmt.Errorf("GitHub's answer cannot be read: %w", err)
		}
		pages = append(pages, page)
	}
	return pages, nil
}

// callAPI is like callAPIPages for a response that has one page.
func callAPI[T any](ctx context.Context, r Repository, path string, body []byte) (T, error) {
	pages, err := callAPIPages[T](ctx, r, path, body)
	if err != nil {
		var zero T
		return zero, err
	}
	return pages[0], nil
}

// apiPath returns the path of a resource below the repository.
func (r Repository) apiPath(format string, args ...any) string {
	return "repos/" + r.FullName + fmt.Sprintf(format, args...)
}
