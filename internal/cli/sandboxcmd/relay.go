package sandboxcmd

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/sandbox/loopback"
)

// NewRelayCommand returns the relay command.
func NewRelayCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "relay FOLDER",
		Short: "Pass the connections of a sandbox that has no network to its sidecar",
		Long: `Run this command in a container that has no network, and let the sandbox join that
container's network namespace. The relay answers DNS at 127.0.0.11, and listens at
10.213.0.2 on the ports 3128, 80 and 443. It also takes the TCP connections to any
port of an outside name. It hands each connection to the
"sandstile serve --sidecar --relay FOLDER" that shares FOLDER with it.

The relay must start as root, with the capabilities NET_ADMIN, NET_RAW, SETGID and
SETUID. It switches to the user 65532 once it is listening.`,
		Example: `  /sandstile/sandstile relay /run/sandstile`,
		Args:    command.OneArg("FOLDER"),
		RunE:    command.Action(func(ctx context.Context, args []string) error { return runRelay(ctx, args[0]) }),
	}
}

func runRelay(ctx context.Context, folder string) error {
	if _, err := os.Stat(folder); err != nil {
		return err
	}
	hostname, err := os.Hostname()
	if err != nil {
		return err
	}
	config := loopback.Config{Self: loopback.SandboxAddr, Hosts: []loopback.Host{{Addr: loopback.SandboxAddr, Names: []string{hostname}}}}
	err = loopback.RunRelay(ctx, config, loopback.HandoverFolder(folder).Forward)
	if ctx.Err() != nil {
		return nil //nolint:nilerr // a signal is the normal way to stop the relay
	}
	return err
}
