package environment

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// ShellScript returns e as commands for a POSIX shell. It validates the variables' names, because they come
// from the server and the shell will execute them.
func (e *Environment) ShellScript() (string, error) {
	names := slices.Sorted(maps.Keys(e.Env))
	for _, name := range slices.Concat(names, e.Unset) {
		if !variableName.MatchString(name) {
			return "", fmt.Errorf("serve sent %q as a variable's name", name)
		}
	}
	var script strings.Builder
	for _, name := range e.Unset {
		fmt.Fprintf(&script, "unset %s\n", name)
	}
	for _, name := range names {
		fmt.Fprintf(&script, "export %s=%s\n", name, ShellQuote(e.Env[name]))
	}
	return script.String(), nil
}

// ShellQuote quotes text as a single word for a POSIX shell.
func ShellQuote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
