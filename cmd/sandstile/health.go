package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/api/client"
)

const healthTimeout = 3 * time.Second

func newHealthCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "health",
		Short:             "Exit 0 if serve is ready to carry requests",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: withServe(func(ctx context.Context, serve *client.Client, _ []string) error {
			ctx, cancel := context.WithTimeout(ctx, healthTimeout)
			defer cancel()
			if err := serve.Ready(ctx); err != nil {
				return err
			}
			_, err := fmt.Println("ready")
			return err
		}),
	}
}
