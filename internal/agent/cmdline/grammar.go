package cmdline

import (
	"slices"
	"strings"
)

// A Grammar describes an agent's command line well enough to tell its flags from its prompt. Only Flags
// is required. The other fields name each flag by its first name in Flags.
//
// In batch mode, an agent answers one prompt and exits.
type Grammar struct {
	// Flags has one entry for each flag: its names, followed by <v> for a value, [v] for an optional value, or
	// <v...> for one or more values. An example is "--model -m <v>".
	Flags []string `yaml:"flags" json:"flags,omitempty"`

	// BatchPrompt is the long flag whose value is the prompt, and which also selects batch mode. If it is set,
	// a prompt that the user gives as a plain argument is moved there in batch mode.
	BatchPrompt string `yaml:"batch_prompt" json:"batch_prompt,omitempty"`
	// InteractivePrompt is the same for an agent that stays interactive.
	InteractivePrompt string `yaml:"interactive_prompt" json:"interactive_prompt,omitempty"`

	// BatchFlags select batch mode, and take no prompt.
	BatchFlags []string `yaml:"batch_flags" json:"batch_flags,omitempty"`
	// BatchCommands are the subcommands that select batch mode. The first one is the usual name.
	BatchCommands []string `yaml:"batch_commands" json:"batch_commands,omitempty"`
	// BatchOnly are the flags that work only in batch mode.
	BatchOnly []string `yaml:"batch_only" json:"batch_only,omitempty"`
	// BeforeBatchCommand are the flags that are accepted before such a subcommand, but not after it.
	BeforeBatchCommand []string `yaml:"before_batch_command" json:"before_batch_command,omitempty"`

	// Selectors are the flags that select a conversation.
	Selectors []string `yaml:"selectors" json:"selectors,omitempty"`
	// SelectorCommands are the subcommands that select a conversation.
	SelectorCommands []string `yaml:"selector_commands" json:"selector_commands,omitempty"`
	// OtherCommands are the subcommands that involve no conversation.
	OtherCommands []string `yaml:"other_commands" json:"other_commands,omitempty"`
	// InteractiveResume follows the arguments that resume a conversation, except in batch mode.
	InteractiveResume []string `yaml:"interactive_resume" json:"interactive_resume,omitempty"`
	// PromptedResume follows InteractiveResume if there is a new prompt.
	PromptedResume []string `yaml:"prompted_resume" json:"prompted_resume,omitempty"`
	// NoPromptOnResume is set if the agent would send an interactive prompt before it has loaded the
	// conversation. The prompt is then left out.
	NoPromptOnResume bool `yaml:"no_prompt_on_resume" json:"no_prompt_on_resume,omitempty"`

	// SingleRun are the flags that apply only to one prompt, or to starting a conversation.
	SingleRun []string `yaml:"single_run" json:"single_run,omitempty"`
	// Repeatable are the flags whose values accumulate when they are repeated.
	Repeatable []string `yaml:"repeatable" json:"repeatable,omitempty"`
	// Exclusive has groups of flags in which a later flag replaces an earlier one.
	Exclusive [][]string `yaml:"exclusive" json:"exclusive,omitempty"`
	// Strict is set if the agent refuses two flags of such a group. A flag of the user's then also replaces
	// one of those for unattended use.
	Strict bool `yaml:"strict" json:"strict,omitempty"`

	// Worktree has the flag that creates a git worktree, followed by the flags that depend on it.
	Worktree []string `yaml:"worktree" json:"worktree,omitempty"`
	// WorktreeResume follows the arguments that resume a conversation, if that began in a worktree.
	WorktreeResume []string `yaml:"worktree_resume" json:"worktree_resume,omitempty"`
}

// An arity is how many values a flag takes, in the notation of [Grammar.Flags].
type arity string

const (
	noValue       arity = ""
	oneValue      arity = "<v>"
	optionalValue arity = "[v]"
	manyValues    arity = "<v...>"
	unknownFlag   arity = "?"
)

// lookup returns the first name and the arity of a flag, given any of its names.
func (g *Grammar) lookup(written string) (name string, _ arity) {
	for _, line := range g.Flags {
		if words := strings.Fields(line); slices.Contains(words, written) {
			if last := words[len(words)-1]; last[0] != '-' {
				return words[0], arity(last)
			}
			return words[0], noValue
		}
	}
	return written, unknownFlag
}

// replaces reports whether a newer flag overrides a previous one.
func (g *Grammar) replaces(newer, previous flag) bool {
	if newer.name == previous.name {
		return !slices.Contains(g.Repeatable, newer.name) || slices.Equal(newer.words, previous.words)
	}
	return slices.ContainsFunc(g.Exclusive, func(names []string) bool {
		return slices.Contains(names, newer.name) && slices.Contains(names, previous.name)
	})
}
