package main

import (
	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/sandbox/sidecar"
)

func newInstallCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "install FOLDER",
		Short: "Copy this program into a folder, as from an init container to its sandbox",
		Args:  needs("FOLDER"),
		RunE:  action(func(_ *cobra.Command, args []string) error { return sidecar.Install(args[0]) }),
	}
}
