package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/api/client"
)

func newReloadCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "reload",
		Short: "Apply a changed configuration to the running serve",
		Long: `Have serve read its configuration again, as SIGHUP does. Connections that are
still allowed stay open. If the configuration has a mistake, the old one stays.`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: withServe(func(ctx context.Context, serve *client.Client, _ []string) error {
			reloaded, err := serve.Reload(ctx)
			if err != nil {
				return err
			}
			warn(reloaded.Warnings)
			_, err = fmt.Printf("Reloaded %s.\n", printable(cmp.Or(reloaded.File, "the defaults, since there is no configuration file")))
			return err
		}),
	}
}
