package runcmd

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/agent/cmdline"
	"github.com/sandstile/sandstile/internal/changes/repo"
	"github.com/sandstile/sandstile/internal/changes/task"
	"github.com/sandstile/sandstile/internal/cli/console"
	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/server/config"
)

// sandboxFlags are the flags that run and resume share. Review takes only those of addSettingsTo.
type sandboxFlags struct {
	unattended, pull, asJSON bool
	acceptSecrets            bool
	// overrides change the settings that come from the configuration, with one function for each flag that was given.
	overrides []func(*sandbox.Settings)
}

func (f *sandboxFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.unattended, "unattended", false, "run as in CI: use no terminal, ask no question and hold no request")
	cmd.Flags().BoolVar(&f.pull, "pull", false, "pull the services' missing images without asking")
	cmd.Flags().BoolVar(&f.asJSON, "json", false, "print the session as JSON on stderr, instead of describing it")
	f.addSettingsTo(cmd)
}

// addSettingsTo adds --accept-secrets, and a flag for each of the sandbox settings that a single run may override.
func (f *sandboxFlags) addSettingsTo(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.acceptSecrets, "accept-secrets", false, "let text that looks like a key or a token into the sandbox without asking")
	usages := map[string]string{
		"image":  "run the sandbox from this `image` (default: an image with Node, git and the agent, built on first use)",
		"cpus":   "let the sandbox use this `number` of processors",
		"memory": "limit the sandbox's memory to this `size`, such as 4GiB",
		"pids":   "limit the sandbox to this `number` of processes and threads",
		"disk":   "end the sandbox when it and its services take up this `size` on the disk, such as 50GiB",
		"idle":   "end the sandbox when nothing has happened for this `duration`",
		"turn":   "end the sandbox when the agent has been active for this `duration` without input",
	}
	for _, key := range config.SandboxKeys() {
		usage, hasFlag := usages[key.Name]
		if !hasFlag {
			continue
		}
		cmd.Flags().Func(key.Name, usage, func(text string) error {
			// The value is checked at once, but can be applied only when the server has sent the configured settings.
			if err := key.Set(new(sandbox.Settings), text); err != nil {
				return err
			}
			f.overrides = append(f.overrides, func(settings *sandbox.Settings) { _ = key.Set(settings, text) })
			return nil
		})
		_ = cmd.RegisterFlagCompletionFunc(key.Name, cobra.NoFileCompletions)
	}
}

// mode returns how the agent is run.
func (f *sandboxFlags) mode(c *console.Console) cmdline.Mode {
	return cmdline.Mode{Unattended: f.unattended, OnTerminal: !f.unattended && c.IsInteractive()}
}

func addNameFlag(cmd *cobra.Command, name *string) {
	cmd.Flags().StringVar(name, "name", "", "give the session this `name` (default: the repository's name with a random suffix)")
}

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
