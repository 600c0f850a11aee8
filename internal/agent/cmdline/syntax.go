package cmdline

import (
	"slices"
	"strings"
)

// IDPlaceholder stands for the id of the latest conversation in [Syntax.Resume].
const IDPlaceholder = "${conversation_id}"

// A Syntax is what Sandstile knows about one agent's arguments.
type Syntax struct {
	// Unattended makes the agent answer one prompt and exit, with no question. It may start with a subcommand.
	Unattended []string
	// Resume makes the agent continue its latest conversation.
	Resume []string
	// Grammar may be nil.
	Grammar *Grammar
}

// A Mode says how an agent is run.
type Mode struct {
	Unattended bool // whether nobody is there to answer the agent's questions
	OnTerminal bool
}

// needsBatch reports whether the agent cannot be interactive, whatever its arguments say. An agent that has
// a flag for an interactive prompt takes that flag only on a terminal.
func (g *Grammar) needsBatch(mode Mode) bool {
	return mode.Unattended || !mode.OnTerminal && g.InteractivePrompt != ""
}

// First returns the arguments for a session's first run, given the user's.
func (s Syntax) First(args []string, mode Mode) []string {
	g, unattended := s.Grammar, mode.Unattended
	if g == nil {
		return slices.Concat(s.splitMode(args, unattended))
	}
	c := g.parse(args)
	if hasPromptFlag := g.BatchPrompt != "" || g.InteractivePrompt != ""; hasPromptFlag && len(c.operands) > 0 && c.selector == "" {
		batch := g.needsBatch(mode) || g.isBatch(c)
		return slices.Concat(s.modeArgs(unattended, batch, c.flags), c.flags.words(), g.promptArgs(c.operands, batch))
	}
	hasCommand := len(args) > 0 && slices.Contains(g.BatchCommands, args[0]) && args[0] != c.selector
	if hasCommand {
		args = args[1:]
	}
	return slices.Concat(s.modeArgs(unattended, unattended || hasCommand, c.flags), args)
}

// splitMode returns the arguments that must come first, and the rest of the user's. It needs no grammar,
// and keeps the subcommand of Unattended from being given twice.
func (s Syntax) splitMode(args []string, unattended bool) (mode, rest []string) {
	if len(args) > 0 && len(s.Unattended) > 0 && !isFlag(args[0]) && args[0] == s.Unattended[0] {
		mode, args = args[:1], args[1:]
	}
	if unattended {
		mode = s.Unattended
	}
	return mode, args
}

// modeArgs returns the arguments that select unattended use or batch mode. They leave out the flags that
// the user has given, because some agents reject a flag that is given twice.
func (s Syntax) modeArgs(unattended, batch bool, given flags) (args []string) {
	g := s.Grammar
	if batch && len(g.BatchCommands) > 0 {
		args = []string{g.BatchCommands[0]}
	}
	if !unattended {
		return args
	}
	own := g.parse(s.Unattended)
	_, missing := own.flags.split(func(f flag) bool {
		return slices.ContainsFunc(given, func(users flag) bool { return (g.Strict || users.name == f.name) && g.replaces(users, f) })
	})
	return slices.Concat(args, own.operands, missing.words())
}

// promptArgs returns the last arguments, which give the agent its prompt.
func (g *Grammar) promptArgs(operands []string, batch bool) []string {
	promptFlag := g.InteractivePrompt
	if batch {
		promptFlag = g.BatchPrompt
	}
	switch {
	case len(operands) == 0:
		return nil
	case promptFlag != "":
		// An attached value may start with a dash.
		return []string{promptFlag + "=" + strings.Join(operands, " ")}
	}
	// Without "--", a flag that takes many values would consume the prompt.
	return append([]string{"--"}, operands...)
}
