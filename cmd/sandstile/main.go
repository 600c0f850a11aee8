// Sandstile is the only way out of an AI agent's sandbox.
//
// Run "sandstile help" for its commands.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

// version is set by the linker for a release.
var version string

func main() { os.Exit(run()) }

func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	cmd, err := newRootCommand().ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}
	fmt.Fprintln(os.Stderr, "sandstile:", printable(strings.ReplaceAll(err.Error(), "\n", "; "))) // joined errors have a line each
	if _, ran := errors.AsType[failure](err); ran {
		return exitFailure
	}
	fmt.Fprintf(os.Stderr, "Run `%s --help` for its usage.\n", cmd.CommandPath())
	return exitUsage
}

func newRootCommand() *cobra.Command {
	root := group("sandstile", "The only way out of an AI agent's sandbox")
	root.Long = `Sandstile is a proxy for an AI agent's sandbox. It refuses reserved addresses,
holds unknown hosts until you decide, swaps stand-in tokens for your real
credentials, and records every request.

In a repository, "sandstile run claude" makes the sandbox too. For one of your own,
start with "sandstile serve", then "sandstile env" in a second terminal.`
	root.SilenceErrors, root.SilenceUsage = true, true
	root.PersistentFlags().String(stateFlag, "", "the state `folder` (default: $"+stateVariable+", or the platform's)")
	_ = root.MarkPersistentFlagDirname(stateFlag)

	cobra.EnableCommandSorting = false
	root.AddCommand(
		newRunCommand(),
		newReviewCommand(),
		newDiffCommand(),
		newApplyCommand(),
		newPushCommand(),
		newResumeCommand(),
		newDiscardCommand(),
		newServeCommand(),
		newCheckCommand(),
		newReloadCommand(),
		newStopCommand(),
		newHealthCommand(),
		newBackupCommand(),
		newEnvCommand(),
		newSessionCommand(),
		newCredentialsCommand(),
		newNotesCommand(),
		newUICommand(),
		newPendingCommand(),
		newAllowCommand(),
		newDenyCommand(),
		newRulesCommand(),
		newExplainCommand(),
		newSuggestCommand(),
		newLogCommand(),
		newExecCommand(),
		newRelayCommand(),
		newInstallCommand(),
		newConnectCommand(),
		newVerifyCommand(),
		newToolsCommand(),
		newInsideCommand(),
	)
	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"})
	completion.Args, completion.RunE = root.Args, root.RunE
	addVersionFlag(root)
	refuseRepeats(root)
	return root
}

// addVersionFlag does without cobra's, whose wording only text/template could change.
// That package would keep the linker from dropping unused methods.
func addVersionFlag(root *cobra.Command) {
	asked, otherwise := root.Flags().BoolP("version", "v", false, "print the version"), root.RunE
	root.RunE = func(cmd *cobra.Command, args []string) error {
		if !*asked {
			return otherwise(cmd, args)
		}
		_, err := fmt.Println("sandstile", buildVersion())
		return err
	}
}

// group returns a command that only has others beneath it.
func group(name, short string) *cobra.Command {
	return &cobra.Command{
		Use:                        name,
		Short:                      short,
		SuggestionsMinimumDistance: 2,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
				return fmt.Errorf("unknown command %q: did you mean %q?", args[0], near[0])
			}
			return fmt.Errorf("unknown command %q", args[0])
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			cmd.SetOut(os.Stderr)
			_ = cmd.Help()
			return errors.New("name a command")
		},
	}
}

// A failure is an error of a command that was used correctly. Any other error
// comes from checking its arguments, and is wrong usage.
type failure struct{ error }

func (f failure) Unwrap() error { return f.error }

// An exitCode is another program's, to end with in silence.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprint("exit status ", int(c)) }

// action marks the errors of a command's work as failures.
func action(work func(cmd *cobra.Command, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if err := work(cmd, args); err != nil {
			return failure{err}
		}
		return nil
	}
}

// needs accepts exactly one argument, and names it when it is missing.
func needs(what string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) != 1 {
			return fmt.Errorf("give one %s, not %d", what, len(args))
		}
		if strings.TrimSpace(args[0]) == "" {
			return fmt.Errorf("the %s is empty", what)
		}
		return nil
	}
}

func notBoth(flag, other string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, _ []string) error {
		if cmd.Flag(flag).Changed && cmd.Flag(other).Changed {
			return fmt.Errorf("give --%s or --%s, not both", flag, other)
		}
		return nil
	}
}

func buildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
