package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/api/duration"
)

// endsAtOnce is how many sessions one command ends at a time.
const endsAtOnce = 32

func newSessionEndCommand() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:   "end (NAME | --all)",
		Short: "End a session and close its connections; its Network list stays",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 1 || all == (len(args) == 1) {
				return errors.New("give one NAME, or --all")
			}
			return nil
		},
		ValidArgsFunction: completeArgument(sessionsIn(api.StateOpen)),
		RunE: withServe(func(ctx context.Context, serve *client.Client, names []string) error {
			if all {
				open, err := serve.OpenSessions(ctx)
				if err != nil {
					return err
				}
				for _, s := range open {
					names = append(names, s.Name)
				}
			}
			if len(names) == 0 {
				say("No session is open.")
			}
			return endSessions(ctx, serve, names)
		}),
	}
	cmd.Flags().BoolVar(&all, "all", false, "end every open session")
	return cmd
}

// endSessions ends them side by side, so that none stays open because another's answer
// fails, or waits for the disk or for a sandbox's removal.
func endSessions(ctx context.Context, serve *client.Client, names []string) error {
	warnings, failures := make([]string, len(names)), make([]error, len(names))
	var calls errgroup.Group
	calls.SetLimit(endsAtOnce)
	for i, name := range names {
		calls.Go(func() error {
			warnings[i], failures[i] = serve.EndSession(ctx, name)
			return nil
		})
	}
	_ = calls.Wait() // the failures are kept apart
	for i, name := range names {
		if failures[i] == nil {
			fmt.Printf("Ended session %s.\n", cell(name))
			warnIfAny(warnings[i])
		}
	}
	return errors.Join(failures...)
}

func warnIfAny(warning string) {
	if warning != "" {
		warn([]string{warning})
	}
}

func newSessionDeleteCommand() *cobra.Command {
	var (
		before time.Time
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "delete NAME",
		Short: "Delete an ended session's Network list, and free its room on the disk",
		Long: `Delete the records of a session that has ended. Its usage, and a sandbox's changes, stay.

With --older-than the session may be open, and goes on with the room that is freed.`,
		Example:           "  sandstile session delete build\n  sandstile session delete default --older-than 7d",
		Args:              needs("NAME"),
		ValidArgsFunction: completeArgument(sessionsIn(api.StateEnded)),
		RunE: withServe(func(ctx context.Context, serve *client.Client, args []string) error {
			deleted, err := serve.DeleteRecords(ctx, args[0], before)
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(deleted)
			}
			_, err = fmt.Printf("Deleted %s %s of session %s, which frees %s.\n",
				humanize.Comma(int64(deleted.Records)), english.PluralWord(deleted.Records, "record", ""), cell(args[0]), humanize.IBytes(uint64(deleted.Bytes)))
			return err
		}),
	}
	cmd.Flags().Func("older-than", "only the records that are older than this `duration`, like 7d", func(s string) error {
		age, err := duration.ParseAge(s)
		before = time.Now().Add(-time.Duration(age))
		return err
	})
	_ = cmd.RegisterFlagCompletionFunc("older-than", cobra.NoFileCompletions)
	addJSONFlag(cmd, &asJSON)
	return cmd
}
