package sandboxcmd

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/sandbox/sidecar"
)

// NewInstallCommand returns the install command.
func NewInstallCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "install FOLDER",
		Short: "Copy this program into a folder, such as a volume that a sandbox mounts",
		Args:  command.OneArg("FOLDER"),
		RunE:  command.Action(func(_ context.Context, args []string) error { return sidecar.InstallProgram(args[0]) }),
	}
}
