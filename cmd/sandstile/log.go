package main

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
)

var outcomes = []string{string(filter.Pending), string(filter.Allowed), string(filter.Blocked), string(filter.Refused), string(filter.Failed)}

// A format is a table unless one of its fields is set.
type format struct {
	json, csv bool
}

type logFlags struct {
	selection       api.Selection
	format          format
	follow, summary bool
}

func newLogCommand() *cobra.Command {
	var flags logFlags
	cmd := &cobra.Command{
		Use:   "log [SESSION]",
		Short: "Print a session's Network list",
		Long: `Print the Network list of a session ("default" unless named), oldest first.

With --follow, a request that takes a while is printed again as it moves from
pending to open to over.`,
		Example: `  sandstile log --outcome blocked --since 2h
  sandstile log build --summary --csv >hosts.csv`,
		Args:              cobra.MatchAll(cobra.MaximumNArgs(1), notBoth("csv", "json"), notBoth("follow", "summary")),
		ValidArgsFunction: completeArgument(sessionsIn(api.StateOpen, api.StateEnded)),
		RunE: withServe(func(ctx context.Context, serve *client.Client, args []string) error {
			s, err := serve.Session(ctx, sessionArgument(args))
			if err != nil {
				return err
			}
			if flags.summary {
				return printSummary(ctx, serve, s, flags)
			}
			return printLog(ctx, serve, s, flags)
		}),
	}
	set := cmd.Flags()
	set.Func("host", "only requests to this `host`", func(s string) error {
		if flags.selection.Host != "" || strings.Contains(s, "*") {
			return errors.New("give one host, with no wildcard; --summary lists them")
		}
		flags.selection.Host = s
		return nil
	})
	set.Func("outcome", "only those with this `outcome`: "+strings.Join(outcomes, ", "), func(s string) error {
		if s = strings.ToLower(s); !slices.Contains(outcomes, s) || flags.selection.Outcome != "" {
			return errors.New("choose one of " + strings.Join(outcomes, ", "))
		}
		flags.selection.Outcome = filter.Outcome(s)
		return nil
	})
	set.Func("since", "only those from this `time` on, like 2h, 7d, 2026-12-25 or '2026-12-25 09:30'", func(s string) (err error) {
		flags.selection.Since, err = parseSince(s, time.Now())
		return err
	})
	set.BoolVarP(&flags.follow, "follow", "f", false, "keep running, and print requests as they happen")
	set.BoolVar(&flags.summary, "summary", false, "print one line for each host")
	set.BoolVar(&flags.format.csv, "csv", false, "print CSV, in which no cell is a formula")
	addJSONFlag(cmd, &flags.format.json)
	_ = cmd.RegisterFlagCompletionFunc("outcome", cobra.FixedCompletions(outcomes, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

// parseSince reads a time with no zone as a local one, which is how the table shows it.
func parseSince(text string, now time.Time) (time.Time, error) {
	if ago, err := duration.Parse(text); err == nil {
		return now.Add(-time.Duration(ago)), nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if at, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), now.Location()); err == nil {
			return at, nil
		}
	}
	return time.Time{}, errors.New("write how long ago, like 90m or 7d, or a time, like 2026-12-25 or '2026-12-25 09:30'")
}

func printLog(ctx context.Context, serve *client.Client, s api.Session, flags logFlags) error {
	if flags.format.csv {
		if err := printCSV(recordColumns); err != nil {
			return err
		}
	}
	printer := &logPrinter{format: flags.format, table: newLogTable(), selection: flags.selection, unfinished: map[int64]stage{}, explained: map[string]bool{}}
	catchUp := func() error { return printer.catchUp(ctx, serve, s.ID, flags.follow) }
	if err := catchUp(); err != nil {
		return err
	}
	if !printer.printed && flags.format == (format{}) {
		say("%s", flags.nothingIn(s))
	}
	if !flags.follow {
		return nil
	}
	return follower[api.Record]{session: s.ID, events: api.RequestEvent, catchUp: catchUp, show: printer.print}.run(ctx, serve)
}

func (f logFlags) nothingIn(s api.Session) string {
	if f.selection != (api.Selection{}) {
		return "No request of session " + s.Name + " matches."
	}
	return "The Network list of session " + s.Name + " is empty."
}

func printSummary(ctx context.Context, serve *client.Client, s api.Session, flags logFlags) error {
	hosts, err := serve.Hosts(ctx, s.ID, flags.selection)
	if err != nil {
		return err
	}
	if flags.format.csv {
		return printSummaryCSV(hosts)
	}
	return listing[api.HostSummary]{
		header: []string{"HOST", "REQUESTS", "PENDING", "ALLOWED", "BLOCKED", "REFUSED", "FAILED", "SENT", "RECEIVED", "LAST SEEN"},
		row: func(h api.HostSummary) []string {
			return append(hostCounts(h), size(h.BytesSent), size(h.BytesReceived), localTime(h.LastSeen))
		},
		empty: flags.nothingIn(s),
	}.print(hosts, flags.format.json)
}

func hostCounts(h api.HostSummary) []string {
	cells := []string{h.Host}
	for _, count := range []int{h.Requests, h.Pending, h.Allowed, h.Blocked, h.Refused, h.Failed} {
		cells = append(cells, strconv.Itoa(count))
	}
	return cells
}
