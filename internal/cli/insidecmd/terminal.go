package insidecmd

import (
	"context"
	"errors"
	"os/exec"

	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/sandbox/terminal"
)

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
