//go:build e2e

package e2e

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/agent/agentargs"
)

// flagInHelp matches a flag in an agent's help. It captures the flag's names, the bracket before
// its value, and the dots that mark a repeated value.
var flagInHelp = regexp.MustCompile(`(?m)^ {2,6}(-[\w-]+(?:, -[\w-]+)*)(?: ([<[])[^>\]]*?(\.\.\.)?[>\]](\.\.\.)?)?(?:  |$)`)

func TestResumeKnowsEveryFlagInTheAgentsHelp(t *testing.T) {
	m := newStoppedMachine(t)
	for grammar, commands := range map[*agentargs.Grammar][]string{
		agentargs.Claude: {"claude"},
		agentargs.Codex:  {"codex", "codex exec", "codex resume", "codex fork", "codex review"},
	} {
		for _, command := range commands {
			listed := flagInHelp.FindAllStringSubmatch(m.run(command+" --help"), -1)
			if len(listed) < 10 {
				t.Errorf("the help of %s has only %q", command, listed)
			}
			for _, match := range listed {
				want := strings.Split(match[1], ", ")
				if match[2] != "" {
					want = append(want, match[2]+"v"+match[3]+match[4]+map[string]string{"<": ">", "[": "]"}[match[2]])
				}
				if !slices.ContainsFunc(grammar.Flags, func(line string) bool {
					known := slices.DeleteFunc(strings.Fields(line), func(word string) bool { return word == "--yolo" }) // The help hides this alias.
					return slices.Equal(slices.Sorted(slices.Values(known)), slices.Sorted(slices.Values(want)))
				}) {
					t.Errorf("%s has %q, which its grammar lacks", command, want)
				}
			}
		}
	}
}
