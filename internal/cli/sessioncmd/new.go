package sessioncmd

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/cli/console"
)

// newOpenCommand returns the "session new" command.
func newOpenCommand(env *command.Env) *cobra.Command {
	var flags SpecFlags
	cmd := &cobra.Command{
		Use:               "new NAME",
		Short:             "Open a session with its own password, rules and stand-ins",
		Example:           `  sandstile session new build --allow modules.example.org --allow '*.example.com' --hold 0s`,
		Args:              command.OneArg("NAME"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: env.WithClient(func(ctx context.Context, admin *client.Client, args []string) error {
			spec, err := flags.Spec(env)
			if err != nil {
				return err
			}
			spec.Name = args[0]
			opened, err := admin.OpenSession(ctx, spec)
			if err != nil {
				return err
			}
			env.Warn(opened.Warnings...)
			if env.JSON {
				return env.PrintJSON(opened)
			}
			fmt.Fprintf(env.Out, "Opened session %s (%s).\n", console.Cell(opened.Name), console.Cell(opened.ID))
			printAllowRules(env.Out, spec.Allow)
			if environment.IsProxyURL(opened.ProxyURL) {
				env.Messagef(`Use it with: eval "$(sandstile env %s)"`, opened.Name)
			} else { // The server is a sidecar, whose proxy URL has no password.
				env.Messagef("It has new stand-ins, so start the sandbox's agent again.")
			}
			return nil
		}),
	}
	flags.AddTo(cmd)
	return env.WithJSONFlag(cmd)
}

// printAllowRules prints the first rules in their canonical form, to show how they were understood.
func printAllowRules(out io.Writer, rules []string) {
	const limit = 20
	for _, text := range rules[:min(len(rules), limit)] {
		rule, _ := allowlist.ParseRule(text) // The server has accepted it.
		fmt.Fprintf(out, "  allow %s\n", rule)
	}
	if len(rules) > limit {
		fmt.Fprintf(out, "  and %d more, which `sandstile rules` lists\n", len(rules)-limit)
	}
}
