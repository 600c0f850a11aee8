package cmdline

import "slices"

// ResumeOptions holds everything that determines an agent's arguments when its session is resumed.
type ResumeOptions struct {
	PreviousArgs []string // the first run's arguments, or the ones saved by the last resume
	NewArgs      []string // the arguments given to this resume

	Unattended bool // whether nobody is there to answer the agent's questions
	OnTerminal bool

	HasConversation bool
	// ConversationID is the id of Claude Code's latest conversation. It is needed because --continue
	// skips conversations that were started with --print.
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
// The prompt is never repeated, and is not reported.
type Omission struct {
	Args   []string
	Reason string
}

func (r *Result) omit(words []string, reason string) {
	if len(words) > 0 {
		r.Omitted = append(r.Omitted, Omission{words, reason})
	}
}

// ClaudeUnattended are the flags for running Claude Code with nobody to answer its permission
// questions. Skipping those is safe because the sandbox confines it.
var ClaudeUnattended = []string{"--print", "--dangerously-skip-permissions"}

// Resume returns arguments that repeat the previous flags, add the new arguments, and make the agent
// continue its conversation.
func (g *Grammar) Resume(opts ResumeOptions) (r Result) {
	previous, added := g.parse(opts.PreviousArgs), g.parse(opts.NewArgs)
	if added.otherCommand {
		return Result{Args: opts.NewArgs, SavedArgs: opts.PreviousArgs}
	}
	repeated := g.flagsToRepeat(&r, opts, previous, added)
	_, persistent := added.flags.partition(slices.Concat(g.selectors, g.singleRun)...)
	_, persistent = persistent.split(g.lacksValue)
	if previous.exec || added.exec {
		r.SavedArgs = []string{"exec"}
	}
	// The final "--" tells the next resume that none of the saved arguments is a prompt.
	r.SavedArgs = slices.Concat(r.SavedArgs, repeated.words(), persistent.words(), []string{"--"})

	// In batch mode the agent answers one prompt and exits. A session that ran that way stays so,
	// unless it is resumed on a terminal without a new prompt.
	wasBatch := previous.exec || repeated.has("--print")
	staysBatch := wasBatch && (len(added.operands) > 0 || !opts.OnTerminal)
	batch := opts.Unattended || added.exec || added.flags.has("--print") || staysBatch
	if !batch && opts.OnTerminal {
		var batchFlags flags
		batchFlags, repeated = repeated.partition(g.batchOnly...)
		words := batchFlags.words()
		if previous.exec {
			words = slices.Insert(words, 0, "exec")
		}
		r.omit(words, "the agent is interactive this time")
	}
	if g == Codex {
		r.resumeCodex(opts, repeated, added, batch)
	} else {
		r.resumeClaude(opts, repeated, added)
	}
	if len(added.operands) > 0 {
		// Without "--", a flag that takes many values would consume the prompt.
		r.Args = slices.Concat(r.Args, []string{"--"}, added.operands)
	}
	return r
}

// flagsToRepeat returns the previous flags that still apply, and records the others in r.
func (g *Grammar) flagsToRepeat(r *Result, opts ResumeOptions, previous, added commandLine) (repeated flags) {
	dropped, rest := previous.flags.partition(slices.Concat(g.selectors, g.singleRun)...)
	words := dropped.words()
	if previous.otherCommand {
		words = opts.PreviousArgs
	} else if previous.selector != "" {
		words = slices.Insert(words, 0, previous.selector)
	}
	r.omit(words, "that was for one run")
	if opts.LostWorktrees {
		dropped, rest = rest.partition("--worktree", "--tmux")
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

const reasonHasWorktree = "that would make another worktree, and the conversation has one"

func (r *Result) resumeClaude(opts ResumeOptions, repeated flags, added commandLine) {
	if opts.Unattended {
		r.Args = slices.Clone(ClaudeUnattended)
	}
	if opts.ConversationID != "" && !added.flags.has(Claude.selectors...) {
		r.Args = append(r.Args, "--resume", opts.ConversationID)
	}
	// A --worktree without a name would create a new worktree on every run.
	worktree, _ := repeated.partition("--worktree")
	unnamed := slices.Equal(worktree.words(), []string{"--worktree"}) || slices.Equal(worktree.words(), []string{"-w"})
	if opts.ConversationID != "" && unnamed {
		worktree, repeated = repeated.partition("--worktree", "--tmux")
		r.omit(worktree.words(), reasonHasWorktree)
	}
	r.Args = slices.Concat(r.Args, repeated.words(), added.flags.words())
}

func (r *Result) resumeCodex(opts ResumeOptions, repeated flags, added commandLine, batch bool) {
	var selector []string
	switch {
	case added.selector != "":
		selector = []string{added.selector}
	case opts.HasConversation:
		selector = []string{"resume", "--last"}
		if !batch {
			selector = append(selector, "--include-non-interactive")
		}
		// Without --all, Codex looks only at the conversations of the current folder.
		if repeated.has("--worktree") {
			selector = append(selector, "--all")
		}
		// Codex rejects a flag that is given twice.
		_, added.flags = added.flags.partition(selector...)
	}
	if slices.Contains(selector, "resume") {
		var worktree flags
		worktree, repeated = repeated.partition("--worktree")
		r.omit(worktree.words(), reasonHasWorktree)
	}
	all := slices.Concat(repeated, added.flags)
	if !batch {
		r.Args = slices.Concat(selector, all.words())
		return
	}
	// `codex exec resume` accepts few flags itself, but honours those that come before it.
	first, all := all.partition(codexBeforeExec...)
	last, all := all.partition(Codex.singleRun...)
	r.Args = slices.Concat(first.words(), []string{"exec"}, all.words(), selector, last.words())
}
