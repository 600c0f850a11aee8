package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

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
