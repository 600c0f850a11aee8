// Package sessioncmd implements the session command. Start with [NewSessionCommand]; each of its
// subcommands has a file of its own.
package sessioncmd

import (
	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/cli/command"
)

// NewSessionCommand returns the session command with its subcommands.
func NewSessionCommand(env *command.Env) *cobra.Command {
	cmd := command.NewGroup("session", "Open, list, change and end sessions, and delete their records")
	cmd.AddCommand(newOpenCommand(env), newListCommand(env), newSetCommand(env), newEndCommand(env), newDeleteCommand(env))
	return cmd
}
