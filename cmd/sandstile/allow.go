package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
)

const ruleForms = `A rule is one of:

  example.com        that name: ports 80 and 443 as an allow, every port as a deny
  '*.example.com'    names below it at any depth, not example.com itself
  example.com:22     that port ('example.com:*' for every port)
  93.184.216.34      that public address, when asked for as a literal
  '*'                every public name

An allow may also be:

  'READ example.com'               downloads only: no upload, push or publish
  'GET,HEAD example.com/docs/*'    those methods on paths that start so
  'TUNNEL example.com'             that host without inspection, for a client that
                                   pins a certificate or has one of its own

A pasted URL is understood too.

A deny beats any allow.`

func newAllowCommand() *cobra.Command {
	return newRuleCommand(allowlist.Allow, "Allow a host, and release the requests that wait for it")
}

func newDenyCommand() *cobra.Command {
	return newRuleCommand(allowlist.Deny, "Deny a host, and close the connections to it")
}

func newRuleCommand(action allowlist.Action, short string) *cobra.Command {
	var (
		spec           = api.RuleSpec{Decision: api.Decision{Action: action, Scope: api.ScopeSession}}
		always, asJSON bool
	)
	suggested := pendingRules
	if action == allowlist.Deny {
		suggested = pendingHosts
	}
	cmd := &cobra.Command{
		Use:   string(action) + " RULE (--session NAME | --always)",
		Short: short,
		Long:  short + ".\n\n" + ruleForms,
		Args: cobra.MatchAll(needs("RULE"), func(*cobra.Command, []string) error {
			if always == (spec.Session != "") {
				return errors.New("give either --session NAME or --always")
			}
			return nil
		}),
		ValidArgsFunction: completeArgument(suggested),
		RunE: withServe(func(ctx context.Context, serve *client.Client, args []string) error {
			if spec.Rule = args[0]; always {
				spec.Scope = api.ScopeAlways
			}
			made, err := serve.AddRule(ctx, spec)
			if err != nil {
				return err
			}
			return printMadeRule(made, asJSON)
		}),
	}
	cmd.Flags().StringVar(&spec.Session, "session", "", "for the session with this `name` alone")
	cmd.Flags().BoolVar(&always, "always", false, "for every session, now and later")
	_ = cmd.RegisterFlagCompletionFunc("session", completeFlag(sessionsIn(api.StateOpen)))
	addJSONFlag(cmd, &asJSON)
	return cmd
}

func printMadeRule(made api.MadeRule, asJSON bool) error {
	if made.Warning != "" {
		warn([]string{made.Warning})
	}
	if asJSON {
		return printJSON(made)
	}
	lead := "Made"
	if made.Existed {
		lead = "There already is"
	}
	_, err := fmt.Printf("%s rule %s: %s.\n", lead, cell(made.ID), describeRule(made.Rule))
	return err
}

func describeRule(rule api.Rule) string {
	if rule.Scope == api.ScopeAlways {
		return printable(fmt.Sprintf("always %s %s", rule.Action, rule.Rule))
	}
	return printable(fmt.Sprintf("%s %s for session %s", rule.Action, rule.Rule, rule.SessionName))
}
