package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/sandbox/loopback"
)

func newRelayCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "relay FOLDER",
		Short: "Beside a sandbox that has no network: pass its connections to the sidecar",
		Long: `Run in a container that has no network, and whose network namespace the sandbox joins.
It answers DNS at 127.0.0.11, listens at 10.213.0.2 on the ports 3128, 80 and 443, and
hands each connection to the serve --sidecar --relay FOLDER that shares the folder.

It starts as root with the capabilities NET_ADMIN, NET_RAW, SETGID and SETUID, and
becomes the user 65532 once it is listening.`,
		Example: `  /sandstile/sandstile relay /run/sandstile`,
		Args:    needs("FOLDER"),
		RunE: action(func(cmd *cobra.Command, args []string) error {
			if _, err := os.Stat(args[0]); err != nil {
				return err
			}
			hostname, err := os.Hostname()
			if err != nil {
				return err
			}
			config := loopback.Config{Self: loopback.Sandbox, Hosts: []loopback.Host{{Addr: loopback.Sandbox, Names: []string{hostname}}}}
			if err := loopback.Run(cmd.Context(), config, loopback.Handover(args[0]).Carry); cmd.Context().Err() == nil {
				return err
			}
			return nil
		}),
	}
}
