package sessioncmd

import (
	"cmp"
	"context"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/cli/console"
	"github.com/sandstile/sandstile/internal/cli/format"
)

// maxPushText is how many characters the table shows of each text in a push. The JSON has all of them.
const maxPushText = 160

func newListCommand(env *command.Env) *cobra.Command {
	return env.WithJSONFlag(&cobra.Command{
		Use:               "list",
		Short:             "List the open and the ended sessions",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: env.WithClient(func(ctx context.Context, admin *client.Client, _ []string) error {
			sessions, err := admin.Sessions(ctx)
			if err != nil {
				return err
			}
			return console.Table[api.Session]{
				Header: []string{"NAME", "ID", "STATE", "HOLD", "CREDENTIALS", "INSPECT", "TOKENS", "DISK", "CREATED", "PUSH"},
				Row:    sessionRow,
				Empty:  "There are no sessions.",
			}.Print(env.Console, sessions)
		}),
	})
}

func sessionRow(s api.Session) []string {
	state := string(s.State)
	if s.Ending != "" {
		state += ":" + string(s.Ending) // The state stays one word, such as "ended:idle".
	}
	inspect := "off"
	if s.Inspect {
		inspect = "on"
	}
	var lastPush string
	if len(s.Pushes) > 0 {
		lastPush = describePush(s.Pushes[len(s.Pushes)-1])
	}
	return []string{
		s.Name, s.ID, state, s.Hold.String(), strings.Join(s.Credentials, ","), inspect,
		tokensSpent(s), format.DiskSize(s.DiskBytes), format.Time(s.Created), lastPush,
	}
}

// tokensSpent returns a session's usage, followed by its budget if it has one.
func tokensSpent(s api.Session) string {
	if s.TokenBudget == nil {
		return format.Tokens(s.Usage)
	}
	return format.Tokens(s.Usage) + " of " + humanize.Comma(*s.TokenBudget)
}

// describePush returns a push's state, followed by its links or by the start of any failure.
func describePush(push api.Push) string {
	var details []string
	if push.Failure != "" {
		details = append(details, format.Truncate(push.Failure, maxPushText))
	}
	for _, result := range push.Repositories {
		text := format.Truncate(result.Text, maxPushText)
		failure := format.Truncate(result.Failure, maxPushText)
		detail := cmp.Or(failure, result.Link, text)
		if text != "" && failure != "" {
			detail = text + " But " + failure
		}
		if len(push.Repositories) > 1 {
			detail = result.Name + ": " + detail
		}
		details = append(details, detail)
	}
	if len(details) == 0 {
		return string(push.State)
	}
	return string(push.State) + ": " + strings.Join(details, "; ")
}
