package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
)

const budgetFlag = "token-budget"

func addBudgetFlag(cmd *cobra.Command, into **int64) {
	cmd.Flags().Func(budgetFlag, "how many `tokens` it may spend in all, like 2M; or \"default\" for the configuration's", func(s string) (err error) {
		if *into = nil; s != "default" {
			*into, err = api.ParseBudget(s)
		}
		return err
	})
	_ = cmd.RegisterFlagCompletionFunc(budgetFlag, cobra.NoFileCompletions)
}

func newSessionSetCommand() *cobra.Command {
	var change api.SessionChange
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "set NAME --token-budget TOKENS",
		Short: "Change an open session's token budget",
		Args: cobra.MatchAll(needs("NAME"), func(cmd *cobra.Command, _ []string) error {
			if !cmd.Flag(budgetFlag).Changed {
				return errors.New("give --" + budgetFlag)
			}
			return nil
		}),
		ValidArgsFunction: completeArgument(sessionsIn(api.StateOpen)),
		RunE: withServe(func(ctx context.Context, serve *client.Client, args []string) error {
			changed, err := serve.ChangeSession(ctx, args[0], change)
			if err != nil {
				return err
			}
			warnIfAny(changed.Warning)
			if asJSON {
				return printJSON(changed)
			}
			if changed.TokenBudget == nil {
				_, err = fmt.Printf("Session %s has no budget, and has spent %s tokens.\n", cell(changed.Name), tokens(changed.Usage))
			} else {
				_, err = fmt.Printf("Session %s has spent %s tokens.\n", cell(changed.Name), spent(changed.Session))
			}
			return err
		}),
	}
	addBudgetFlag(cmd, &change.TokenBudget)
	addJSONFlag(cmd, &asJSON)
	return cmd
}

// tokens marks an estimate with a tilde.
func tokens(u api.Usage) string {
	if u.Estimated {
		return "~" + humanize.Comma(u.Total())
	}
	return humanize.Comma(u.Total())
}

func spent(s api.Session) string {
	if s.TokenBudget == nil {
		return tokens(s.Usage)
	}
	return tokens(s.Usage) + " of " + humanize.Comma(*s.TokenBudget)
}
