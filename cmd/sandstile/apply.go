package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/admin"
	"github.com/sandstile/sandstile/internal/patch"
)

func newApplyCommand() *cobra.Command {
	flags := leavingFlags{Request: patch.Request{Action: patch.Apply}}
	cmd := &cobra.Command{
		Use:   "apply SESSION",
		Short: "Check a sandbox's changes, and put them in your work tree",
		Long: `Check a sandbox's changes, and merge them with your work tree as it is now. Nothing is staged
or committed. If the check refuses a file, or one conflicts, nothing is changed.`,
		Args:              needs("SESSION"),
		ValidArgsFunction: completeArgument(keptSessions),
		RunE: withServeFrom(ensureServe, func(ctx context.Context, serve *admin.Client, args []string) error {
			p, err := propose(ctx, serve, args[0], flags.Request)
			if err != nil {
				return err
			}
			defer p.Close()
			if p.describe(); len(p.Reports()) == 0 {
				say(noChanges)
			}
			return p.carry(ctx, flags.Consent)
		}),
	}
	flags.addTo(cmd)
	cmd.Flags().BoolVar(&flags.Undone, "accept-undone", false, "accept that the changes take back uncommitted work of yours")
	return cmd
}
