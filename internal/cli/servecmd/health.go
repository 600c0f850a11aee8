package servecmd

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/cli/command"
)

const healthTimeout = 3 * time.Second

// NewHealthCommand returns the health command.
func NewHealthCommand(env *command.Env) *cobra.Command {
	return &cobra.Command{
		Use:               "health",
		Short:             "Exit with 0 if the server is ready for requests",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: env.WithClient(func(ctx context.Context, admin *client.Client, _ []string) error {
			ctx, cancel := context.WithTimeout(ctx, healthTimeout)
			defer cancel()
			if err := admin.Ready(ctx); err != nil {
				return err
			}
			return env.Resultf("ready")
		}),
	}
}
