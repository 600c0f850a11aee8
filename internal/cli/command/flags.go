package command

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sandstile/sandstile/internal/api"
)

// WithJSONFlag adds --json to a command, and returns that command.
func (e *Env) WithJSONFlag(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVar(&e.JSON, "json", false, "print JSON, with one object per line")
	return cmd
}

// AddBaseFlag adds --base to a command that looks at a repository's changes.
func AddBaseFlag(cmd *cobra.Command, ref *string) {
	cmd.Flags().StringVar(ref, "base", "", "take the changes since the merge base with this `ref` (default: the default branch)")
}

// AddConfigFlag adds --config to a command.
func (e *Env) AddConfigFlag(cmd *cobra.Command, path *string) {
	cmd.Flags().Var(e.PathValue(path), "config", "read this configuration `file` (default: sandstile/config.yaml in the platform's configuration folder)")
}

// AddRepoFlag adds --repo to a command that works on one repository. The path may stay relative,
// since package repo makes it absolute.
func (e *Env) AddRepoFlag(cmd *cobra.Command, dir *string) {
	*dir = "."
	cmd.Flags().Func("repo", "use the repository in this `folder` (default: the current folder)", func(text string) (err error) {
		*dir, err = e.ParsePath(text)
		return err
	})
	_ = cmd.MarkFlagDirname("repo")
}

// FuncValue returns a flag value that calls set, as [pflag.FlagSet.Func] does, but has a type's
// name. A name that ends in "Array" tells cobra's completion that the flag may be repeated.
func FuncValue(typeName string, set func(text string) error) pflag.Value {
	return funcValue{typeName, set}
}

type funcValue struct {
	typeName string
	set      func(string) error
}

func (v funcValue) String() string        { return "" }
func (v funcValue) Type() string          { return v.typeName }
func (v funcValue) Set(text string) error { return v.set(text) }

// PathValue returns a flag value that stores an absolute path.
func (e *Env) PathValue(path *string) pflag.Value {
	return FuncValue("path", func(text string) error {
		parsed, err := e.ParsePath(text)
		if err != nil {
			return err
		}
		*path, err = filepath.Abs(parsed)
		return err
	})
}

// PathListValue is like [Env.PathValue], for a flag that may be repeated.
func (e *Env) PathListValue(paths *[]string) pflag.Value {
	return FuncValue("pathArray", func(text string) error {
		var path string
		err := e.PathValue(&path).Set(text)
		*paths = append(*paths, path)
		return err
	})
}

// OneArg accepts exactly one argument, which must not be blank. Its errors use the argument's name.
func OneArg(name string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) != 1 {
			return fmt.Errorf("give one %s, not %d", name, len(args))
		}
		if strings.TrimSpace(args[0]) == "" {
			return fmt.Errorf("the %s is empty", name)
		}
		return nil
	}
}

// NotBoth refuses a command line that has both flags.
func NotBoth(flag, other string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, _ []string) error {
		if cmd.Flag(flag).Changed && cmd.Flag(other).Changed {
			return fmt.Errorf("give --%s or --%s, not both", flag, other)
		}
		return nil
	}
}

// NotBlank refuses a blank value for any of the flags. Such a value usually comes from a shell
// variable that was meant to be set.
func NotBlank(flags ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, _ []string) error {
		for _, name := range flags {
			if flag := cmd.Flag(name); flag.Changed && strings.TrimSpace(flag.Value.String()) == "" {
				return fmt.Errorf("--%s is empty", name)
			}
		}
		return nil
	}
}

// SessionOrDefault returns the session that an optional first argument names.
func SessionOrDefault(args []string) string {
	if len(args) == 0 {
		return api.DefaultSession
	}
	return args[0]
}
