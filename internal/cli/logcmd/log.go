// Package logcmd implements the log command, which prints a session's Network list as a table, as
// JSON or as CSV. Start with [NewLogCommand].
package logcmd

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/api/duration"
	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/cli/console"
	"github.com/sandstile/sandstile/internal/cli/follow"
	"github.com/sandstile/sandstile/internal/cli/format"
)

type logFlags struct {
	selection              api.RecordFilter
	asCSV, follow, summary bool
}

// NewLogCommand returns the log command.
func NewLogCommand(env *command.Env) *cobra.Command {
	var flags logFlags
	cmd := &cobra.Command{
		Use:   "log [SESSION]",
		Short: "Print a session's Network list",
		Long: `Print a session's Network list, with the oldest request first. Without SESSION,
the session is "default".

With --follow, a slow request may be printed up to three times: while it is
pending, while it is open, and when it has finished.`,
		Example: `  sandstile log --outcome blocked --since 2h
  sandstile log build --summary --csv >hosts.csv`,
		Args:              cobra.MatchAll(cobra.MaximumNArgs(1), command.NotBoth("csv", "json"), command.NotBoth("follow", "summary")),
		ValidArgsFunction: env.CompleteArg(command.SessionsIn(api.StateOpen, api.StateEnded)),
		RunE: env.WithClient(func(ctx context.Context, admin *client.Client, args []string) error {
			session, err := admin.Session(ctx, command.SessionOrDefault(args))
			if err != nil {
				return err
			}
			if flags.summary {
				return printSummary(ctx, env.Console, admin, session, flags)
			}
			return printRecords(ctx, env.Console, admin, session, flags)
		}),
	}
	flags.addTo(cmd)
	return env.WithJSONFlag(cmd)
}

func (f *logFlags) addTo(cmd *cobra.Command) {
	outcomes := []string{string(filter.Pending), string(filter.Allowed), string(filter.Blocked), string(filter.Refused), string(filter.Failed)}
	set := cmd.Flags()
	set.Func("host", "print only requests to this `host`", func(host string) error {
		if f.selection.Host != "" || strings.Contains(host, "*") {
			return errors.New("give one host, with no wildcard; --summary lists them")
		}
		f.selection.Host = host
		return nil
	})
	set.Func("outcome", "print only requests with this `outcome`: "+strings.Join(outcomes, ", "), func(text string) error {
		outcome := strings.ToLower(text)
		if f.selection.Outcome != "" || !slices.Contains(outcomes, outcome) {
			return errors.New("choose one of " + strings.Join(outcomes, ", "))
		}
		f.selection.Outcome = filter.Outcome(outcome)
		return nil
	})
	set.Func("since", "print only requests from this `time` on, such as 2h, 7d, 2026-12-25 or '2026-12-25 09:30'", func(text string) (err error) {
		f.selection.Since, err = parseSince(text, time.Now())
		return err
	})
	set.BoolVarP(&f.follow, "follow", "f", false, "keep running, and print requests as they happen")
	set.BoolVar(&f.summary, "summary", false, "print one line of totals for each host")
	set.BoolVar(&f.asCSV, "csv", false, "print CSV, escaped so that a spreadsheet runs no cell as a formula")
	_ = cmd.RegisterFlagCompletionFunc("outcome", cobra.FixedCompletions(outcomes, cobra.ShellCompDirectiveNoFileComp))
}

// parseSince accepts a duration before now, or a time. A time without a zone is local, as the table's times are.
func parseSince(text string, now time.Time) (time.Time, error) {
	if ago, err := duration.Parse(text); err == nil {
		return now.Add(-time.Duration(ago)), nil
	}
	text = strings.Replace(text, " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if at, err := time.ParseInLocation(layout, text, now.Location()); err == nil {
			return at, nil
		}
	}
	return time.Time{}, errors.New("write how long ago, like 90m or 7d, or a time, like 2026-12-25 or '2026-12-25 09:30'")
}

func printRecords(ctx context.Context, c *console.Console, admin *client.Client, session api.Session, flags logFlags) error {
	table := newRecordTable(c)
	printRecord := table.print
	switch {
	case c.JSON:
		printRecord = func(r api.Record) error { return c.PrintJSON(r) }
	case flags.asCSV:
		writer, err := newCSVWriter[api.Record](c.Out)
		if err != nil {
			return err
		}
		printRecord = func(r api.Record) error { return writer.write(r) }
	}

	printer := newRecordPrinter(flags.selection, printRecord)
	sync := func() error { return printer.sync(ctx, admin, session.ID, flags.follow) }
	if err := sync(); err != nil {
		return err
	}
	if !c.JSON && !flags.asCSV && !table.started {
		c.Messagef("%s", emptyMessage(session, flags.selection))
	}
	if !flags.follow {
		return nil
	}
	return follow.Follower[api.Record]{SessionID: session.ID, EventType: api.RequestEvent, Sync: sync, Update: printer.update}.Run(ctx, admin)
}

func printSummary(ctx context.Context, c *console.Console, admin *client.Client, session api.Session, flags logFlags) error {
	hosts, err := admin.Hosts(ctx, session.ID, flags.selection)
	if err != nil {
		return err
	}
	if flags.asCSV {
		writer, err := newCSVWriter[api.HostSummary](c.Out)
		if err != nil {
			return err
		}
		return writer.write(hosts...)
	}
	return console.Table[api.HostSummary]{
		Header: []string{"HOST", "REQUESTS", "PENDING", "ALLOWED", "BLOCKED", "REFUSED", "FAILED", "SENT", "RECEIVED", "LAST SEEN"},
		Row: func(h api.HostSummary) []string {
			counts := format.Each([]int{h.Requests, h.Pending, h.Allowed, h.Blocked, h.Refused, h.Failed}, strconv.Itoa)
			return slices.Concat([]string{h.Host}, counts, []string{formatBytes(h.BytesSent), formatBytes(h.BytesReceived), format.Time(h.LastSeen)})
		},
		Empty: emptyMessage(session, flags.selection),
	}.Print(c, hosts)
}

func emptyMessage(session api.Session, selection api.RecordFilter) string {
	if selection != (api.RecordFilter{}) {
		return "No request of session " + session.Name + " matches."
	}
	return "The Network list of session " + session.Name + " is empty."
}
