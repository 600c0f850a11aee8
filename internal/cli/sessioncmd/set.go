package sessioncmd

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/cli/command"
)

func newSetCommand(env *command.Env) *cobra.Command {
	var change api.SessionChange
	cmd := &cobra.Command{
		Use:   "set NAME --token-budget TOKENS",
		Short: "Change an open session's token budget",
		Args: cobra.MatchAll(command.OneArg("NAME"), func(cmd *cobra.Command, _ []string) error {
			if !cmd.Flag(budgetFlag).Changed {
				return errors.New("give --" + budgetFlag)
			}
			return nil
		}),
		ValidArgsFunction: env.CompleteArg(command.SessionsIn(api.StateOpen)),
		RunE: env.WithClient(func(ctx context.Context, admin *client.Client, args []string) error {
			changed, err := admin.ChangeSession(ctx, args[0], change)
			if err != nil {
				return err
			}
			env.Warn(changed.Warning)
			if env.JSON {
				return env.PrintJSON(changed)
			}
			spent := tokensSpent(changed.Session)
			if changed.TokenBudget == nil {
				return env.Resultf("Session %s has no budget, and has spent %s tokens.", changed.Name, spent)
			}
			return env.Resultf("Session %s has spent %s tokens.", changed.Name, spent)
		}),
	}
	AddBudgetFlag(cmd, &change.TokenBudget)
	return env.WithJSONFlag(cmd)
}
