package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/changes/patch"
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
		RunE: withProposal(&flags.Request, func(ctx context.Context, p proposal) error {
			if err := p.printUnaccepted(ctx, flags.Consent); err != nil {
				return err
			}
			p.describe()
			return p.carry(ctx, flags.Consent)
		}),
	}
	flags.addTo(cmd)
	cmd.Flags().BoolVar(&flags.Undone, "accept-undone", false, "accept that the changes delete uncommitted work of yours")
	return cmd
}
