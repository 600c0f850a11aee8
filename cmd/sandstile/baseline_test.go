package main

import (
	"fmt"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestNoCommandOrFlagGoes(t *testing.T) {
	var facts []string
	var walk func(*cobra.Command)
	walk = func(cmd *cobra.Command) {
		facts = append(facts, cmd.CommandPath())
		cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			facts = append(facts, fmt.Sprintf("%s --%s%s", cmd.CommandPath(), flag.Name, map[bool]string{true: " VALUE"}[flag.NoOptDefVal == ""]))
			if flag.Shorthand != "" {
				facts = append(facts, cmd.CommandPath()+" -"+flag.Shorthand)
			}
		})
		for _, below := range cmd.Commands() {
			walk(below)
		}
	}
	walk(newRootCommand())
	testnet.WantBaseline(t, "../../baselines/commands.txt", facts)
}
