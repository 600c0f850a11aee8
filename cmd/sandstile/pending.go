package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
)

func newPendingCommand() *cobra.Command {
	var watch, asJSON bool
	cmd := &cobra.Command{
		Use:               "pending",
		Short:             "List the hosts and paths that wait for a decision",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: withServe(func(ctx context.Context, serve *client.Client, _ []string) error {
			if watch && !asJSON && isTerminal(os.Stdin) && takesSequences(os.Stdout) {
				return runDesk(ctx, serve)
			}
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
	cmd.Flags().BoolVar(&watch, "watch", false, "keep showing entries as they come and go; on a terminal, decide each with one key")
	addJSONFlag(cmd, &asJSON)
	cmd.AddCommand(newDismissCommand())
	return cmd
}

var pendingListing = listing[api.Pending]{
	header: []string{"RULE", "SESSION", "REQUESTS", "HELD", "FIRST SEEN", "FIRST REQUEST", "CAUTION"},
	row: func(p api.Pending) []string {
		return []string{p.Rule, p.SessionName, strconv.Itoa(p.Count), heldFor(p), localTime(p.FirstSeen), shortened(firstRequest(p), widestRequest), cautionsOf(p)}
	},
	empty: "Nothing is pending.",
}

// widestRequest is how much of an entry's first request a table shows.
const widestRequest = 60

// firstRequest returns the method and path that an entry was made for, or "" if they were not seen.
func firstRequest(p api.Pending) string { return strings.TrimSpace(p.Method + " " + p.Path) }

func heldFor(p api.Pending) string {
	if left := time.Until(p.HeldUntil).Round(time.Second); left > 0 {
		return left.String() + " more"
	}
	return "no longer"
}

func cautionsOf(p api.Pending) string {
	var texts []string
	for _, caution := range p.Cautions {
		texts = append(texts, caution.Text)
	}
	return strings.Join(texts, "; ")
}

func allowCommand(p api.Pending) string {
	return "sandstile allow " + shellWord(p.Rule) + " --session " + p.SessionName
}

// A pendingWatch prints each entry when it appears and when it goes.
type pendingWatch struct {
	asJSON  bool
	waiting map[string]api.Pending // by id
}

func watchPending(ctx context.Context, serve *client.Client, asJSON bool) error {
	w := pendingWatch{asJSON: asJSON, waiting: map[string]api.Pending{}}
	catchUp := func() error { return w.catchUp(ctx, serve) }
	return follower[api.Pending]{events: api.PendingEvent, catchUp: catchUp, show: w.show}.run(ctx, serve)
}

func (w pendingWatch) catchUp(ctx context.Context, serve *client.Client) error {
	entries, err := serve.Pending(ctx)
	if err != nil {
		return err
	}
	if len(entries) == 0 && !w.asJSON {
		say("Nothing is pending yet.")
	}
	for id, gone := range w.waiting {
		if !slices.ContainsFunc(entries, func(p api.Pending) bool { return p.ID == id }) {
			gone.State = allowlist.Settled // or dismissed: the event that said which was missed
			entries = append(entries, gone)
		}
	}
	for _, entry := range entries {
		if err := w.show(entry); err != nil {
			return err
		}
	}
	return nil
}

func (w pendingWatch) show(p api.Pending) error {
	at, next := time.Now(), ""
	switch _, shown := w.waiting[p.ID]; {
	case shown == (p.State == allowlist.Waiting):
		return nil
	case shown:
		delete(w.waiting, p.ID)
	default:
		w.waiting[p.ID] = p
		at, next = p.FirstSeen, "  ->  "+allowCommand(p)
		if len(p.Cautions) > 0 {
			next = "  (" + cautionsOf(p) + ")" + next
		}
	}
	if w.asJSON {
		return printJSON(p)
	}
	_, err := fmt.Println(printable(fmt.Sprintf("%s  %-9s  %s  %s%s", localTime(at), p.State, p.SessionName, p.Rule, next)))
	return err
}
