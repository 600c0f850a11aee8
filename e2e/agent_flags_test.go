//go:build e2e

package e2e

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/agent"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// flagInHelp matches a flag in an agent's help. It captures the flag's names, the bracket before
// its value, and the dots that mark a repeated value.
var flagInHelp = regexp.MustCompile(`(?m)^ {2,6}(-[\w-]+(?:, -[\w-]+)*)(?: ([<[])[^>\]]*?(\.\.\.)?[>\]](\.\.\.)?)?(?:  |$)`)

// grammarWords converts a match of flagInHelp into the words with which a grammar describes that
// flag, like "-m", "--model" and "<v>".
func grammarWords(match []string) []string {
	names, bracket, dots := match[1], match[2], match[3]+match[4]
	words := strings.Split(names, ", ")
	switch bracket {
	case "<":
		words = append(words, "<v"+dots+">")
	case "[":
		words = append(words, "[v"+dots+"]")
	}
	return words
}

// describesFlag reports whether a line of a grammar has exactly the given words, in any order.
func describesFlag(line string, words []string) bool {
	// Codex's help does not show the alias --yolo.
	known := slices.DeleteFunc(strings.Fields(line), func(word string) bool { return word == "--yolo" })
	slices.Sort(known)
	return slices.Equal(known, slices.Sorted(slices.Values(words)))
}

func TestResumeKnowsEveryFlagInTheAgentsHelp(t *testing.T) {
	m := newStoppedMachine(t)
	for name, commands := range map[string][]string{
		"claude": {"claude"},
		"codex":  {"codex", "codex exec", "codex resume", "codex fork", "codex review"},
	} {
		grammar := assert.Must(agent.Builtin().Find(name))(t).Grammar
		for _, command := range commands {
			listed := flagInHelp.FindAllStringSubmatch(m.run(command+" --help"), -1)
			if len(listed) < 10 {
				t.Errorf("the help of %s has only %q", command, listed)
			}
			for _, match := range listed {
				want := grammarWords(match)
				if !slices.ContainsFunc(grammar.Flags, func(line string) bool { return describesFlag(line, want) }) {
					t.Errorf("%s has %q, which its grammar lacks", command, want)
				}
			}
		}
	}
}
