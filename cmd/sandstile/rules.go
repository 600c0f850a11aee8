package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
)

var ruleListing = listing[api.Rule]{
	header: []string{"ID", "ACTION", "RULE", "SCOPE", "SESSION", "SOURCE"},
	row: func(r api.Rule) []string {
		return []string{r.ID, string(r.Action), r.Rule, string(r.Scope), r.SessionName, string(r.Source)}
	},
	empty: "There are no rules, so every host is asked about.",
}

func newRulesCommand() *cobra.Command {
	var asJSON bool
	cmd := group("rules", "List the rules in force, or remove one")
	cmd.RunE = withServe(func(ctx context.Context, serve *client.Client, _ []string) error {
		rules, err := serve.Rules(ctx)
		if err != nil {
			return err
		}
		return ruleListing.print(rules, asJSON)
	})
	addJSONFlag(cmd, &asJSON)

	cmd.AddCommand(&cobra.Command{
		Use:               "remove ID",
		Short:             "Remove a rule, and close the connections that only it allowed",
		Args:              needs("ID"),
		ValidArgsFunction: completeArgument(removableRules),
		RunE: withServe(func(ctx context.Context, serve *client.Client, args []string) error {
			warning, err := serve.RemoveRule(ctx, args[0])
			if err != nil {
				return err
			}
			warnIfAny(warning)
			_, err = fmt.Printf("Removed rule %s.\n", cell(args[0]))
			return err
		}),
	})
	return cmd
}
