// Package sandboxcmd implements the commands with which users connect a shell or a sandbox of
// their own to the proxy: env, exec, relay, install, connect and verify. Each has a file of its
// own; start with [NewEnvCommand]. Package runcmd has the commands that create a sandbox.
package sandboxcmd

import (
	"context"
	"errors"
	"fmt"
	"os/user"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/agent/home"
	"github.com/sandstile/sandstile/internal/agent/toolsetup"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/cli/format"
	"github.com/sandstile/sandstile/internal/sandbox/sidecar"
)

type envFlags struct {
	home, proxy, agent string
	forExec            bool
}

// NewEnvCommand returns the env command.
func NewEnvCommand(env *command.Env) *cobra.Command {
	var flags envFlags
	cmd := &cobra.Command{
		Use:   "env [SESSION]",
		Short: "Print the variables that send a shell's traffic through a session",
		Long: `Print shell commands that set a session's proxy, CA and stand-ins, and that unset
the variables which hold real credentials. Without SESSION, the session is "default".

With --home, also write the files that the credentials' own agents, Chromium, Maven
and Gradle need into the folder that will be their HOME. Existing settings are kept.
A folder that contains a real sign-in is refused. With --agent, also add the
variables and files of that agent's entry.

A program can ignore these variables, so they isolate nothing. Only a sandbox's
network does that.`,
		Example: `  eval "$(sandstile env)"
  vars=$(sandstile env --home ~/agent-home) && eval "$vars" && HOME=~/agent-home claude`,
		Args:              cobra.MatchAll(cobra.MaximumNArgs(1), command.NotBoth("home", "for-exec"), command.NotBlank("agent"), flags.validate),
		ValidArgsFunction: env.CompleteArg(command.SessionsIn(api.StateOpen)),
		PreRun:            func(*cobra.Command, []string) { warnAboutHome(env, flags.home) },
		RunE: env.WithClient(func(ctx context.Context, admin *client.Client, args []string) error {
			return printEnvironment(ctx, env, admin, command.SessionOrDefault(args), flags)
		}),
	}
	cmd.Flags().Var(env.PathValue(&flags.home), "home", "write the session's files into this `folder`, which will be the sandbox's home")
	cmd.Flags().StringVar(&flags.proxy, "proxy", "", "the `host:port` at which the sandbox reaches the proxy")
	cmd.Flags().BoolVar(&flags.forExec, "for-exec", false, "print the "+sidecar.EnvironmentFile+" that \"sandstile exec\" needs to set up a sandbox elsewhere")
	addAgentFlag(env, cmd, &flags.agent)
	_ = cmd.MarkFlagDirname("home")
	return env.WithJSONFlag(cmd)
}

func (f *envFlags) validate(*cobra.Command, []string) error {
	if f.agent != "" && f.home == "" {
		return errors.New("--agent needs --home, for the agent's files; with --for-exec, give --agent to exec instead")
	}
	return nil
}

func printEnvironment(ctx context.Context, env *command.Env, admin *client.Client, session string, flags envFlags) error {
	view := environment.SandboxView{Proxy: flags.proxy, Home: flags.home}
	if flags.forExec {
		view.Home = environment.AnyHome
	}
	sandboxEnv, err := admin.Environment(ctx, session, view)
	if err != nil {
		return err
	}
	if flags.forExec {
		if err := warnAboutCredentials(ctx, env, admin, sandboxEnv, false); err != nil {
			return err
		}
		return env.PrintJSON(sandboxEnv)
	}
	err = addServersAgent(ctx, admin, &sandboxEnv, flags.agent, flags.home)
	if err == nil {
		err = writeHomeFiles(env, flags.home, sandboxEnv.FilesToWrite())
	}
	if err != nil {
		if !env.JSON {
			// A sandbox can cause this error, and the shell's eval would treat empty output as success.
			fmt.Fprintln(env.Out, "false")
		}
		return err
	}
	if err := warnAboutCredentials(ctx, env, admin, sandboxEnv, flags.home != ""); err != nil {
		return err
	}
	env.Messagef("Note: this isolates nothing. A program that ignores these variables, or reads your files, is stopped only by a sandbox.")

	shellHome, _ := env.HomeDir()
	target := toolsetup.Target{
		Home:         flags.home,
		SharedHome:   command.SameFile(flags.home, shellHome) || isAccountHome(flags.home),
		SeesOnlyHome: flags.proxy != "" || env.JSON,
	}
	if env.JSON {
		// The JSON is printed first, because the tools' setup adds values that are valid only on this machine.
		err := env.PrintJSON(sandboxEnv)
		printNotices(env, toolsetup.Apply(ctx, &sandboxEnv, target))
		return err
	}
	printNotices(env, sandboxEnv.Inherit(env.Getenv))
	printNotices(env, toolsetup.Apply(ctx, &sandboxEnv, target))
	script, err := sandboxEnv.ShellScript()
	fmt.Fprint(env.Out, script)
	return err
}

// writeHomeFiles writes the session's files into folder. Without a folder, it points the user to --home.
func writeHomeFiles(env *command.Env, folder string, files map[string]string) error {
	if folder == "" {
		if len(files) > 0 {
			env.Messagef("An agent also needs files in its home folder: add --home DIR.")
		}
		return nil
	}
	if err := home.Write(folder, files); err != nil {
		return err
	}
	env.Messagef("The session's files are in %s. Start the agent with HOME=%s.", folder, format.ShellWord(folder))
	return nil
}

// warnAboutCredentials reports problems with the session's credentials, which an agent would
// report late or not at all.
func warnAboutCredentials(ctx context.Context, env *command.Env, admin *client.Client, sandboxEnv environment.Environment, forAgent bool) error {
	credentials, err := admin.Credentials(ctx)
	if err != nil {
		return err
	}
	for _, credential := range credentials {
		if sandboxEnv.StandIns[credential.Name] == "" { // The session does not have this credential.
			continue
		}
		if credential.Health != inject.Healthy {
			env.Messagef("Warning: the credential %s is not healthy: %s.", credential.Name, credential.Detail)
		}
	}
	if forAgent && len(sandboxEnv.AgentCredentials) == 0 {
		env.Messagef("Warning: this session has no credential for an agent, so none will be signed in. See `sandstile credentials`.")
	}
	return nil
}

// warnAboutHome warns if the folder of --home is one that a sandbox should not have.
func warnAboutHome(env *command.Env, folder string) {
	if folder == "" {
		return
	}
	if shellHome, _ := env.HomeDir(); folder == filepath.Clean(shellHome) {
		env.Messagef("Warning: %s is the home of this shell, so agents that you start outside the sandbox get these settings too.", folder)
	}
	if stateFolder, _ := env.StateFolder(); isInside(string(stateFolder), folder) {
		env.Messagef("Warning: the state folder is inside %s. A sandbox that can read it can decide for itself.", folder)
	}
}

// isAccountHome reports whether folder is the home that the system lists for this user, whatever $HOME says.
func isAccountHome(folder string) bool {
	account, err := user.Current()
	return err == nil && command.SameFile(folder, account.HomeDir)
}

// isInside reports whether path is folder or lies below it.
func isInside(path, folder string) bool {
	relative, err := filepath.Rel(folder, path)
	return err == nil && filepath.IsLocal(relative)
}

func printNotices(env *command.Env, notices []string) {
	for _, notice := range notices {
		env.Messagef("Note: %s", notice)
	}
}
