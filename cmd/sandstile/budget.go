package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	apiserver "github.com/sandstile/sandstile/internal/api/server"
	"github.com/sandstile/sandstile/internal/server/session"
)

const budgetFlag = "token-budget"

func addBudgetFlag(cmd *cobra.Command, into **int64) {
	cmd.Flags().Func(budgetFlag, "how many `tokens` it may spend in all, like 2M; or \"default\" for the configuration's", func(s string) (err error) {
		if *into = nil; s != "default" {
			*into, err = session.ParseBudget(s)
		}
		return err
	})
	_ = cmd.RegisterFlagCompletionFunc(budgetFlag, cobra.NoFileCompletions)
}

func newSessionSetCommand() *cobra.Command {
	var change session.Change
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
		ValidArgsFunction: completeArgument(sessionsIn(session.Open)),
		RunE: withServe(func(ctx context.Context, serve *apiserver.Client, args []string) error {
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
func tokens(u session.Usage) string {
	if u.Estimated {
		return "~" + humanize.Comma(u.Total())
	}
	return humanize.Comma(u.Total())
}

func spent(s session.Session) string {
	if s.TokenBudget == nil {
		return tokens(s.Usage)
	}
	return tokens(s.Usage) + " of " + humanize.Comma(*s.TokenBudget)
}
