package rulescmd

import (
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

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
