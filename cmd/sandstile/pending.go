package main

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/admin"
	"github.com/sandstile/sandstile/internal/session"
)

func newPendingCommand() *cobra.Command {
	var watch, asJSON bool
	cmd := &cobra.Command{
		Use:               "pending",
		Short:             "List the hosts that wait for a decision",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: withServe(func(ctx context.Context, serve *admin.Client, _ []string) error {
			if watch {
				return watchPending(ctx, serve, asJSON)
			}
			entries, err := serve.Pending(ctx)
			if err != nil {
				return err
			}
			if err = pendingListing.print(entries, asJSON); err == nil && len(entries) > 0 && !asJSON {
				say("To let one through: %s (or --always)", allowCommand(entries[0]))
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&watch, "watch", false, "keep running, and print entries as they come and go")
	addJSONFlag(cmd, &asJSON)
	return cmd
}

var pendingListing = listing[session.Pending]{
	header: []string{"HOST", "SESSION", "REQUESTS", "HELD", "FIRST SEEN", "ID"},
	row: func(p session.Pending) []string {
		held := "no longer"
		if left := time.Until(p.HeldUntil).Round(time.Second); left > 0 {
			held = left.String() + " more"
		}
		return []string{p.Rule, p.SessionName, strconv.Itoa(p.Count), held, localTime(p.FirstSeen), p.ID}
	},
	empty: "Nothing is pending.",
}

func allowCommand(p session.Pending) string {
	return "sandstile allow " + shellWord(p.Rule) + " --session " + p.SessionName
}

// watchPending prints each entry when it appears and when it goes.
func watchPending(ctx context.Context, serve *admin.Client, asJSON bool) error {
	waiting := map[string]bool{}
	show := func(p session.Pending) error {
		isWaiting := p.State == allowlist.Waiting
		if waiting[p.ID] == isWaiting {
			return nil
		}
		at, next := p.FirstSeen, "  ->  "+allowCommand(p)
		if waiting[p.ID] = true; !isWaiting {
			delete(waiting, p.ID)
			at, next = time.Now(), ""
		}
		if asJSON {
			return printJSON(p)
		}
		_, err := fmt.Println(printable(fmt.Sprintf("%s  %-9s  %s  %s%s", localTime(at), p.State, p.SessionName, p.Rule, next)))
		return err
	}
	catchUp := func() error {
		entries, err := serve.Pending(ctx)
		if err == nil && len(entries) == 0 && !asJSON {
			say("Nothing is pending yet.")
		}
		for i := 0; i < len(entries) && err == nil; i++ {
			err = show(entries[i])
		}
		return err
	}
	return follow(ctx, serve, "", admin.PendingEvent, catchUp, show)
}
