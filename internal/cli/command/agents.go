package command

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/agent"
	"github.com/sandstile/sandstile/internal/server/config"
)

// ExpectedAgents returns the agents of the running server or, without one, those that a new server would
// have. It starts no server.
func (e *Env) ExpectedAgents(ctx context.Context) (agent.Set, error) {
	if admin, err := e.Connect(ctx); err == nil {
		defer admin.Close()
		return admin.Agents(ctx)
	}
	c, err := config.Load("")
	return c.Agents, err
}

// CompleteAgents returns the agents' names for a shell, which has nowhere to show an error.
func (e *Env) CompleteAgents(ctx context.Context) []cobra.Completion {
	agents, err := e.ExpectedAgents(ctx)
	if err != nil {
		agents = agent.Builtin()
	}
	return agents.Names()
}
