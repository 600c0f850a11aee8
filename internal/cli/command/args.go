package command

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandstile/sandstile/internal/api"
)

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
