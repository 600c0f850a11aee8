package rulescmd

import (
	"cmp"
	"context"
	"fmt"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/cli/console"
	"github.com/sandstile/sandstile/internal/cli/format"
)

// NewExplainCommand returns the explain command.
func NewExplainCommand(env *command.Env) *cobra.Command {
	var session, method string
	cmd := &cobra.Command{
		Use:   "explain URL",
		Short: "Show what would happen to a request, without sending it",
		Long: `Show what would happen to a request, and which rule decides that. Nothing is sent
or recorded. The host name is not looked up either, so a request that is shown as
allowed can still be refused if the name resolves to a reserved address.`,
		Example: `  sandstile explain https://example.com/docs/ --method POST
  sandstile explain example.com:22 --session build
  sandstile explain tool:web_search`,
		Args:              command.OneArg("URL"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: env.WithClient(func(ctx context.Context, admin *client.Client, args []string) error {
			explanation, err := admin.Explain(ctx, session, method, args[0])
			if err != nil {
				return err
			}
			if env.JSON {
				return env.PrintJSON(explanation)
			}
			fmt.Fprintln(env.Out, console.Escape(summarize(explanation)))
			for _, sentence := range reasons(explanation, session) {
				fmt.Fprintf(env.Out, "  %s\n", console.Escape(sentence))
			}
			return nil
		}),
	}
	cmd.Flags().StringVar(&session, "session", api.DefaultSession, "explain the request for the session with this `name`")
	cmd.Flags().StringVar(&method, "method", http.MethodGet, "the request's HTTP `method`, or WEBSOCKET")
	env.CompleteSessionFlag(cmd)
	return env.WithJSONFlag(cmd)
}

// isProviderTool reports whether an explanation is about a provider's tool, such as tool:web_search, and not a URL.
func isProviderTool(e api.Explanation) bool { return e.Host == "" }

// summarize returns the first line, with the outcome and the request.
func summarize(e api.Explanation) string {
	outcome := string(e.Outcome)
	if e.Reason != "" {
		outcome += " (" + string(e.Reason) + ")"
	}
	if isProviderTool(e) {
		return outcome + ": " + cmp.Or(e.Rule, e.NeededRule)
	}
	return outcome + ": " + format.Request(api.Record{Kind: e.Kind, Method: e.Method, Host: e.Host, Port: e.Port, Path: e.Path, Backend: e.Backend})
}

// reasons returns the sentences that follow the first line.
func reasons(e api.Explanation, session string) []string {
	var sentences []string
	if rule := e.DecidedBy; rule != nil {
		sentences = append(sentences, fmt.Sprintf("Rule %s decides: %s (source: %s).", rule.ID, format.Rule(*rule), rule.Source))
	}
	switch {
	case e.Outcome == filter.Pending:
		for _, caution := range e.Cautions {
			sentences = append(sentences, "Take care: "+caution.Text+".")
		}
		return append(sentences,
			"No rule covers it, so it waits for a decision, and is blocked if none comes.",
			"To allow it: "+allowCommandLine(e.NeededRule, session))
	case e.Reason == filter.Denied, isProviderTool(e):
		return sentences
	case e.Outcome != filter.Allowed:
		return append(sentences, "The sandbox is told: "+e.Detail)
	case e.Credential != "":
		sentences = append(sentences, "It is a route of the credential "+e.Credential+", which is put on it.")
	case e.Rule == "" && e.Method != http.MethodConnect:
		sentences = append(sentences, "It is a route that passes without the credential.")
	}
	if e.Backend != "" {
		return append(sentences, "It is inspected, and goes to the backend "+e.Backend+".")
	}
	return append(sentences, kindDescriptions[e.Kind])
}

// kindDescriptions say how an allowed request is forwarded.
var kindDescriptions = map[filter.Kind]string{
	filter.KindTunnel:      "It is tunnelled, so its method and path are not seen.",
	filter.KindIntercepted: "It is intercepted, and each request is checked.",
	filter.KindHTTP:        "It goes in cleartext.",
}
