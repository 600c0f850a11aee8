// Package insidecmd implements the commands that Sandstile itself runs inside a sandbox's
// containers: the hidden inside command, which has a subcommand for each [sandbox.Job] and one that
// starts Codex, and tools.
// Start with [NewInsideCommand].
package insidecmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/agent/conversation"
	"github.com/sandstile/sandstile/internal/agent/toolsetup"
	"github.com/sandstile/sandstile/internal/changes/collect"
	"github.com/sandstile/sandstile/internal/changes/repo"
	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/sandbox/disk"
	"github.com/sandstile/sandstile/internal/sandbox/launch"
	"github.com/sandstile/sandstile/internal/sandbox/terminal"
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
		toolsetup.CodexJob:            startCodex,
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
	paths, err := launch.ConversationPaths()
	if err != nil {
		return err
	}
	return conversation.Unpack(env.In, sandbox.HomeFolder, paths)
}

func packConversation(_ context.Context, env *command.Env, _ []string) error {
	paths, err := launch.ConversationPaths()
	if err != nil {
		return err
	}
	return conversation.Pack(env.Out, sandbox.HomeFolder, paths)
}

// watchDisk reports the disk's free space on stdout until its container stops.
func watchDisk(ctx context.Context, env *command.Env, _ []string) error {
	return disk.Watch(ctx, env.Out, path.Dir(sandbox.ProgramPath), "/")
}

// measureDisk prints how many bytes the sandbox uses. Its argument is the limit in bytes. It gives up when stdin ends.
func measureDisk(ctx context.Context, env *command.Env, args []string) error {
	if len(args) != 1 {
		return errors.New("give the limit")
	}
	limit, err := strconv.ParseInt(args[0], 10, 64)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// Nothing can interrupt a read of stdin, so this goroutine may last until the process exits.
	go func() {
		_, _ = io.Copy(io.Discard, env.In)
		cancel()
	}()
	used, err := disk.Measure(ctx, sandbox.MeasuredFolder, "/proc", limit)
	if err != nil {
		return err
	}
	return env.Resultf("%d", used)
}

// foregroundJob is the job that runOnTerminal puts between the terminal and the user's command.
const foregroundJob sandbox.Job = "foreground"

var errNoCommand = errors.New("give a command")

// runOnTerminal runs a command on a new pseudo-terminal, which it connects to the user's terminal over stdin and stdout.
func runOnTerminal(ctx context.Context, env *command.Env, args []string) error {
	if len(args) == 0 {
		return errNoCommand
	}
	args = append([]string{"inside", string(foregroundJob), "--"}, args...)
	code, err := terminal.Serve(env.In, env.Out, exec.CommandContext(context.WithoutCancel(ctx), sandbox.ProgramPath, args...))
	if err != nil {
		return err
	}
	return command.ExitCode(code)
}

// runInForeground runs a command as the terminal's foreground job. Package terminal explains why that takes a process of its own.
func runInForeground(_ context.Context, _ *command.Env, args []string) error {
	if len(args) == 0 {
		return errNoCommand
	}
	code, err := terminal.Foreground(args)
	if err != nil {
		return err
	}
	return command.ExitCode(code)
}
