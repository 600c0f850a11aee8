// Package cmdline builds an agent's arguments. It parses the earlier ones, so that a resumed session can
// repeat the agent's flags without repeating its first prompt.
//
// Start reading at [Syntax]. It knows no agent: each one's [Grammar] is data in package agent.
package cmdline

import (
	"slices"
	"strings"
	"unicode"
)

// A flag is one flag together with its values.
type flag struct {
	name  string   // its first name in the grammar
	words []string // the arguments as the user wrote them
}

// value returns the value of a flag that takes one, whether or not it is attached.
func (f flag) value() string {
	if len(f.words) > 1 {
		return f.words[1]
	}
	if !strings.HasPrefix(f.words[0], "--") {
		return strings.TrimPrefix(f.words[0][len("-x"):], "=")
	}
	_, attached, _ := strings.Cut(f.words[0], "=")
	return attached
}

type flags []flag

func (list flags) has(names ...string) bool {
	return slices.ContainsFunc(list, func(f flag) bool { return slices.Contains(names, f.name) })
}

// split separates the flags for which match returns true from the others.
func (list flags) split(match func(flag) bool) (matching, others flags) {
	for _, f := range list {
		if match(f) {
			matching = append(matching, f)
		} else {
			others = append(others, f)
		}
	}
	return matching, others
}

// partition separates the flags that have one of the names from the others.
func (list flags) partition(names ...string) (named, others flags) {
	return list.split(func(f flag) bool { return slices.Contains(names, f.name) })
}

func (list flags) words() (words []string) {
	for _, f := range list {
		words = append(words, f.words...)
	}
	return words
}

// A commandLine is an agent's parsed arguments.
type commandLine struct {
	flags        flags
	batchCommand bool     // whether it has one of Grammar.BatchCommands
	batchPrompt  bool     // whether it has Grammar.BatchPrompt
	selector     string   // the subcommand that selects a conversation, if any
	operands     []string // the selector's argument, if any, and the prompt
	otherCommand bool     // whether it has one of Grammar.OtherCommands, where parsing stops
}

// isBatch reports whether the arguments select batch mode.
func (g *Grammar) isBatch(c commandLine) bool {
	return c.batchCommand || c.batchPrompt || c.flags.has(g.BatchFlags...)
}

func isFlag(word string) bool { return len(word) > 1 && word[0] == '-' }

func (g *Grammar) parse(args []string) (c commandLine) {
	for len(args) > 0 {
		word, rest := args[0], args[1:]
		mayBeCommand := len(c.operands) == 0 && c.selector == ""
		switch {
		case word == "--":
			c.operands = append(c.operands, rest...)
			return c
		case isFlag(word):
			var parsed flags
			parsed, rest = g.readFlags(word, rest, len(c.operands) > 0)
			prompts, parsed := parsed.partition(g.BatchPrompt, g.InteractivePrompt)
			c.flags = append(c.flags, parsed...)
			c.batchPrompt = c.batchPrompt || prompts.has(g.BatchPrompt)
			if len(prompts) > 0 && prompts[0].value() != "" {
				c.operands = append(c.operands, prompts[0].value())
			}
		case mayBeCommand && slices.Contains(g.SelectorCommands, word):
			c.selector, c.batchCommand = word, c.batchCommand || slices.Contains(g.BatchCommands, word)
		case mayBeCommand && !c.batchCommand && slices.Contains(g.BatchCommands, word):
			c.batchCommand = true
		case mayBeCommand && !c.batchCommand && slices.Contains(g.OtherCommands, word):
			return commandLine{otherCommand: true}
		default:
			c.operands = append(c.operands, word)
		}
		args = rest
	}
	return c
}

// readFlags parses one argument, which may combine several short flags, and takes the values from
// rest. It also returns what remains of rest.
func (g *Grammar) readFlags(word string, rest []string, hasPrompt bool) (parsed flags, _ []string) {
	written, _, attached := strings.Cut(word, "=")
	for !strings.HasPrefix(word, "--") && len(word) > 2 {
		name, flagArity := g.lookup(word[:2])
		if flagArity != noValue || word[2] == '-' {
			written, attached = word[:2], true
			break
		}
		parsed = append(parsed, flag{name, []string{word[:2]}})
		word = "-" + word[2:]
		written, attached = word, false
	}
	name, flagArity := g.lookup(written)
	nonFlags := slices.IndexFunc(rest, isFlag) // number of arguments before the next flag
	if nonFlags < 0 {
		nonFlags = len(rest)
	}
	var count int
	switch {
	case attached:
	case flagArity == oneValue:
		count = min(1, len(rest))
	case flagArity == manyValues:
		count = min(max(1, nonFlags), len(rest))
	case flagArity == optionalValue:
		count = min(1, nonFlags)
	case flagArity == unknownFlag && nonFlags > 0 && g.looksLikeAValue(rest, hasPrompt):
		count = 1
	}
	return append(parsed, flag{name, append([]string{word}, rest[:count]...)}), rest[count:]
}

// lacksValue reports whether a flag lacks a required value. If such a flag were repeated, it would
// consume the argument after it.
func (g *Grammar) lacksValue(f flag) bool {
	_, flagArity := g.lookup(f.words[0])
	return len(f.words) == 1 && (flagArity == oneValue || flagArity == manyValues)
}

// looksLikeAValue guesses whether the argument after an unknown flag is that flag's value. It is not
// if it is a subcommand, or if it contains a space and nothing else could be the prompt.
func (g *Grammar) looksLikeAValue(rest []string, hasPrompt bool) bool {
	if slices.Contains(g.BatchCommands, rest[0]) || slices.Contains(g.SelectorCommands, rest[0]) {
		return false
	}
	promptFollows := slices.Contains(rest, "--") || len(rest) > 1 && !isFlag(rest[1])
	return hasPrompt || promptFollows || !strings.ContainsFunc(rest[0], unicode.IsSpace)
}
