package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
)

func newExplainCommand() *cobra.Command {
	var (
		name, method string
		asJSON       bool
	)
	cmd := &cobra.Command{
		Use:   "explain URL",
		Short: "Say what would become of a request, and send nothing",
		Long: `Say what would become of a request, and which rule decides. Nothing is sent or
recorded. The name is not looked up either, so an allowed one can still be refused
for resolving to a reserved address.`,
		Example: `  sandstile explain https://example.com/docs/ --method POST
  sandstile explain example.com:22 --session build
  sandstile explain tool:web_search`,
		Args:              needs("URL"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: withServe(func(ctx context.Context, serve *client.Client, args []string) error {
			e, err := serve.Explain(ctx, name, method, args[0])
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(e)
			}
			outcome := string(e.Outcome)
			if e.Reason != "" {
				outcome += " (" + string(e.Reason) + ")"
			}
			request := describeRequest(api.Record{Kind: e.Kind, Method: e.Method, Host: e.Host, Port: e.Port, Path: e.Path})
			if e.Host == "" { // a tool
				request = cmp.Or(e.Rule, e.NeededRule)
			}
			fmt.Printf("%s: %s\n", printable(outcome), request)
			for _, sentence := range reasoning(e, name) {
				fmt.Printf("  %s\n", printable(sentence))
			}
			return nil
		}),
	}
	cmd.Flags().StringVar(&name, "session", api.DefaultSession, "the `name` of the session that sends it")
	cmd.Flags().StringVar(&method, "method", http.MethodGet, "its `method`, or WEBSOCKET")
	_ = cmd.RegisterFlagCompletionFunc("session", completeFlag(sessionsIn(api.StateOpen)))
	addJSONFlag(cmd, &asJSON)
	return cmd
}

var carried = map[filter.Kind]string{
	filter.KindTunnel:      "It is tunnelled, so its method and path are not seen.",
	filter.KindIntercepted: "It is intercepted, and each request is checked.",
	filter.KindHTTP:        "It goes in cleartext.",
}

func reasoning(e api.Explanation, sessionName string) (sentences []string) {
	if rule := e.DecidedBy; rule != nil {
		sentences = append(sentences, fmt.Sprintf("Rule %s decides: %s (source: %s).", rule.ID, describeRule(*rule), rule.Source))
	}
	switch {
	case e.Outcome == filter.Pending:
		for _, caution := range e.Cautions {
			sentences = append(sentences, "Take care: "+caution.Text+".")
		}
		return append(sentences, "No rule covers it, so it waits for a decision, and is blocked if none comes.",
			"To allow it: "+allowCommand(api.Pending{Rule: e.NeededRule, SessionName: sessionName}))
	case e.Reason == filter.Denied, e.Host == "":
		return sentences
	case e.Outcome != filter.Allowed:
		return append(sentences, "The sandbox is told: "+e.Detail)
	case e.Credential != "":
		sentences = append(sentences, "It is a route of the credential "+e.Credential+", which is put on it.")
	case e.Rule == "" && e.Method != http.MethodConnect:
		sentences = append(sentences, "It is a route that passes without the credential.")
	}
	return append(sentences, carried[e.Kind])
}
