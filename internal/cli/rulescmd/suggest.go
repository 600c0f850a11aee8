package rulescmd

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/cli/command"
)

// NewSuggestCommand returns the suggest command.
func NewSuggestCommand(env *command.Env) *cobra.Command {
	return env.WithJSONFlag(&cobra.Command{
		Use:   "suggest [SESSION]",
		Short: "Print an allow list that covers what a session used or asked for",
		Long: `Print the smallest allow list that covers what a session used or asked for, in the
form of the configuration file. Without SESSION, the session is "default". The list
has no wildcard host, nothing that was denied, and nothing that no rule can allow.

The sandbox chose these hosts, so read the list before you use it.`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: env.CompleteArg(command.SessionsIn(api.StateOpen, api.StateEnded)),
		RunE: env.WithClient(func(ctx context.Context, admin *client.Client, args []string) error {
			suggestion, err := admin.Suggest(ctx, command.SessionOrDefault(args))
			if err != nil {
				return err
			}
			if env.JSON {
				return env.PrintJSON(suggestion)
			}
			_, err = fmt.Fprint(env.Out, allowListYAML(suggestion.Allow))
			return err
		}),
	})
}

// safeUnquoted matches the rules that need no quotes in YAML. It requires a dot, because a single
// word could be read as null or true.
var safeUnquoted = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]*(\.[a-z0-9_-]+)+(:\d+)?$`)

func allowListYAML(rules []string) string {
	if len(rules) == 0 {
		return "allow: []\n"
	}
	var list strings.Builder
	list.WriteString("allow:\n")
	for _, rule := range rules {
		if !safeUnquoted.MatchString(rule) {
			rule = strconv.QuoteToASCII(rule)
		}
		fmt.Fprintf(&list, "  - %s\n", rule)
	}
	return list.String()
}
