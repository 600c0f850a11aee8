// Package github reads and opens pull requests through the user's own gh, which keeps their token.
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

// A Repository is the one on GitHub that a checkout's pull requests go to.
type Repository struct {
	Address
	DefaultBranch string // "" with no commit yet
	checkout      git.Git
}

// Find leaves the choice among a checkout's remotes to gh.
func Find(ctx context.Context, checkout git.Git) (Repository, error) {
	out, err := gh(ctx, checkout, nil, "repo", "view", "--json=url,defaultBranchRef")
	if err != nil {
		return Repository{}, err
	}
	var view struct {
		URL              string
		DefaultBranchRef struct{ Name string }
	}
	_ = json.Unmarshal(out, &view) // or it has no URL
	address, ok := ParseAddress(view.URL)
	if !ok {
		return Repository{}, errors.New("gh repo view does not say which repository this is")
	}
	return Repository{address, view.DefaultBranchRef.Name, checkout}, nil
}

func gh(ctx context.Context, checkout git.Git, stdin []byte, args ...string) ([]byte, error) {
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
		said := []string{cmp.Or(strings.Join(strings.Fields(strings.TrimPrefix(stderr.String(), "gh: ")), " "), err.Error())}
		var answer struct{ Errors []struct{ Message string } }
		_ = json.Unmarshal(out, &answer) // GitHub gives its reasons there, if it has any
		for _, reason := range answer.Errors {
			if !strings.Contains(said[0], reason.Message) {
				said = append(said, reason.Message)
			}
		}
		return nil, fmt.Errorf("gh says: %.1000s", strings.Join(said, ": "))
	}
	return out, nil
}

// call makes one of the REST API. Whatever a person or a sandbox wrote is in body, or escaped in path.
func call[T any](ctx context.Context, r Repository, path string, body []byte, options ...string) (pages []T, _ error) {
	if body != nil {
		options = append(options, "--method=POST", "--input=-")
	}
	out, err := gh(ctx, r.checkout, body, append([]string{"api", "--hostname=" + r.Host, path}, options...)...)
	if err != nil {
		return nil, err
	}
	for decoder := json.NewDecoder(bytes.NewReader(out)); len(pages) == 0 || decoder.More(); {
		var page T
		if err := decoder.Decode(&page); err != nil {
			return nil, fmt.Errorf("GitHub's answer cannot be read: %w", err)
		}
		pages = append(pages, page)
	}
	return pages, nil
}

func one[T any](ctx context.Context, r Repository, path string, body []byte) (item T, _ error) {
	pages, err := call[T](ctx, r, path, body)
	if err != nil {
		return item, err
	}
	return pages[0], nil
}

func (r Repository) path(format string, args ...any) string {
	return "repos/" + r.FullName + fmt.Sprintf(format, args...)
}
