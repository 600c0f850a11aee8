package rulescmd

import (
	"context"
	"slices"
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/cli/console"
	"github.com/sandstile/sandstile/internal/cli/follow"
	"github.com/sandstile/sandstile/internal/cli/format"
)

// watchPending is "pending --watch" without a terminal. It prints a line when an entry appears, and another when it goes.
func watchPending(ctx context.Context, c *console.Console, admin *client.Client) error {
	w := pendingWatcher{console: c, waiting: map[string]api.Pending{}}
	return follow.Follower[api.Pending]{
		EventType: api.PendingEvent,
		Sync:      func() error { return w.sync(ctx, admin) },
		Update:    w.update,
	}.Run(ctx, admin)
}

type pendingWatcher struct {
	console *console.Console
	waiting map[string]api.Pending // the entries that were last printed as waiting, by id
}

// sync prints how the server's list differs from what has been printed so far.
func (w pendingWatcher) sync(ctx context.Context, admin *client.Client) error {
	entries, err := admin.Pending(ctx)
	if err != nil {
		return err
	}
	if len(entries) == 0 && !w.console.JSON {
		w.console.Messagef("Nothing is pending yet.")
	}
	for id, entry := range w.waiting {
		if !slices.ContainsFunc(entries, func(current api.Pending) bool { return current.ID == id }) {
			// The entry went away while the stream was down, so it is unknown whether it was decided or dismissed.
			entry.State = allowlist.Settled
			entries = append(entries, entry)
		}
	}
	for _, entry := range entries {
		if err := w.update(entry); err != nil {
			return err
		}
	}
	return nil
}

// update prints an entry if it has started or stopped waiting.
func (w pendingWatcher) update(entry api.Pending) error {
	_, wasWaiting := w.waiting[entry.ID]
	isWaiting := entry.State == allowlist.Waiting
	if isWaiting == wasWaiting {
		return nil
	}
	if isWaiting {
		w.waiting[entry.ID] = entry
	} else {
		delete(w.waiting, entry.ID)
	}
	if w.console.JSON {
		return w.console.PrintJSON(entry)
	}

	at, advice := time.Now(), ""
	if isWaiting {
		at = entry.FirstSeen
		if len(entry.Cautions) > 0 {
			advice = "  (" + joinCautions(entry) + ")"
		}
		advice += "  ->  " + allowCommandLine(entry.Rule, entry.SessionName)
	}
	return w.console.Resultf("%s  %-9s  %s  %s%s", format.Time(at), entry.State, entry.SessionName, entry.Rule, advice)
}
