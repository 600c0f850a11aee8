package main

import (
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sandstile/sandstile/internal/cli"
	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/cli/console"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// newRootCommand returns the command tree for a test that inspects it and runs nothing.
func newRootCommand() *cobra.Command {
	return cli.NewRootCommand(&command.Env{Console: &console.Console{Environ: []string{"HOME=/home/user", `USERPROFILE=C:\Users\user`}}})
}

// The baseline lists every command and flag that has been released, so that none is removed by accident.
func TestCommandsMatchBaseline(t *testing.T) {
	var lines []string
	var walk func(*cobra.Command)
	walk = func(cmd *cobra.Command) {
		lines = append(lines, cmd.CommandPath())
		cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			line := cmd.CommandPath() + " --" + flag.Name
			if flag.NoOptDefVal == "" {
				line += " VALUE"
			}
			lines = append(lines, line)
			if flag.Shorthand != "" {
				lines = append(lines, cmd.CommandPath()+" -"+flag.Shorthand)
			}
		})
		for _, subcommand := range cmd.Commands() {
			walk(subcommand)
		}
	}
	walk(newRootCommand())
	assert.MatchesBaseline(t, "../../baselines/commands.txt", lines)
}
