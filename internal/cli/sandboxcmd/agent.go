package sandboxcmd

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/agent"
	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/cli/command"
)

// addAgentFlag adds the --agent of env and exec.
func addAgentFlag(env *command.Env, cmd *cobra.Command, name *string) {
	cmd.Flags().StringVar(name, "agent", "", "also set up the agent with this `name`: "+strings.Join(agent.Builtin().Names(), ", ")+", or one from the configuration")
	_ = cmd.RegisterFlagCompletionFunc("agent", func(cmd *cobra.Command, _ []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
		return env.CompleteAgents(cmd.Context()), cobra.ShellCompDirectiveNoFileComp
	})
}

// addServersAgent is like addAgent, but takes the agent's entry from the server.
func addServersAgent(ctx context.Context, admin *client.Client, sandboxEnv *environment.Environment, name, homeDir string) error {
	if name == "" {
		return nil
	}
	agents, err := admin.Agents(ctx)
	if err != nil {
		return err
	}
	return addAgent(sandboxEnv, agents, name, homeDir)
}

// addAgent adds the variables and home files of the named agent, if there is a name. It leaves out the
// agent's system files, which are meant for the containers of run.
func addAgent(sandboxEnv *environment.Environment, agents agent.Set, name, homeDir string) error {
	if name == "" {
		return nil
	}
	if len(agents) == 0 {
		return fmt.Errorf("--agent %s: the session's export lists no agents; make it again with this version's `serve --export` or `env --for-exec`", name)
	}
	d, err := agents.Find(name)
	if err != nil {
		return fmt.Errorf("--agent: %w", err)
	}
	if _, found := d.Credential(sandboxEnv.AgentCredentials); !found {
		return fmt.Errorf("--agent %s: the session has no credential that %s can use; give it one with a profile among %s", name, d.DisplayName(), strings.Join(d.ProfileNames(), ", "))
	}
	_, err = sandboxEnv.AddAgents(agent.Set{d}, agent.Sandbox{Home: homeDir})
	return err
}
