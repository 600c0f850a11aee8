package main

import (
	"context"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/agent/home"
	"github.com/sandstile/sandstile/internal/agent/toolsetup"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/sandbox/sidecar"
)

func newEnvCommand() *cobra.Command {
	var asJSON, forExec bool
	var proxy string
	var homeFolder pathFlag
	cmd := &cobra.Command{
		Use:   "env [SESSION]",
		Short: "Print the variables that send a shell through a session",
		Long: `Print shell commands that set the proxy, the CA and the stand-ins of a session
("default" unless named), and unset the variables that hold real credentials.

With --home, also write the files that Claude Code, Codex, Chromium, Maven and
Gradle need into the folder that will be their HOME. Settings that are there
already stay, and a folder with a real sign-in is refused.

Variables are only advice. They isolate nothing: only a sandbox's network does.`,
		Example: `  eval "$(sandstile env)"
  vars=$(sandstile env --home ~/agent-home) && eval "$vars" && HOME=~/agent-home claude`,
		Args:              cobra.MatchAll(cobra.MaximumNArgs(1), notBoth("home", "for-exec")),
		ValidArgsFunction: completeArgument(sessionsIn(api.StateOpen)),
		PreRun:            func(cmd *cobra.Command, _ []string) { warnOfHome(string(homeFolder), cmd) },
		RunE: withServe(func(ctx context.Context, serve *client.Client, args []string) error {
			if forExec {
				return printForExec(ctx, serve, sessionArgument(args), proxy)
			}
			environment, err := serve.Environment(ctx, sessionArgument(args), environment.Viewpoint{Proxy: proxy, Home: string(homeFolder)})
			if err != nil {
				return err
			}
			if err := setUpHome(string(homeFolder), environment.PlainFiles()); err != nil {
				if !asJSON {
					fmt.Println("false") // a sandbox can cause this, and eval would take no output for success
				}
				return err
			}
			if err := warnOfCredentials(ctx, serve, environment, homeFolder != ""); err != nil {
				return err
			}
			say("Note: this isolates nothing. A program that ignores these variables, or reads your files, is stopped only by a sandbox.")
			place := toolsetup.Place{Home: string(homeFolder), OwnHome: isOwnHome(string(homeFolder)), Elsewhere: proxy != "" || asJSON}
			if asJSON {
				printed := printJSON(environment) // before the values that are only for this machine are added
				sayNotes(toolsetup.Apply(ctx, &environment, place))
				return printed
			}
			sayNotes(environment.Inherit(os.Getenv))
			sayNotes(toolsetup.Apply(ctx, &environment, place))
			script, err := environment.Shell()
			fmt.Print(script)
			return err
		}),
	}
	addJSONFlag(cmd, &asJSON)
	cmd.Flags().Var(&homeFolder, "home", "write the session's files into this `folder`, the sandbox's home")
	cmd.Flags().StringVar(&proxy, "proxy", "", "the proxy's `host:port` as the sandbox sees it")
	cmd.Flags().BoolVar(&forExec, "for-exec", false, "print the "+sidecar.EnvironmentFile+" from which exec sets a sandbox up elsewhere")
	_ = cmd.MarkFlagDirname("home")
	return cmd
}

func sayNotes(notes []string) {
	for _, note := range notes {
		say("Note: %s", note)
	}
}

// isOwnHome reports whether a folder is this shell's home or this account's.
func isOwnHome(folder string) bool {
	shells, _ := os.UserHomeDir()
	return isSameFolder(folder, shells) || isAccountsHome(folder)
}

func isAccountsHome(folder string) bool {
	account, err := user.Current()
	return err == nil && isSameFolder(folder, account.HomeDir)
}

func isInside(folder, path string) bool {
	relative, err := filepath.Rel(folder, path)
	return err == nil && filepath.IsLocal(relative)
}

func isSameFolder(a, b string) bool {
	first, err := os.Stat(a)
	second, otherErr := os.Stat(b)
	return err == nil && otherErr == nil && os.SameFile(first, second)
}

func printForExec(ctx context.Context, serve *client.Client, name, proxy string) error {
	environment, err := serve.Environment(ctx, name, environment.Viewpoint{Proxy: proxy, Home: environment.AnyHome})
	if err != nil {
		return err
	}
	if err := warnOfCredentials(ctx, serve, environment, false); err != nil {
		return err
	}
	return printJSON(environment)
}

func setUpHome(folder string, files map[string]string) error {
	if folder == "" {
		if len(files) > 0 {
			say("Claude Code and Codex also need files in their home folder: add --home DIR.")
		}
		return nil
	}
	if err := home.Write(folder, files); err != nil {
		return err
	}
	say("The session's files are in %s. Start the agent with HOME=%s.", folder, shellWord(folder))
	return nil
}

// warnOfCredentials says what an agent would not, or only after it has started.
func warnOfCredentials(ctx context.Context, serve *client.Client, environment environment.Environment, forAgent bool) error {
	credentials, err := serve.Credentials(ctx)
	credentials = slices.DeleteFunc(credentials, func(c api.Credential) bool { return environment.StandIns[c.Name] == "" })
	for _, c := range credentials {
		if c.Health != inject.Healthy {
			say("Warning: the credential %s is not healthy: %s.", c.Name, c.Detail)
		}
	}
	if err == nil && forAgent && !slices.ContainsFunc(credentials, func(c api.Credential) bool { return c.Profile != "" }) {
		say("Warning: this session has no credential for Claude Code or Codex, so neither will be signed in. See `sandstile credentials`.")
	}
	return err
}

func warnOfHome(folder string, cmd *cobra.Command) {
	if own, _ := os.UserHomeDir(); folder != "" && folder == filepath.Clean(own) {
		say("Warning: %s is the home of this shell, so agents that you start outside the sandbox get these settings too.", folder)
	}
	state, _ := stateFolder(cmd)
	if folder != "" && isInside(folder, string(state)) {
		say("Warning: the state folder is inside %s. A sandbox that can read it can decide for itself.", folder)
	}
}

func sessionArgument(args []string) string {
	if len(args) == 0 {
		return api.DefaultSession
	}
	return args[0]
}
