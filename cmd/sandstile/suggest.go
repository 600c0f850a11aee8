package main

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
)

func newSuggestCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "suggest [SESSION]",
		Short: "Print the allow list for what a session used or asked for",
		Long: `Print the smallest allow list, for the configuration, that covers what a session
("default" unless named) used or asked for. It has no wildcard host, and nothing
that was denied or that no rule can open.

The sandbox chose these hosts, so read the list before you use it.`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeArgument(sessionsIn(api.StateOpen, api.StateEnded)),
		RunE: withServe(func(ctx context.Context, serve *client.Client, args []string) error {
			suggestion, err := serve.Suggest(ctx, sessionArgument(args))
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(suggestion)
			}
			_, err = fmt.Print(allowList(suggestion.Allow))
			return err
		}),
	}
	addJSONFlag(cmd, &asJSON)
	return cmd
}

// plainInYAML leaves out a single word too, which could be null or true.
var plainInYAML = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]*(\.[a-z0-9_-]+)+(:\d+)?$`)

func allowList(rules []string) string {
	if len(rules) == 0 {
		return "allow: []\n"
	}
	var list strings.Builder
	list.WriteString("allow:\n")
	for _, rule := range rules {
		if !plainInYAML.MatchString(rule) {
			rule = strconv.QuoteToASCII(rule)
		}
		fmt.Fprintf(&list, "  - %s\n", rule)
	}
	return list.String()
}
