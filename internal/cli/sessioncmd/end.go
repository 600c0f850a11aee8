package sessioncmd

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/cli/console"
)

// maxConcurrentEnds is how many sessions one command ends at a time.
const maxConcurrentEnds = 32

func newEndCommand(env *command.Env) *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:   "end (NAME | --all)",
		Short: "End a session and close its connections, but keep its Network list",
		Args: func(_ *cobra.Command, args []string) error {
			if all && len(args) != 0 || !all && len(args) != 1 {
				return errors.New("give one NAME, or --all")
			}
			return nil
		},
		ValidArgsFunction: env.CompleteArg(command.SessionsIn(api.StateOpen)),
		RunE: env.WithClient(func(ctx context.Context, admin *client.Client, names []string) error {
			if all {
				open, err := admin.OpenSessions(ctx)
				if err != nil {
					return err
				}
				for _, s := range open {
					names = append(names, s.Name)
				}
			}
			if len(names) == 0 {
				env.Messagef("No session is open.")
			}
			return endSessions(ctx, env.Console, admin, names)
		}),
	}
	cmd.Flags().BoolVar(&all, "all", false, "end every open session")
	return cmd
}

// endSessions ends the sessions concurrently, so that none stays open because the call for
// another one fails, or waits for the disk or for a sandbox's removal.
func endSessions(ctx context.Context, c *console.Console, admin *client.Client, names []string) error {
	warnings := make([]string, len(names))
	errs := make([]error, len(names))
	var calls errgroup.Group
	calls.SetLimit(maxConcurrentEnds)
	for i, name := range names {
		calls.Go(func() error {
			warnings[i], errs[i] = admin.EndSession(ctx, name)
			return nil
		})
	}
	_ = calls.Wait() // The errors are in errs.
	for i, name := range names {
		if errs[i] == nil {
			fmt.Fprintf(c.Out, "Ended session %s.\n", console.Cell(name))
			c.Warn(warnings[i])
		}
	}
	return errors.Join(errs...)
}
