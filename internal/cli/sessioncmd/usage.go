package sessioncmd

import (
	"cmp"
	"context"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/cli/console"
	"github.com/sandstile/sandstile/internal/cli/format"
)

func newUsageCommand(env *command.Env) *cobra.Command {
	return env.WithJSONFlag(&cobra.Command{
		Use:               "usage NAME",
		Short:             "Show the tokens that a session has spent on each model",
		Args:              command.OneArg("NAME"),
		ValidArgsFunction: env.CompleteArg(command.SessionsIn(api.StateOpen, api.StateEnded)),
		RunE: env.WithClient(func(ctx context.Context, admin *client.Client, args []string) error {
			session, err := admin.Session(ctx, args[0])
			if err != nil {
				return err
			}
			rows := session.UsageByModel
			if !env.JSON && session.Models != nil {
				env.Messagef("%s", describeModels(session))
			}
			if !env.JSON && len(rows) > 1 {
				rows = append(rows, api.ModelUsage{Model: "(total)", Usage: session.Usage})
			}
			return console.Table[api.ModelUsage]{
				Header: []string{"MODEL", "INPUT", "OUTPUT", "CACHE READ", "CACHE WRITE", "TOKENS"},
				Row:    usageRow,
				Empty:  "The session has spent no tokens.",
			}.Print(env.Console, rows)
		}),
	})
}

func usageRow(row api.ModelUsage) []string {
	u := row.Usage
	return []string{
		cmp.Or(row.Model, "(other)"),
		humanize.Comma(u.Input), humanize.Comma(u.Output), humanize.Comma(u.CacheRead), humanize.Comma(u.CacheWrite), format.Tokens(u),
	}
}
