package insidecmd

import (
	"context"

	"github.com/sandstile/sandstile/internal/agent/toolsetup"
	"github.com/sandstile/sandstile/internal/cli/command"
)

// startCodex replaces this process with Codex, whose MCP servers then get the proxy variables.
func startCodex(ctx context.Context, env *command.Env, args []string) error {
	codex, err := toolsetup.FindCodex()
	if err != nil {
		return err
	}
	args, err = toolsetup.PassProxyToMCPServers(ctx, codex, args)
	if err != nil {
		env.Messagef("Warning: Codex's MCP servers will not find the proxy, because %v. Name the proxy variables in each server's env_vars.", err)
	}
	return env.Exec(codex, append([]string{codex}, args...), env.Environ)
}
