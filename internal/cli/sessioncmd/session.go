// Package sessioncmd implements the session command. Start with [NewSessionCommand].
package sessioncmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/api/duration"
	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/cli/console"
	"github.com/sandstile/sandstile/internal/cli/format"
)

// NewSessionCommand returns the session command with its subcommands.
func NewSessionCommand(env *command.Env) *cobra.Command {
	cmd := command.NewGroup("session", "Open, list, change and end sessions, and delete their records")
	cmd.AddCommand(newOpenCommand(env), newListCommand(env), newUsageCommand(env), newSetCommand(env), newEndCommand(env), newDeleteCommand(env))
	return cmd
}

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

func newSetCommand(env *command.Env) *cobra.Command {
	var budget *int64
	var models []string
	var change api.SessionChange
	cmd := &cobra.Command{
		Use:   "set NAME [--token-budget TOKENS] [--models PATTERNS]",
		Short: "Change an open session's token budget or models",
		Args: cobra.MatchAll(command.OneArg("NAME"), func(cmd *cobra.Command, _ []string) error {
			if cmd.Flag(budgetFlag).Changed {
				change.TokenBudget = &budget
			}
			if cmd.Flag(modelsFlag).Changed {
				change.Models = &models
			}
			if change == (api.SessionChange{}) {
				return errors.New("give --" + budgetFlag + ", --" + modelsFlag + " or both")
			}
			return nil
		}),
		ValidArgsFunction: env.CompleteArg(command.SessionsIn(api.StateOpen)),
		RunE: env.WithClient(func(ctx context.Context, admin *client.Client, args []string) error {
			changed, err := admin.ChangeSession(ctx, args[0], change)
			if err != nil {
				return err
			}
			env.Warn(changed.Warning)
			if env.JSON {
				return env.PrintJSON(changed)
			}
			if change.Models != nil {
				if err := env.Resultf("%s", describeModels(changed.Session)); err != nil || change.TokenBudget == nil {
					return err
				}
			}
			spent := tokensSpent(changed.Session)
			if changed.TokenBudget == nil {
				return env.Resultf("Session %s has no budget, and has spent %s tokens.", changed.Name, spent)
			}
			return env.Resultf("Session %s has spent %s tokens.", changed.Name, spent)
		}),
	}
	AddBudgetFlag(cmd, &budget)
	addModelsFlag(cmd, &models)
	return env.WithJSONFlag(cmd)
}

// describeModels says in a sentence which models a session may use.
func describeModels(s api.Session) string {
	if s.Models == nil {
		return fmt.Sprintf("Session %s may use any model that its credentials allow.", s.Name)
	}
	return fmt.Sprintf("Session %s may use only these models: %s", s.Name, strings.Join(s.Models, ", "))
}

// maxConcurrentEnds is how many sessions one command ends at a time.
const maxConcurrentEnds = 32

func newEndCommand(env *command.Env) *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:   "end (NAME | --all)",
		Short: "End a session and close its connections, but keep its Network list",
		Args: func(_ *cobra.Command, args []string) error {
			if all && len(args) != 0 || !all && len(args) != 1 {
				return errors.New("give one NAME, or --all")
			}
			return nil
		},
		ValidArgsFunction: env.CompleteArg(command.SessionsIn(api.StateOpen)),
		RunE: env.WithClient(func(ctx context.Context, admin *client.Client, names []string) error {
			if all {
				open, err := admin.OpenSessions(ctx)
				if err != nil {
					return err
				}
				for _, s := range open {
					names = append(names, s.Name)
				}
			}
			if len(names) == 0 {
				env.Messagef("No session is open.")
			}
			return endSessions(ctx, env.Console, admin, names)
		}),
	}
	cmd.Flags().BoolVar(&all, "all", false, "end every open session")
	return cmd
}

// endSessions ends the sessions concurrently, so that none stays open because the call for
// another one fails, or waits for the disk or for a sandbox's removal.
func endSessions(ctx context.Context, c *console.Console, admin *client.Client, names []string) error {
	warnings := make([]string, len(names))
	errs := make([]error, len(names))
	var calls errgroup.Group
	calls.SetLimit(maxConcurrentEnds)
	for i, name := range names {
		calls.Go(func() error {
			warnings[i], errs[i] = admin.EndSession(ctx, name)
			return nil
		})
	}
	_ = calls.Wait() // The errors are in errs.
	for i, name := range names {
		if errs[i] == nil {
			fmt.Fprintf(c.Out, "Ended session %s.\n", console.Cell(name))
			c.Warn(warnings[i])
		}
	}
	return errors.Join(errs...)
}

func newDeleteCommand(env *command.Env) *cobra.Command {
	var before time.Time
	cmd := &cobra.Command{
		Use:   "delete NAME",
		Short: "Delete an ended session's Network list to free disk space",
		Long: `Delete the records of a session that has ended. The session's token usage and its
sandbox's changes are not deleted.

With --older-than, the session may still be open. It can then use the freed space
for new records.`,
		Example: `  sandstile session delete build
  sandstile session delete default --older-than 7d`,
		Args:              command.OneArg("NAME"),
		ValidArgsFunction: env.CompleteArg(command.SessionsIn(api.StateEnded)),
		RunE: env.WithClient(func(ctx context.Context, admin *client.Client, args []string) error {
			deleted, err := admin.DeleteRecords(ctx, args[0], before)
			if err != nil {
				return err
			}
			if env.JSON {
				return env.PrintJSON(deleted)
			}
			records := humanize.Comma(int64(deleted.Records)) + " " + english.PluralWord(deleted.Records, "record", "")
			return env.Resultf("Deleted %s of session %s, which frees %s.", records, args[0], format.DiskSize(deleted.Bytes))
		}),
	}
	cmd.Flags().Func("older-than", "delete only the records that are older than this `duration`, such as 7d", func(text string) error {
		age, err := duration.ParseAge(text)
		before = time.Now().Add(-time.Duration(age))
		return err
	})
	_ = cmd.RegisterFlagCompletionFunc("older-than", cobra.NoFileCompletions)
	return env.WithJSONFlag(cmd)
}
