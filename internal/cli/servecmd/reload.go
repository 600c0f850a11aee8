package servecmd

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/cli/command"
)

// NewReloadCommand returns the reload command.
func NewReloadCommand(env *command.Env) *cobra.Command {
	return &cobra.Command{
		Use:   "reload",
		Short: "Make the running server read its configuration again",
		Long: `Make the running server read its configuration again, as SIGHUP does. Connections
that are still allowed stay open. If the new configuration has a mistake, the
server keeps the old one.`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: env.WithClient(func(ctx context.Context, admin *client.Client, _ []string) error {
			reloaded, err := admin.Reload(ctx)
			if err != nil {
				return err
			}
			env.Warn(reloaded.Warnings...)
			return env.Resultf("Reloaded %s.", cmp.Or(reloaded.File, "the defaults, since there is no configuration file"))
		}),
	}
}
