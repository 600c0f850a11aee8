// Package command has what all commands share: their environment, the connection to the running
// server, common flags and argument checks, and the errors that decide the exit code.
//
// Start with [Env], which the commands' constructors receive, and [Action].
package command

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/cli/console"
)

// An Env is all that a command knows of the process it runs in. Commands use it in place of
// os.Stdout, os.Getenv and the like, so that a test can run them in its own process.
type Env struct {
	*console.Console
	// Version is the program's version.
	Version string

	stateFlag *string // the value of --state, or nil if it was not given
}

// The program exits with 0 on success, and otherwise with one of these codes or with an [ExitCode].
const (
	ExitFailure = 1
	ExitUsage   = 2
)

// ErrorPrefix begins the line in which the program reports the error that has ended it.
const ErrorPrefix = "sandstile: "

// NoErrorPrefixVariable makes the program leave out [ErrorPrefix]. A command sets it for the server
// that it starts, whose error it quotes in its own.
const NoErrorPrefixVariable = "SANDSTILE_NO_ERROR_PREFIX"

// A Failure is the error of a command that was used correctly. Any other error comes from
// checking flags and arguments, and means wrong usage.
type Failure struct{ error }

// Unwrap returns the error of the command's work.
func (f Failure) Unwrap() error { return f.error }

// An ExitCode is an error that makes the program exit with that code and print nothing. It passes
// on the result of another program.
type ExitCode int

func (c ExitCode) Error() string { return fmt.Sprint("exit status ", int(c)) }

// A RunFunc is the type of [cobra.Command.RunE].
type RunFunc = func(*cobra.Command, []string) error

// Action returns a RunFunc that calls work and marks its error as a [Failure].
func Action(work func(ctx context.Context, args []string) error) RunFunc {
	return func(cmd *cobra.Command, args []string) error {
		if err := work(cmd.Context(), args); err != nil {
			return Failure{err}
		}
		return nil
	}
}

// NewGroup returns a command that only holds subcommands. On its own it prints its help and fails.
func NewGroup(name, short string) *cobra.Command {
	return &cobra.Command{
		Use:                        name,
		Short:                      short,
		SuggestionsMinimumDistance: 2,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			if suggestions := cmd.SuggestionsFor(args[0]); len(suggestions) > 0 {
				return fmt.Errorf("unknown command %q: did you mean %q?", args[0], suggestions[0])
			}
			return fmt.Errorf("unknown command %q", args[0])
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			cmd.SetOut(cmd.ErrOrStderr())
			_ = cmd.Help()
			return errors.New("name a command")
		},
	}
}
