package cmdline

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var validFlagEntry = regexp.MustCompile(`^--?\w[\w.-]*( --?\w[\w.-]*)*( <v>| \[v\]| <v\.\.\.>)?$`)

// Check returns the first mistake in the grammar, if there is one.
func (s Syntax) Check() error {
	g := s.Grammar
	if g == nil {
		return nil
	}
	for _, entry := range g.Flags {
		if !validFlagEntry.MatchString(entry) {
			return fmt.Errorf("flags: %+.80q is not a flag's names followed by <v>, [v], <v...> or nothing, like \"--model -m <v>\"", entry)
		}
	}
	prompts := slices.DeleteFunc([]string{g.BatchPrompt, g.InteractivePrompt}, func(name string) bool { return name == "" })
	named := slices.Concat(prompts, g.BatchFlags, g.BatchOnly, g.BeforeBatchCommand, g.Selectors, g.SingleRun, g.Repeatable, g.Worktree, slices.Concat(g.Exclusive...))
	for _, written := range named {
		name, flagArity := g.lookup(written)
		if name != written || flagArity == unknownFlag {
			return fmt.Errorf("%+.80q is not the first name of an item of flags", written)
		}
		if slices.Contains(prompts, name) && (flagArity == noValue || !strings.HasPrefix(name, "--")) {
			return fmt.Errorf("%s must be a long flag that takes a value, because it takes the prompt", name)
		}
	}
	if len(s.Unattended) > 0 && !isFlag(s.Unattended[0]) && !slices.Contains(g.BatchCommands, s.Unattended[0]) {
		return errors.New("batch_commands must have the subcommand with which unattended starts")
	}
	return nil
}
