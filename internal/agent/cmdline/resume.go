package cmdline

import (
	"slices"
	"strings"
)

// ResumeOptions holds everything that determines an agent's arguments when its session is resumed.
type ResumeOptions struct {
	PreviousArgs []string // the first run's arguments, or the ones saved by the last resume
	NewArgs      []string // the arguments given to this resume

	Mode

	HasConversation bool
	// ConversationID takes the place of [IDPlaceholder].
	ConversationID string
	// LostWorktrees is set if the session's git worktrees were stored as ordinary files.
	LostWorktrees bool
}

// A Result holds the arguments for a resumed agent.
type Result struct {
	Args      []string
	SavedArgs []string // the arguments to save for the next resume
	Omitted   []Omission
}

// An Omission is a part of the previous arguments that is not repeated, with the reason for the user.
// The first prompt is never repeated, and is not reported.
type Omission struct {
	Args   []string
	Reason string
}

func (r *Result) omit(words []string, reason string) {
	if len(words) > 0 {
		r.Omitted = append(r.Omitted, Omission{words, reason})
	}
}

// Resumed returns arguments that repeat the previous flags, add the new arguments, and make the agent
// continue its conversation.
func (s Syntax) Resumed(opts ResumeOptions) (r Result) {
	g := s.Grammar
	if g == nil {
		return s.resumedWithoutGrammar(opts)
	}
	previous, added := g.parse(opts.PreviousArgs), g.parse(opts.NewArgs)
	if added.otherCommand {
		return Result{Args: opts.NewArgs, SavedArgs: opts.PreviousArgs}
	}
	repeated := g.flagsToRepeat(&r, opts, previous, added)
	_, persistent := added.flags.partition(slices.Concat(g.Selectors, g.SingleRun)...)
	_, persistent = persistent.split(g.lacksValue)
	if previous.batchCommand || added.batchCommand {
		r.SavedArgs = g.BatchCommands[:1]
	} else if previous.batchPrompt || added.batchPrompt {
		r.SavedArgs = []string{g.BatchPrompt + "="}
	}
	// The final "--" tells the next resume that none of the saved arguments is a prompt.
	r.SavedArgs = slices.Concat(r.SavedArgs, repeated.words(), persistent.words(), []string{"--"})

	// A session that ran in batch mode stays so, unless it is resumed on a terminal without a new prompt.
	previous.flags = repeated
	staysBatch := g.isBatch(previous) && (len(added.operands) > 0 || !opts.OnTerminal)
	batch := g.needsBatch(opts.Mode) || g.isBatch(added) || staysBatch
	if !batch && opts.OnTerminal {
		var batchFlags flags
		batchFlags, repeated = repeated.partition(slices.Concat(g.BatchFlags, g.BatchOnly)...)
		words := batchFlags.words()
		if previous.batchCommand {
			words = slices.Insert(words, 0, g.BatchCommands[0])
		}
		r.omit(words, "the agent is interactive this time")
	}

	selector := s.selector(opts, repeated, added, batch)
	// Some agents reject a flag that is given twice.
	_, added.flags = added.flags.partition(selector...)
	_, repeated = repeated.partition(selector...)
	continues := opts.HasConversation && added.selector == "" || len(s.Resume) > 0 && added.selector == s.Resume[0]
	if continues && g.makesNewWorktree(repeated) {
		var worktree flags
		worktree, repeated = repeated.partition(g.Worktree...)
		r.omit(worktree.words(), "that would make another worktree, and the conversation has one")
	}
	all := slices.Concat(repeated, added.flags)
	mode := s.modeArgs(opts.Unattended, batch, all)
	if batch && len(g.BatchCommands) > 0 {
		var first flags
		first, all = all.partition(g.BeforeBatchCommand...)
		mode = append(first.words(), mode...)
	}
	if batch && len(g.SelectorCommands) > 0 {
		// Such a subcommand accepts few flags itself, but honours those that come before it.
		last, all := all.partition(g.SingleRun...)
		r.Args = slices.Concat(mode, all.words(), selector, last.words())
	} else {
		r.Args = slices.Concat(mode, selector, all.words())
	}
	if g.NoPromptOnResume && opts.HasConversation && !batch {
		r.omit(added.operands, "the agent would answer without the conversation, so type that at its prompt")
		return r
	}
	r.Args = append(r.Args, g.promptArgs(added.operands, batch)...)
	return r
}

// resumedWithoutGrammar repeats nothing, because any of the previous arguments might be the prompt.
func (s Syntax) resumedWithoutGrammar(opts ResumeOptions) (r Result) {
	if slices.ContainsFunc(opts.PreviousArgs, isFlag) {
		r.omit(opts.PreviousArgs, "the agent's entry has no grammar that tells its flags from its prompt")
	}
	mode, args := s.splitMode(opts.NewArgs, opts.Unattended)
	r.Args = slices.Concat(mode, s.resumeArgs(opts), args)
	return r
}

// resumeArgs returns the arguments that continue the stored conversation, if there is one.
func (s Syntax) resumeArgs(opts ResumeOptions) (args []string) {
	if !opts.HasConversation {
		return nil
	}
	for _, arg := range s.Resume {
		args = append(args, strings.ReplaceAll(arg, IDPlaceholder, opts.ConversationID))
	}
	return args
}

// selector returns the arguments that select the conversation. The user's own choice comes first.
func (s Syntax) selector(opts ResumeOptions, repeated flags, added commandLine, batch bool) []string {
	g := s.Grammar
	if added.selector != "" {
		return []string{added.selector}
	}
	if !opts.HasConversation || added.flags.has(g.Selectors...) {
		return nil
	}
	selector := s.resumeArgs(opts)
	if !batch {
		selector = append(selector, g.InteractiveResume...)
	}
	if !batch && len(added.operands) > 0 {
		selector = append(selector, g.PromptedResume...)
	}
	if repeated.has(g.Worktree...) {
		selector = append(selector, g.WorktreeResume...)
	}
	return selector
}

// makesNewWorktree reports whether the flags ask for a worktree without a name, of which every run would
// create a new one.
func (g *Grammar) makesNewWorktree(list flags) bool {
	return len(g.Worktree) > 0 && slices.ContainsFunc(list, func(f flag) bool { return f.name == g.Worktree[0] && f.value() == "" })
}

// flagsToRepeat returns the previous flags that still apply, and records the others in r.
func (g *Grammar) flagsToRepeat(r *Result, opts ResumeOptions, previous, added commandLine) (repeated flags) {
	dropped, rest := previous.flags.partition(slices.Concat(g.Selectors, g.SingleRun)...)
	words := dropped.words()
	if previous.otherCommand {
		words = opts.PreviousArgs
	} else if previous.selector != "" {
		words = slices.Insert(words, 0, previous.selector)
	}
	r.omit(words, "that was for one run")
	if opts.LostWorktrees {
		dropped, rest = rest.partition(g.Worktree...)
		r.omit(dropped.words(), "this session's worktrees were stored as plain files")
	}
	incomplete, rest := rest.split(g.lacksValue)
	r.omit(incomplete.words(), "it has no value")
	var replaced flags
	for _, f := range rest {
		switch i := slices.IndexFunc(added.flags, func(newer flag) bool { return g.replaces(newer, f) }); {
		case i < 0:
			repeated = append(repeated, f)
		case !slices.Equal(added.flags[i].words, f.words):
			replaced = append(replaced, f)
		}
	}
	r.omit(replaced.words(), "a new argument takes its place")
	return repeated
}
