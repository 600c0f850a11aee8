package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
)

func newDismissCommand() *cobra.Command {
	var (
		all  bool
		name string
		rule allowlist.Rule
	)
	cmd := &cobra.Command{
		Use:   "dismiss (RULE | --all)",
		Short: "Drop pending entries without making a rule, and refuse what they hold",
		Args: func(_ *cobra.Command, args []string) (err error) {
			if len(args) > 1 || all == (len(args) == 1) {
				return errors.New("give either an entry's RULE or --all")
			}
			if !all {
				rule, err = allowlist.ParseRule(args[0])
			}
			return err
		},
		ValidArgsFunction: completeArgument(pendingRules),
		RunE: withServe(func(ctx context.Context, serve *client.Client, _ []string) error {
			entries, err := serve.Pending(ctx)
			if err != nil {
				return err
			}
			entries = slices.DeleteFunc(entries, func(p api.Pending) bool {
				return !all && !isNamedBy(p, rule) || name != "" && name != p.SessionName && name != p.Session
			})
			if len(entries) == 0 {
				return errors.New("no pending entry matches: `sandstile pending` lists them")
			}
			for _, entry := range entries {
				if err := serve.Dismiss(ctx, entry.ID); err != nil {
					return err
				}
				fmt.Printf("Dismissed %s for session %s.\n", printable(entry.Rule), printable(entry.SessionName))
			}
			return nil
		}),
	}
	cmd.Flags().BoolVar(&all, "all", false, "every entry")
	cmd.Flags().StringVar(&name, "session", "", "only those of the session with this `name`")
	_ = cmd.RegisterFlagCompletionFunc("session", completeFlag(sessionsIn(api.StateOpen)))
	return cmd
}

// isNamedBy reports whether rule is the entry's own, or its host unless the entry is for one path.
func isNamedBy(p api.Pending, rule allowlist.Rule) bool {
	return p.Rule == rule.String() || p.Kind != api.PendingPath && wholeHost(p) == rule.String()
}
