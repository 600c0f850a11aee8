package main

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/admin"
	"github.com/sandstile/sandstile/internal/session"
)

func newEnvCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "env [SESSION]",
		Short: "Print the variables that send a shell through a session",
		Long: `Print shell commands that set the proxy, the CA and the stand-ins of a session
("default" unless named), and unset the variables that hold real credentials.

Variables are only advice. They isolate nothing: only a sandbox's network does.`,
		Example:           `  eval "$(sandstile env)"`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeArgument(sessionsIn(session.Open)),
		RunE: withServe(func(ctx context.Context, serve *admin.Client, args []string) error {
			environment, err := serve.Environment(ctx, sessionArgument(args))
			if err != nil {
				return err
			}
			say("Note: this isolates nothing. A program that ignores these variables, or reads your files, is stopped only by a sandbox.")
			if asJSON {
				return printJSON(environment)
			}
			return printShell(environment)
		}),
	}
	addJSONFlag(cmd, &asJSON)
	return cmd
}

func sessionArgument(args []string) string {
	if len(args) == 0 {
		return session.DefaultName
	}
	return args[0]
}

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// printShell checks the names itself, since its output will be run.
func printShell(environment session.Environment) error {
	names := slices.Sorted(maps.Keys(environment.Env))
	for _, name := range slices.Concat(names, environment.Unset) {
		if !variableName.MatchString(name) {
			return fmt.Errorf("serve sent %q as a variable's name", name)
		}
	}
	var script strings.Builder
	for _, name := range environment.Unset {
		fmt.Fprintf(&script, "unset %s\n", name)
	}
	for _, name := range names {
		fmt.Fprintf(&script, "export %s=%s\n", name, shellQuoted(environment.Env[name]))
	}
	_, err := fmt.Print(script.String())
	return err
}
