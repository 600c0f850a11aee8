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

// loadAgents takes the sandbox's agents from the server. A resumed session whose agent has left the
// configuration keeps the entry that it last ran with.
func (r *runner) loadAgents(ctx context.Context) error {
	all, err := r.Serve.Agents(ctx)
	if err != nil {
		return err
	}
	if stored := r.Recipe.Entry; stored != nil && !slices.Contains(all.Names(), stored.Name) {
		r.env.Messagef("The agent %s is no longer in the configuration, so the session keeps its earlier entry.", stored.Name)
		all = all.With(*stored)
	}
	if r.Recipe.Agent != "" {
		r.agent, err = all.Find(r.Recipe.Agent)
		if err != nil {
			return err
		}
		r.Recipe.Entry = &r.agent
	}
	r.Agents = all.InSandboxOf(r.Recipe.Agent)
	r.Recipe.Conversation = r.Agents.Conversation().Keeping(r.Recipe.Conversation)
	return nil
}
