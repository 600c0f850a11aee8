package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/admin"
)

func newDiscardCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "discard SESSION",
		Short:             "End a sandbox, and delete its changes and conversation for good",
		Args:              needs("SESSION"),
		ValidArgsFunction: completeArgument(keptSessions),
		RunE: withServeFrom(ensureAnyServe, func(ctx context.Context, serve *admin.Client, args []string) error {
			if err := serve.Discard(ctx, args[0]); err != nil {
				return err
			}
			fmt.Printf("Discarded the changes of %s. Its Network list stays.\n", cell(args[0]))
			return nil
		}),
	}
}
