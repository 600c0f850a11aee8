package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
)

func newDiscardCommand() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:               "discard SESSION",
		Short:             "End a sandbox, and delete its changes and conversation for good",
		Long:              "End a sandbox, and delete its changes and conversation for good. On a terminal it first lists\nthe work that would be deleted, if there is any, and asks.",
		Args:              needs("SESSION"),
		ValidArgsFunction: completeArgument(keptSessions),
		RunE: withServeFrom(ensureAnyServe, func(ctx context.Context, serve *client.Client, args []string) error {
			of, err := serve.Session(ctx, args[0])
			if err != nil {
				return err
			}
			var tag string
			var unasked api.KeptSandbox
			if !yes && of.Kept && isTerminal(os.Stdin) && isTerminal(os.Stderr) {
				if tag, err = askToDiscard(ctx, serve, of.ID); err != nil {
					return err
				}
			} else if of.Kept {
				unasked, _ = serve.Kept(ctx, of.ID) // what cannot be stored can still be discarded
			}
			if err := serve.Discard(ctx, of.ID, tag); err != nil {
				return err
			}
			fmt.Printf("Discarded the changes of %s. Its Network list stays.\n", cell(args[0]))
			for _, other := range unasked.Others {
				say("That included %s.", describeOther(other, unasked))
			}
			for _, left := range unasked.LeftOut {
				say("That included %s, which could not be stored.", left.Path)
			}
			return nil
		}),
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "discard without asking")
	return cmd
}

// askToDiscard returns the tag of the work that the user has agreed to lose.
func askToDiscard(ctx context.Context, serve *client.Client, id string) (tag string, _ error) {
	inventory, err := serve.Inventory(ctx, id)
	if err != nil || len(inventory.Items) == 0 {
		return inventory.Tag, err
	}
	say("This deletes for good:")
	for _, item := range inventory.Items {
		say("  %s", item)
	}
	agreed, err := confirm("Discard all of that?")
	if err == nil && !agreed {
		err = errors.New("nothing was discarded, since that needs your yes; --yes gives it ahead")
	}
	return inventory.Tag, err
}
