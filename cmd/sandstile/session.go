package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/api/duration"
	"github.com/sandstile/sandstile/internal/server/config"
)

func newSessionCommand() *cobra.Command {
	cmd := group("session", "Open, list, change and end sessions, and delete their records")
	cmd.AddCommand(newSessionNewCommand(), newSessionListCommand(), newSessionSetCommand(), newSessionEndCommand(), newSessionDeleteCommand())
	return cmd
}

// sessionFlags are those of session new, which run takes too.
type sessionFlags struct {
	spec  api.SessionSpec
	files []string
}

func (f *sessionFlags) addTo(cmd *cobra.Command) {
	spec := &f.spec
	cmd.Flags().StringArrayVar(&spec.Allow, "allow", nil, "a `rule` for this session (repeatable)")
	cmd.Flags().StringArrayVar(&f.files, "allow-file", nil, "a `file` with one rule a line (repeatable)")
	cmd.Flags().StringArrayVar(&spec.Credentials, "credential", nil, "a credential's `name` (repeatable; '' for none; default: an agent's, if it has only one)")
	cmd.Flags().Func("hold", "the `duration` that a request waits for a decision (default: the configuration's)", func(s string) error {
		spec.Hold = new(duration.Duration)
		return spec.Hold.UnmarshalText([]byte(s))
	})
	cmd.Flags().BoolFunc("inspect", "read, decide and record each request, over HTTPS too (default true; --inspect=false tunnels HTTPS unread)", func(s string) error {
		on, err := strconv.ParseBool(s)
		spec.Inspect = &on
		return err
	})
	addBudgetFlag(cmd, &spec.TokenBudget)
	for _, flag := range []string{"allow", "credential", "hold"} {
		_ = cmd.RegisterFlagCompletionFunc(flag, cobra.NoFileCompletions)
	}
}

// read returns all but the name.
func (f *sessionFlags) read() (api.SessionSpec, error) {
	spec := f.spec
	spec.Credentials = slices.DeleteFunc(spec.Credentials, func(name string) bool { return name == "" })
	listed, err := readAllowFiles(f.files)
	spec.Allow = append(spec.Allow, listed...)
	return spec, err
}

func newSessionNewCommand() *cobra.Command {
	var flags sessionFlags
	var asJSON bool
	cmd := &cobra.Command{
		Use:               "new NAME",
		Short:             "Open a session, with its own password, rules and stand-ins",
		Example:           `  sandstile session new build --allow modules.example.org --allow '*.example.com' --hold 0s`,
		Args:              needs("NAME"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: withServe(func(ctx context.Context, serve *client.Client, args []string) error {
			spec, err := flags.read()
			if err != nil {
				return err
			}
			spec.Name = args[0]
			opened, err := serve.OpenSession(ctx, spec)
			if err != nil {
				return err
			}
			warn(opened.Warnings)
			if asJSON {
				return printJSON(opened)
			}
			fmt.Printf("Opened session %s (%s).\n", cell(opened.Name), cell(opened.ID))
			printFirstRules(spec.Allow)
			if environment.IsProxyURL(opened.ProxyURL) {
				say(`Use it with: eval "$(sandstile env %s)"`, opened.Name)
			} else { // a sidecar's, which has no password
				say("It has new stand-ins, so start the sandbox's agent again.")
			}
			return nil
		}),
	}
	flags.addTo(cmd)
	addJSONFlag(cmd, &asJSON)
	return cmd
}

// printFirstRules shows how the rules that serve has accepted were understood.
func printFirstRules(texts []string) {
	const most = 20
	for _, text := range texts[:min(len(texts), most)] {
		rule, _ := allowlist.ParseRule(text)
		fmt.Printf("  allow %s\n", rule)
	}
	if len(texts) > most {
		fmt.Printf("  and %d more, which `sandstile rules` lists\n", len(texts)-most)
	}
}

func readAllowFiles(paths []string) (rules []string, err error) {
	for _, path := range paths {
		if path, err = expandHome(path); err != nil {
			return nil, err
		}
		listed, err := config.ReadRules(path)
		if err != nil {
			return nil, err
		}
		for _, line := range listed {
			if line.Action != allowlist.Allow {
				return nil, fmt.Errorf("%s: --allow-file takes no deny: include the file in the configuration, or use `sandstile deny`", line.Place)
			}
			if _, err := (allowlist.Guard{}).CheckRule(line.Action, line.Rule); err != nil { // as serve will, but with the line
				return nil, fmt.Errorf("%s: %w", line.Place, err)
			}
			rules = append(rules, line.Rule.String())
		}
	}
	return rules, nil
}

// maxCause is how much of a failure's text a table shows. The JSON has all of it.
const maxCause = 160

var sessionListing = listing[api.Session]{
	header: []string{"NAME", "ID", "STATE", "HOLD", "CREDENTIALS", "INSPECT", "TOKENS", "DISK", "CREATED", "PUSH"},
	row: func(s api.Session) []string {
		return []string{
			s.Name, s.ID, stateOf(s), s.Hold.String(), strings.Join(s.Credentials, ","), map[bool]string{true: "on", false: "off"}[s.Inspect], spent(s),
			humanize.IBytes(uint64(s.DiskBytes)), localTime(s.Created), lastPush(s),
		}
	},
	empty: "There are no sessions.",
}

// stateOf is one word, like ended:idle for a sandbox's.
func stateOf(s api.Session) string {
	if s.Ending != "" {
		return string(s.State) + ":" + string(s.Ending)
	}
	return string(s.State)
}

// lastPush says what became of a session's latest push, with its links and the start of any cause.
func lastPush(s api.Session) string {
	if len(s.Pushes) == 0 {
		return ""
	}
	push := s.Pushes[len(s.Pushes)-1]
	brief := func(cause string) string {
		if letters := []rune(cause); len(letters) > maxCause {
			return string(letters[:maxCause]) + "…"
		}
		return cause
	}
	var details []string
	if push.Failure != "" {
		details = append(details, brief(push.Failure))
	}
	for _, r := range push.Repositories {
		detail := cmp.Or(brief(r.Failure), r.Link, brief(r.Text))
		if r.Failure != "" && r.Text != "" {
			detail = brief(r.Text) + " But " + detail
		}
		if len(push.Repositories) > 1 {
			detail = r.Name + ": " + detail
		}
		details = append(details, detail)
	}
	if len(details) == 0 {
		return string(push.State)
	}
	return string(push.State) + ": " + strings.Join(details, "; ")
}

func newSessionListCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:               "list",
		Short:             "List the sessions, open and ended",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: withServe(func(ctx context.Context, serve *client.Client, _ []string) error {
			sessions, err := serve.Sessions(ctx)
			if err != nil {
				return err
			}
			return sessionListing.print(sessions, asJSON)
		}),
	}
	addJSONFlag(cmd, &asJSON)
	return cmd
}
