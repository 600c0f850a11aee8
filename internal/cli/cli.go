// Package cli is the sandstile command line. [NewRootCommand] lists every command, and [Run] turns
// a command's error into a message and an exit code.
//
// Each subpackage whose name ends in "cmd" implements one group of commands. The packages
// pendingprompt and signin are interactive terminal interfaces. The packages command, console,
// follow and format have what the commands share.
package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sandstile/sandstile/internal/cli/changescmd"
	"github.com/sandstile/sandstile/internal/cli/checkcmd"
	"github.com/sandstile/sandstile/internal/cli/command"
	"github.com/sandstile/sandstile/internal/cli/insidecmd"
	"github.com/sandstile/sandstile/internal/cli/logcmd"
	"github.com/sandstile/sandstile/internal/cli/notescmd"
	"github.com/sandstile/sandstile/internal/cli/rulescmd"
	"github.com/sandstile/sandstile/internal/cli/runcmd"
	"github.com/sandstile/sandstile/internal/cli/sandboxcmd"
	"github.com/sandstile/sandstile/internal/cli/servecmd"
	"github.com/sandstile/sandstile/internal/cli/sessioncmd"
	"github.com/sandstile/sandstile/internal/cli/uicmd"
)

// The help lists commands in the order in which they are added. Cobra has only a global switch for that.
func init() { cobra.EnableCommandSorting = false }

// Run runs the command that args name, and returns the program's exit code. Cancelling ctx interrupts the command.
func Run(ctx context.Context, env *command.Env, args []string) int {
	root := NewRootCommand(env)
	root.SetArgs(append([]string{}, args...)) // Cobra would replace nil with os.Args.
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[command.ExitCode](err); ok {
		return int(code)
	}
	prefix := command.ErrorPrefix
	if env.Getenv(command.NoErrorPrefixVariable) != "" {
		prefix = ""
	}
	// Joined errors have a line each, but the message is one line. Only the indented items of a list keep theirs.
	for i, line := range strings.Split(prefix+err.Error(), "\n  ") {
		if i > 0 {
			line = "  " + line
		}
		env.Messagef("%s", strings.ReplaceAll(line, "\n", "; "))
	}
	if _, ok := errors.AsType[command.Failure](err); ok {
		return command.ExitFailure
	}
	env.Messagef("Run `%s --help` for its usage.", cmd.CommandPath())
	return command.ExitUsage
}

// NewRootCommand returns the sandstile command with all its subcommands. It can be executed once.
func NewRootCommand(env *command.Env) *cobra.Command {
	root := command.NewGroup("sandstile", "The only way out of an AI agent's sandbox")
	root.Long = `Sandstile is a proxy for an AI agent's sandbox. It refuses reserved addresses,
holds requests to unknown hosts until you decide, swaps stand-in tokens for your
real credentials, and records every request.

To run an agent in a new sandbox, go to a repository and run "sandstile run claude".
To use a sandbox of your own, run "sandstile serve", and then "sandstile env" in a
second terminal.`
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetIn(env.In)
	root.SetOut(env.Out)
	root.SetErr(env.Err)
	env.AddStateFlag(root)

	root.AddCommand(
		runcmd.NewRunCommand(env),
		runcmd.NewReviewCommand(env),
		changescmd.NewDiffCommand(env),
		changescmd.NewApplyCommand(env),
		changescmd.NewPushCommand(env),
		runcmd.NewResumeCommand(env),
		changescmd.NewDiscardCommand(env),
		servecmd.NewServeCommand(env),
		checkcmd.NewCheckCommand(env),
		servecmd.NewReloadCommand(env),
		servecmd.NewStopCommand(env),
		servecmd.NewHealthCommand(env),
		servecmd.NewBackupCommand(env),
		sandboxcmd.NewEnvCommand(env),
		sessioncmd.NewSessionCommand(env),
		servecmd.NewCredentialsCommand(env),
		notescmd.NewNotesCommand(env),
		uicmd.NewUICommand(env),
		rulescmd.NewPendingCommand(env),
		rulescmd.NewAllowCommand(env),
		rulescmd.NewDenyCommand(env),
		rulescmd.NewRulesCommand(env),
		rulescmd.NewExplainCommand(env),
		rulescmd.NewSuggestCommand(env),
		logcmd.NewLogCommand(env),
		sandboxcmd.NewExecCommand(env),
		sandboxcmd.NewRelayCommand(),
		sandboxcmd.NewInstallCommand(),
		sandboxcmd.NewConnectCommand(env),
		sandboxcmd.NewVerifyCommand(env),
		insidecmd.NewToolsCommand(env),
		insidecmd.NewInsideCommand(env),
	)

	// Cobra's completion command is made to report a missing or unknown shell as any other group does.
	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"})
	completion.Args, completion.RunE = root.Args, root.RunE

	addVersionFlag(root, env)
	refuseRepeatedFlags(root)
	return root
}

// addVersionFlag replaces cobra's version flag, whose wording can be changed only through
// text/template. Using that package would keep the linker from dropping unused methods.
func addVersionFlag(root *cobra.Command, env *command.Env) {
	showVersion := root.Flags().BoolP("version", "v", false, "print the version")
	runWithoutFlag := root.RunE
	root.RunE = func(cmd *cobra.Command, args []string) error {
		if !*showVersion {
			return runWithoutFlag(cmd, args)
		}
		return env.Resultf("sandstile %s", env.Version)
	}
}

// singleValueFlags name what a command works on, so a user who repeats one expects both values to
// count. For any other flag, such as --memory, the last value wins, which lets a user override an alias.
var singleValueFlags = []string{
	"admin", "config", "credential", "fix", "from", "host", "issue", "listen", "message", "metrics", "only", "outcome", "pr", "repo", "session",
}

// refuseRepeatedFlags makes a second, different value for one of the singleValueFlags an error in
// cmd and all its subcommands, except where the flag takes a list.
func refuseRepeatedFlags(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if slices.Contains(singleValueFlags, flag.Name) && !strings.HasSuffix(flag.Value.Type(), "Array") {
			flag.Value = &singleValue{Value: flag.Value}
		}
	})
	for _, subcommand := range cmd.Commands() {
		refuseRepeatedFlags(subcommand)
	}
}

type singleValue struct {
	pflag.Value
	previous *string
}

func (v *singleValue) Set(text string) error {
	if v.previous != nil && *v.previous != text {
		return fmt.Errorf("it takes one value, and has %q already", *v.previous)
	}
	v.previous = &text
	return v.Value.Set(text)
}
