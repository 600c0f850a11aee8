// Package rulescmd implements the commands for rules and pending entries: rules, allow, deny,
// pending, explain and suggest. Start with [NewAllowCommand].
package rulescmd

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/cli/console"
	"github.com/sandstile/sandstile/internal/cli/format"
)

// NewRulesCommand returns the rules command with its subcommand.
func NewRulesCommand(env *command.Env) *cobra.Command {
	cmd := command.NewGroup("rules", "List the rules in force, or remove one")
	cmd.RunE = env.WithClient(func(ctx context.Context, admin *client.Client, _ []string) error {
		rules, err := admin.Rules(ctx)
		if err != nil {
			return err
		}
		return console.Table[api.Rule]{
			Header: []string{"ID", "ACTION", "RULE", "SCOPE", "SESSION", "SOURCE"},
			Row: func(r api.Rule) []string {
				return []string{r.ID, string(r.Action), r.Rule, string(r.Scope), r.SessionName, string(r.Source)}
			},
			Empty: "There are no rules, so every host is asked about.",
		}.Print(env.Console, rules)
	})
	cmd.AddCommand(newRemoveCommand(env))
	return env.WithJSONFlag(cmd)
}

func newRemoveCommand(env *command.Env) *cobra.Command {
	return &cobra.Command{
		Use:               "remove ID",
		Short:             "Remove a rule, and close the connections that no other rule allows",
		Args:              command.OneArg("ID"),
		ValidArgsFunction: env.CompleteArg(removableRules),
		RunE: env.WithClient(func(ctx context.Context, admin *client.Client, args []string) error {
			warning, err := admin.RemoveRule(ctx, args[0])
			if err != nil {
				return err
			}
			env.Warn(warning)
			return env.Resultf("Removed rule %s.", args[0])
		}),
	}
}

// removableRules offers the ids of the rules that do not come from the configuration.
func removableRules(ctx context.Context, admin *client.Client) ([]cobra.Completion, error) {
	rules, err := admin.Rules(ctx)
	var ids []cobra.Completion
	for _, rule := range rules {
		if rule.Source != api.SourceConfig {
			ids = append(ids, cobra.CompletionWithDesc(rule.ID, format.Rule(rule)))
		}
	}
	return ids, err
}

const ruleSyntaxHelp = `A rule has one of these forms:

  example.com        that name, on ports 80 and 443 for an allow and on every port for a deny
  '*.example.com'    every name below example.com, at any depth, but not example.com itself
  example.com:22     that name on one port ('example.com:*' means every port)
  93.184.216.34      that public address, when a client asks for the address itself
  '*'                every public name

An allow rule may also have one of these forms:

  'READ example.com'               downloads only, with no upload, push or publish
  'GET,HEAD example.com/docs/*'    those methods, on paths that start with /docs/
  'POST example.com/*/search'      a * inside a path matches within one segment
  'READ example.com/@acme/*'       an npm scope, however the client encodes it
  'TUNNEL example.com'             that host without inspection, for a client that pins
                                   a certificate or uses a client certificate

You can also paste a URL as the rule.

A deny rule takes precedence over every allow rule.`

// NewAllowCommand returns the allow command.
func NewAllowCommand(env *command.Env) *cobra.Command {
	return newAddRuleCommand(env, allowlist.Allow, "Allow a host, and release the requests that are waiting for it", pendingRules)
}

// NewDenyCommand returns the deny command.
func NewDenyCommand(env *command.Env) *cobra.Command {
	return newAddRuleCommand(env, allowlist.Deny, "Deny a host, and close the connections to it", pendingHosts)
}

func newAddRuleCommand(env *command.Env, action allowlist.Action, short string, completions command.CompletionSource) *cobra.Command {
	var (
		session string
		always  bool
	)
	cmd := &cobra.Command{
		Use:   string(action) + " RULE (--session NAME | --always)",
		Short: short,
		Long:  short + ".\n\n" + ruleSyntaxHelp,
		Args: cobra.MatchAll(command.OneArg("RULE"), func(*cobra.Command, []string) error {
			if always && session != "" || !always && session == "" {
				return errors.New("give either --session NAME or --always")
			}
			return nil
		}),
		ValidArgsFunction: env.CompleteArg(completions),
		RunE: env.WithClient(func(ctx context.Context, admin *client.Client, args []string) error {
			decision := api.Decision{Action: action, Scope: api.ScopeSession}
			if always {
				decision.Scope = api.ScopeAlways
			}
			added, err := admin.AddRule(ctx, api.RuleSpec{Rule: args[0], Decision: decision, Session: session})
			if err != nil {
				return err
			}
			env.Warn(added.Warning)
			if env.JSON {
				return env.PrintJSON(added)
			}
			return env.Resultf("%s", format.AddedRule(added))
		}),
	}
	cmd.Flags().StringVar(&session, "session", "", "apply the rule only to the session with this `name`")
	cmd.Flags().BoolVar(&always, "always", false, "apply the rule to every session, including future ones")
	env.CompleteSessionFlag(cmd)
	return env.WithJSONFlag(cmd)
}

// pendingRules offers the rules that would allow the pending entries.
func pendingRules(ctx context.Context, admin *client.Client) ([]cobra.Completion, error) {
	entries, err := admin.Pending(ctx)
	return format.Each(entries, func(entry api.Pending) string { return entry.Rule }), err
}

// pendingHosts offers the rules that would deny the pending entries.
func pendingHosts(ctx context.Context, admin *client.Client) ([]cobra.Completion, error) {
	entries, err := admin.Pending(ctx)
	return format.Each(entries, format.HostRule), err
}

// allowCommandLine returns the command that allows a rule for a session.
func allowCommandLine(rule, session string) string {
	return "sandstile allow " + format.ShellWord(rule) + " --session " + session
}
