// Package rulescmd implements the commands for rules and pending entries: rules, allow, deny,
// pending, explain and suggest. Start with [NewAllowCommand].
package rulescmd

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/cli/console"
	"github.com/sandstile/sandstile/internal/cli/format"
)

// NewRulesCommand returns the rules command with its subcommand.
func NewRulesCommand(env *command.Env) *cobra.Command {
	cmd := command.NewGroup("rules", "List the rules in force, or remove one")
	cmd.RunE = env.WithClient(func(ctx context.Context, admin *client.Client, _ []string) error {
		rules, err := admin.Rules(ctx)
		if err != nil {
			return err
		}
		return console.Table[api.Rule]{
			Header: []string{"ID", "ACTION", "RULE", "SCOPE", "SESSION", "SOURCE"},
			Row: func(r api.Rule) []string {
				return []string{r.ID, string(r.Action), r.Rule, string(r.Scope), r.SessionName, string(r.Source)}
			},
			Empty: "There are no rules, so every host is asked about.",
		}.Print(env.Console, rules)
	})
	cmd.AddCommand(newRemoveCommand(env))
	return env.WithJSONFlag(cmd)
}

func newRemoveCommand(env *command.Env) *cobra.Command {
	return &cobra.Command{
		Use:               "remove ID",
		Short:             "Remove a rule, and close the connections that no other rule allows",
		Args:              command.OneArg("ID"),
		ValidArgsFunction: env.CompleteArg(removableRules),
		RunE: env.WithClient(func(ctx context.Context, admin *client.Client, args []string) error {
			warning, err := admin.RemoveRule(ctx, args[0])
			if err != nil {
				return err
			}
			env.Warn(warning)
			return env.Resultf("Removed rule %s.", args[0])
		}),
	}
}

// removableRules offers the ids of the rules that do not come from the configuration.
func removableRules(ctx context.Context, admin *client.Client) ([]cobra.Completion, error) {
	rules, err := admin.Rules(ctx)
	var ids []cobra.Completion
	for _, rule := range rules {
		if rule.Source != api.SourceConfig {
			ids = append(ids, cobra.CompletionWithDesc(rule.ID, format.Rule(rule)))
		}
	}
	return ids, err
}
