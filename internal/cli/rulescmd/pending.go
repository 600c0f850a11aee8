package rulescmd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/cli/console"
	"github.com/sandstile/sandstile/internal/cli/format"
	"github.com/sandstile/sandstile/internal/cli/pendingprompt"
)

// maxRequestWidth is how many characters the table shows of an entry's first request.
const maxRequestWidth = 60

// NewPendingCommand returns the pending command with its subcommand.
func NewPendingCommand(env *command.Env) *cobra.Command {
	var watch bool
	cmd := &cobra.Command{
		Use:               "pending",
		Short:             "List the hosts and paths that are waiting for a decision",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: env.WithClient(func(ctx context.Context, admin *client.Client, _ []string) error {
			switch {
			case !watch:
				return listPending(ctx, env.Console, admin)
			case !env.JSON && env.InIsTerminal && env.OutSupportsANSI():
				return pendingprompt.Run(ctx, env.Console, admin)
			default:
				return watchPending(ctx, env.Console, admin)
			}
		}),
	}
	cmd.Flags().BoolVar(&watch, "watch", false, "keep showing entries as they come and go; on a terminal, decide each one with a single key")
	cmd.AddCommand(newDismissCommand(env))
	return env.WithJSONFlag(cmd)
}

func listPending(ctx context.Context, c *console.Console, admin *client.Client) error {
	entries, err := admin.Pending(ctx)
	if err != nil {
		return err
	}
	table := console.Table[api.Pending]{
		Header: []string{"RULE", "SESSION", "REQUESTS", "HELD", "FIRST SEEN", "FIRST REQUEST", "CAUTION"},
		Row: func(entry api.Pending) []string {
			return []string{
				entry.Rule, entry.SessionName, strconv.Itoa(entry.Count), format.HoldLeft(entry), format.Time(entry.FirstSeen),
				format.TruncateMiddle(format.FirstRequest(entry), maxRequestWidth), joinCautions(entry),
			}
		},
		Empty: "Nothing is pending.",
	}
	if err := table.Print(c, entries); err != nil {
		return err
	}
	if len(entries) > 0 && !c.JSON {
		c.Messagef("To let one through: %s (or --always)", allowCommandLine(entries[0].Rule, entries[0].SessionName))
	}
	return nil
}

func joinCautions(entry api.Pending) string {
	return strings.Join(format.Each(entry.Cautions, func(caution api.Caution) string { return caution.Text }), "; ")
}

func newDismissCommand(env *command.Env) *cobra.Command {
	var selector entrySelector
	cmd := &cobra.Command{
		Use:   "dismiss (RULE | --all)",
		Short: "Drop pending entries without making a rule, and refuse their held requests",
		Args: func(_ *cobra.Command, args []string) (err error) {
			switch {
			case selector.all && len(args) == 0:
				return nil
			case !selector.all && len(args) == 1:
				selector.rule, err = allowlist.ParseRule(args[0])
				return err
			default:
				return errors.New("give either an entry's RULE or --all")
			}
		},
		ValidArgsFunction: env.CompleteArg(pendingRules),
		RunE: env.WithClient(func(ctx context.Context, admin *client.Client, _ []string) error {
			entries, err := admin.Pending(ctx)
			if err != nil {
				return err
			}
			entries = slices.DeleteFunc(entries, func(entry api.Pending) bool { return !selector.matches(entry) })
			if len(entries) == 0 {
				return errors.New("no pending entry matches: `sandstile pending` lists them")
			}
			for _, entry := range entries {
				if err := admin.Dismiss(ctx, entry.ID); err != nil {
					return err
				}
				fmt.Fprintf(env.Out, "Dismissed %s for session %s.\n", console.Escape(entry.Rule), console.Escape(entry.SessionName))
			}
			return nil
		}),
	}
	cmd.Flags().BoolVar(&selector.all, "all", false, "dismiss every pending entry")
	cmd.Flags().StringVar(&selector.session, "session", "", "dismiss only entries of the session with this `name`")
	env.CompleteSessionFlag(cmd)
	return cmd
}

// An entrySelector says which pending entries to dismiss.
type entrySelector struct {
	all     bool
	rule    allowlist.Rule // unused if all is set
	session string         // a name or an id, or "" for every session
}

// matches selects an entry by its exact rule. A bare host selects it too, unless the entry is for one path.
func (s entrySelector) matches(entry api.Pending) bool {
	if s.session != "" && s.session != entry.SessionName && s.session != entry.Session {
		return false
	}
	if s.all || entry.Rule == s.rule.String() {
		return true
	}
	return entry.Kind != api.PendingPath && format.HostRule(entry) == s.rule.String()
}
