package runcmd

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/changes/repo"
	"github.com/sandstile/sandstile/internal/changes/task"
	"github.com/sandstile/sandstile/internal/cli/console"
)

// taskFlags name the pull request, issue or branch that a sandbox works on, in its first repository.
type taskFlags struct {
	pullRequest, issue int
	fixBranch          string // from --fix, which only run has
}

func (f *taskFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().Func("pr", "start from the head of the pull request with this `number`, and give the agent its text and comments", parseNumberInto(&f.pullRequest))
	cmd.Flags().Func("issue", "give the agent the text and comments of the issue with this `number`", parseNumberInto(&f.issue))
}

// parseNumberInto returns a flag's parser for a number such as 12 or #12.
func parseNumberInto(number *int) func(string) error {
	return func(text string) error {
		parsed, err := strconv.Atoi(strings.TrimPrefix(text, "#"))
		if err != nil || parsed < 1 {
			return errors.New("give a number, like 12")
		}
		*number = parsed
		return nil
	}
}

// fetch fetches the task's branch and notes the task in source. It returns the text for the agent,
// which is empty if there is no pull request or issue.
func (f *taskFlags) fetch(ctx context.Context, c *console.Console, source *repo.Source, mustBeOpen bool) (text string, err error) {
	source.Issue = f.issue
	isOpen := true
	if f.pullRequest != 0 {
		source.Fix, isOpen, err = task.FetchPullRequest(ctx, source.Dir, f.pullRequest)
	} else if f.fixBranch != "" {
		source.Fix, err = task.FetchBranch(ctx, source.Dir, f.fixBranch)
	}
	if err != nil {
		return "", err
	}
	if mustBeOpen && !isOpen {
		return "", fmt.Errorf("pull request %d is closed, or its fork is gone", f.pullRequest)
	}
	if source.Fix != nil {
		source.Merging = false // A merge in the user's work tree is not copied.
		c.Messagef("%s starts from %s at %.12s, not from your work tree.", source.Name, source.Fix.Branch, source.Fix.Head)
	}
	return task.FetchText(ctx, *source)
}
