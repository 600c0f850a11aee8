package main

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
)

type choices func(context.Context, *client.Client) ([]cobra.Completion, error)

// completeFlag completes a flag's value with what the running serve knows.
func completeFlag(list choices) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
		serve, err := findServe(cmd)
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		defer serve.Close()
		words, _ := list(cmd.Context(), serve) // a shell has nowhere to show an error
		slices.Sort(words)
		return slices.Compact(words), cobra.ShellCompDirectiveNoFileComp
	}
}

// completeArgument is completeFlag for a command's only argument.
func completeArgument(list choices) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return completeFlag(list)(cmd, args, typed)
	}
}

func sessionsIn(states ...api.SessionState) choices {
	return func(ctx context.Context, serve *client.Client) (names []cobra.Completion, err error) {
		sessions, err := serve.Sessions(ctx)
		for _, s := range sessions {
			if slices.Contains(states, s.State) {
				names = append(names, s.Name)
			}
		}
		return names, err
	}
}

func pendingRules(ctx context.Context, serve *client.Client) (rules []cobra.Completion, err error) {
	entries, err := serve.Pending(ctx)
	for _, entry := range entries {
		rules = append(rules, entry.Rule)
	}
	return rules, err
}

// pendingHosts returns the rules that would deny the pending entries.
func pendingHosts(ctx context.Context, serve *client.Client) (rules []cobra.Completion, err error) {
	entries, err := serve.Pending(ctx)
	for _, entry := range entries {
		rules = append(rules, wholeHost(entry))
	}
	return rules, err
}

func removableRules(ctx context.Context, serve *client.Client) (ids []cobra.Completion, err error) {
	rules, err := serve.Rules(ctx)
	for _, rule := range rules {
		if rule.Source != api.SourceConfig {
			ids = append(ids, cobra.CompletionWithDesc(rule.ID, describeRule(rule)))
		}
	}
	return ids, err
}

func keptSessions(ctx context.Context, serve *client.Client) (names []string, err error) {
	sessions, err := serve.Sessions(ctx)
	for _, s := range slices.DeleteFunc(sessions, func(s api.Session) bool { return !s.Kept }) {
		names = append(names, s.Name)
	}
	return names, err
}
