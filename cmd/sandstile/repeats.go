package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// singleFlags name what a command works on, so whoever repeats one expects both values to count.
// With any other flag, such as --memory, the last value wins, which lets a user override an alias.
var singleFlags = strings.Fields("admin config credential fix from host issue listen message metrics only outcome pr repo session")

// refuseRepeats makes a second value of one of the singleFlags an error, in cmd and beneath it,
// unless the command takes a list there.
func refuseRepeats(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if slices.Contains(singleFlags, flag.Name) && !strings.HasSuffix(flag.Value.Type(), "Array") {
			flag.Value = &singleValue{Value: flag.Value}
		}
	})
	for _, below := range cmd.Commands() {
		refuseRepeats(below)
	}
}

type singleValue struct {
	pflag.Value
	given *string
}

func (v *singleValue) Set(text string) error {
	if v.given != nil && *v.given != text {
		return fmt.Errorf("it takes one value, and has %q already", *v.given)
	}
	v.given = &text
	return v.Value.Set(text)
}
