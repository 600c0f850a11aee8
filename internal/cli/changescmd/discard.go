package changescmd

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/cli/console"
)

// NewDiscardCommand returns the discard command.
func NewDiscardCommand(env *command.Env) *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "discard SESSION",
		Short: "End a sandbox, and permanently delete its changes and conversation",
		Long: `End a sandbox, and permanently delete its changes and conversation. On a terminal,
the command first lists any work that would be deleted, and asks you.`,
		Args:              command.OneArg("SESSION"),
		ValidArgsFunction: env.CompleteArg(command.SessionsWithChanges()),
		RunE: command.WithClientFrom(env.ConnectOrStart, func(ctx context.Context, admin *client.Client, args []string) error {
			return discard(ctx, env.Console, admin, args[0], !yes && env.CanAsk())
		}),
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "discard without asking")
	return cmd
}

// discard either asks first, or says afterwards which work outside the work tree was deleted too.
func discard(ctx context.Context, c *console.Console, admin *client.Client, name string, ask bool) error {
	session, err := admin.Session(ctx, name)
	if err != nil {
		return err
	}
	var (
		tag    string
		stored api.StoredSandbox // left empty if the user is asked
	)
	if session.Kept && ask {
		tag, err = confirmDiscard(ctx, c, admin, session.ID)
		if err != nil {
			return err
		}
	} else if session.Kept {
		stored, _ = admin.StoredSandbox(ctx, session.ID) // Changes that cannot be stored can still be discarded.
	}
	if err := admin.Discard(ctx, session.ID, tag); err != nil {
		return err
	}

	fmt.Fprintf(c.Out, "Discarded the changes of %s. Its Network list stays.\n", console.Cell(name))
	for _, other := range stored.Others {
		c.Messagef("That included %s.", describeOtherWork(other, stored))
	}
	for _, file := range stored.LeftOut {
		c.Messagef("That included %s, which could not be stored.", file.Path)
	}
	return nil
}

// confirmDiscard lists the session's work and asks. It returns the tag of that list, with which
// the server refuses to delete any work that the user has not seen.
func confirmDiscard(ctx context.Context, c *console.Console, admin *client.Client, sessionID string) (tag string, err error) {
	inventory, err := admin.Inventory(ctx, sessionID)
	if err != nil || len(inventory.Items) == 0 {
		return inventory.Tag, err
	}
	c.MessageList("This deletes for good:", inventory.Items)
	return inventory.Tag, c.RequireYes(ctx, "Discard all of that?", "nothing was discarded, since that needs your yes; --yes gives it ahead")
}
