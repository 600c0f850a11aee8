package command

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
)

// A CompletionSource asks the running server for the words that a shell can offer.
type CompletionSource func(context.Context, *client.Client) ([]cobra.Completion, error)

// CompleteArg completes a command's only argument from source.
func (e *Env) CompleteArg(source CompletionSource) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return e.complete(cmd.Context(), source), cobra.ShellCompDirectiveNoFileComp
	}
}

// CompleteSessionFlag completes a command's --session flag with the names of the open sessions.
func (e *Env) CompleteSessionFlag(cmd *cobra.Command) {
	_ = cmd.RegisterFlagCompletionFunc("session", func(cmd *cobra.Command, _ []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
		return e.complete(cmd.Context(), SessionsIn(api.StateOpen)), cobra.ShellCompDirectiveNoFileComp
	})
}

// complete ignores errors, because a shell has nowhere to show them.
func (e *Env) complete(ctx context.Context, source CompletionSource) []cobra.Completion {
	admin, err := e.Connect(ctx)
	if err != nil {
		return nil
	}
	defer admin.Close()
	words, _ := source(ctx, admin)
	slices.Sort(words)
	return slices.Compact(words)
}

// SessionsIn offers the names of the sessions that are in one of the states.
func SessionsIn(states ...api.SessionState) CompletionSource {
	return sessionsWhere(func(s api.Session) bool { return slices.Contains(states, s.State) })
}

// SessionsWithChanges offers the names of the sessions whose sandbox's changes are still stored.
func SessionsWithChanges() CompletionSource {
	return sessionsWhere(func(s api.Session) bool { return s.Kept })
}

func sessionsWhere(matches func(api.Session) bool) CompletionSource {
	return func(ctx context.Context, admin *client.Client) ([]cobra.Completion, error) {
		sessions, err := admin.Sessions(ctx)
		var names []cobra.Completion
		for _, s := range sessions {
			if matches(s) {
				names = append(names, s.Name)
			}
		}
		return names, err
	}
}
