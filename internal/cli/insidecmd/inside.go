// Package insidecmd implements the commands that Sandstile itself runs inside a sandbox's
// containers: the hidden inside command, which has a subcommand for each [sandbox.Job], and tools.
// Start with [NewInsideCommand].
package insidecmd

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/agent/conversation"
	"github.com/sandstile/sandstile/internal/changes/collect"
	"github.com/sandstile/sandstile/internal/changes/repo"
	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/sandbox/launch"
)

// A jobFunc does the work of one subcommand.
type jobFunc func(ctx context.Context, env *command.Env, args []string) error

// NewInsideCommand returns the inside command. It is hidden, and is not part of the public interface.
func NewInsideCommand(env *command.Env) *cobra.Command {
	cmd := command.NewGroup("inside", "Run one of the jobs of a sandbox's containers")
	cmd.Hidden = true
	for name, job := range map[sandbox.Job]jobFunc{
		sandbox.JobInitVolumes:        initVolumes,
		sandbox.JobCopyRepositories:   copyRepositories,
		sandbox.JobCollectChanges:     collectChanges,
		sandbox.JobUnpackConversation: unpackConversation,
		sandbox.JobPackConversation:   packConversation,
		sandbox.JobRelay:              relayOverStdio,
		sandbox.JobWait:               forwardPortsAndWait,
		sandbox.JobTerminal:           runOnTerminal,
		foregroundJob:                 runInForeground,
		sandbox.JobWatchDisk:          watchDisk,
		sandbox.JobMeasureDisk:        measureDisk,
		sandbox.JobReview:             runReview,
	} {
		cmd.AddCommand(&cobra.Command{
			Use:    string(name),
			Hidden: true,
			RunE:   command.Action(func(ctx context.Context, args []string) error { return job(ctx, env, args) }),
		})
	}
	return cmd
}

func initVolumes(_ context.Context, env *command.Env, _ []string) error {
	return launch.InitVolumes(env.In)
}

func copyRepositories(ctx context.Context, env *command.Env, _ []string) error {
	return repo.Receive(ctx, env.In, sandbox.RepoLayout)
}

// collectChanges writes the repositories' changes to stdout. Its argument is the most bytes of files that it may include.
func collectChanges(ctx context.Context, env *command.Env, args []string) error {
	limit, err := strconv.ParseInt(strings.Join(args, " "), 10, 64)
	if err != nil {
		return fmt.Errorf("reading the room for the changes: %w", err)
	}
	layout := sandbox.RepoLayout
	layout.MaxFileBytes = limit
	return collect.Run(ctx, env.Out, layout)
}

func unpackConversation(_ context.Context, env *command.Env, _ []string) error {
	return conversation.Unpack(env.In, sandbox.HomeFolder)
}

func packConversation(_ context.Context, env *command.Env, _ []string) error {
	return conversation.Pack(env.Out, sandbox.HomeFolder)
}
