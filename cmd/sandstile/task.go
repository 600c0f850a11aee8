package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/changes/repo"
	"github.com/sandstile/sandstile/internal/changes/task"
)

// taskFlags say what a sandbox is to work on, in its first repository.
type taskFlags struct {
	pullRequest, issue int
	fix                string
}

func (f *taskFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().Func("pr", "start from the head of the pull request with this `number`, with its text and comments", readNumber(&f.pullRequest))
	cmd.Flags().Func("issue", "give the agent the text and comments of the issue with this `number`", readNumber(&f.issue))
}

func readNumber(into *int) func(string) error {
	return func(text string) (err error) {
		if *into, err = strconv.Atoi(strings.TrimPrefix(text, "#")); err != nil || *into < 1 {
			return errors.New("give a number, like 12")
		}
		return nil
	}
}

// fetch completes source, and returns the text for the agent.
func (f taskFlags) fetch(ctx context.Context, source *repo.Source, mustBeOpen bool) (text string, err error) {
	open := true
	switch source.Issue = f.issue; {
	case f.pullRequest != 0:
		source.Fix, open, err = task.FetchPullRequest(ctx, source.Dir, f.pullRequest)
	case f.fix != "":
		source.Fix, err = task.FetchBranch(ctx, source.Dir, f.fix)
	}
	switch {
	case err != nil:
		return "", err
	case mustBeOpen && !open:
		return "", fmt.Errorf("pull request %d is closed, or its fork is gone", f.pullRequest)
	case source.Fix != nil:
		source.Merging = false
		say("%s starts from %s at %.12s, not from your work tree.", source.Name, source.Fix.Branch, source.Fix.Head)
	}
	return task.FetchText(ctx, *source)
}
