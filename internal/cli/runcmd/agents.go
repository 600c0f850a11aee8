package runcmd

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/agent"
	"github.com/sandstile/sandstile/internal/cli/command"
)

// checkAgentName refuses a name that is no agent's, before anything is started.
func checkAgentName(ctx context.Context, env *command.Env, name string) error {
	if _, err := agent.Builtin().Find(name); err == nil {
		return nil
	}
	agents, err := env.ExpectedAgents(ctx)
	if err != nil {
		return nil //nolint:nilerr // The server will report the cause.
	}
	if _, err := agents.Find(name); err != nil {
		return fmt.Errorf("%w and run `sandstile reload`; put -- before any other command", err)
	}
	return nil
}

// completeAgents completes a command's first argument.
func completeAgents(env *command.Env) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveDefault
		}
		return env.CompleteAgents(cmd.Context()), cobra.ShellCompDirectiveNoFileComp
	}
}

// builtinNames returns the built-in agents for a help text.
func builtinNames() string { return strings.Join(agent.Builtin().Names(), ", ") }

// loadAgents takes the sandbox's agents from the server.
func (r *runner) loadAgents(ctx context.Context) error {
	all, err := r.Serve.Agents(ctx)
	if err != nil {
		return fmt.Errorf("serve does not list its agents: %w; if it is older than this command, run `sandstile stop` and try again", err)
	}
	r.Agents, err = r.Recipe.UseAgents(all)
	if err != nil || r.Recipe.Entry == nil {
		return err
	}
	r.agent = *r.Recipe.Entry
	if !slices.Contains(all.Names(), r.agent.Name) {
		r.env.Messagef("The agent %s is no longer in the configuration, so the session keeps its earlier entry.", r.agent.Name)
	}
	return nil
}
