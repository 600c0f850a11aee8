// Package agentargs reads the command lines of Claude Code and Codex, so that a resume can
// repeat an agent's flags without its first prompt.
package agentargs

import (
	"slices"
	"strings"
	"unicode"
)

// A flag is one flag with its values, as the user wrote them.
type flag struct {
	name  string
	words []string
}

type flags []flag

func (list flags) has(names ...string) bool {
	return slices.ContainsFunc(list, func(f flag) bool { return slices.Contains(names, f.name) })
}

// split returns the flags that have one of the names, and the others.
func (list flags) split(names ...string) (named, others flags) {
	for _, f := range list {
		if slices.Contains(names, f.name) {
			named = append(named, f)
		} else {
			others = append(others, f)
		}
	}
	return named, others
}

func (list flags) words() (words []string) {
	for _, f := range list {
		words = append(words, f.words...)
	}
	return words
}

// A commandLine is an agent's arguments, taken apart.
type commandLine struct {
	flags    flags
	exec     bool     // it has Codex's exec, or review, which implies that
	selector string   // a subcommand that chooses a conversation
	operands []string // the prompt, and before it what the selector takes
	other    bool     // it has a subcommand that holds no conversation, and was read no further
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
			var read flags
			read, rest = g.readFlags(word, rest, len(c.operands) > 0)
			c.flags = append(c.flags, read...)
		case mayBeCommand && !c.exec && g == Codex && (word == "exec" || word == "e"):
			c.exec = true
		case mayBeCommand && slices.Contains(g.selectorCmds, word):
			c.selector, c.exec = word, c.exec || word == "review"
		case mayBeCommand && !c.exec && slices.Contains(g.otherCmds, word):
			return commandLine{other: true}
		default:
			c.operands = append(c.operands, word)
		}
		args = rest
	}
	return c
}

// readFlags reads the flags in one word, which may be several short ones, and takes their values from rest.
func (g *Grammar) readFlags(word string, rest []string, hasPrompt bool) (read flags, _ []string) {
	written, _, attached := strings.Cut(word, "=")
	for !strings.HasPrefix(word, "--") && len(word) > 2 {
		name, takes := g.lookUp(word[:2])
		if takes != noValue || word[2] == '-' {
			written, attached = word[:2], true
			break
		}
		read, word = append(read, flag{name, []string{word[:2]}}), "-"+word[2:]
		written, attached = word, false
	}
	name, takes := g.lookUp(written)
	plain := slices.IndexFunc(rest, isFlag) // how many words come before the next flag
	if plain < 0 {
		plain = len(rest)
	}
	var count int
	switch {
	case attached:
	case takes == oneValue:
		count = min(1, len(rest))
	case takes == manyValues:
		count = min(max(1, plain), len(rest))
	case takes == optionalValue:
		count = min(1, plain)
	case takes == unknownFlag && plain > 0 && g.looksLikeAValue(rest, hasPrompt):
		count = 1
	}
	return append(read, flag{name, append([]string{word}, rest[:count]...)}), rest[count:]
}

// whole parts the flags from one that lacks its value, and would take whatever came after it.
func (g *Grammar) whole(list flags) (whole, lacking flags) {
	for _, f := range list {
		if _, takes := g.lookUp(f.words[0]); len(f.words) == 1 && (takes == oneValue || takes == manyValues) {
			lacking = append(lacking, f)
		} else {
			whole = append(whole, f)
		}
	}
	return whole, lacking
}

// looksLikeAValue guesses for the word after a flag that only a newer agent knows. It is no value
// if it is a subcommand, or if it has a space in it and nothing else could be the prompt.
func (g *Grammar) looksLikeAValue(rest []string, hasPrompt bool) bool {
	if g == Codex && (rest[0] == "exec" || slices.Contains(g.selectorCmds, rest[0])) {
		return false
	}
	return hasPrompt || !strings.ContainsFunc(rest[0], unicode.IsSpace) || slices.Contains(rest, "--") || len(rest) > 1 && !isFlag(rest[1])
}
