package agentargs

import "slices"

// A Resume is what decides an agent's arguments when its session goes on.
type Resume struct {
	Earlier []string // those of the run, or what the last resume kept
	New     []string

	Unattended bool
	OnTerminal bool

	HasConversation bool
	ConversationID  string // Claude Code's, whose --continue would pass over one that --print began
	LostWorktrees   bool   // the session's worktrees were stored as plain files
}

// A Result is a resumed agent's arguments.
type Result struct {
	Args    []string
	Kept    []string // the next resume's Earlier
	LeftOut []Omission
}

// An Omission is a part of the earlier arguments that is not repeated, other than the prompt.
type Omission struct {
	Args   []string
	Reason string
}

func (r *Result) omit(words []string, reason string) {
	if len(words) > 0 {
		r.LeftOut = append(r.LeftOut, Omission{words, reason})
	}
}

// ClaudeUnattended are the flags for a Claude Code whose questions nobody could answer. The sandbox is what confines it.
var ClaudeUnattended = []string{"--print", "--dangerously-skip-permissions"}

// Resume repeats the earlier flags, adds the new arguments, and has the agent go on with its conversation.
func (g *Grammar) Resume(how Resume) (r Result) {
	earlier, fresh := g.parse(how.Earlier), g.parse(how.New)
	if fresh.other {
		return Result{Args: how.New, Kept: how.Earlier}
	}
	kept := g.keep(&r, how, earlier, fresh)
	_, lasting := fresh.flags.split(slices.Concat(g.selectors, g.forOneRun)...)
	lasting, _ = g.whole(lasting)
	if earlier.exec || fresh.exec {
		r.Kept = []string{"exec"}
	}
	r.Kept = slices.Concat(r.Kept, kept.words(), lasting.words(), []string{"--"}) // which says that no word before it is a prompt

	wasBatch := earlier.exec || kept.has("--print")
	batch := how.Unattended || fresh.exec || fresh.flags.has("--print") || wasBatch && (len(fresh.operands) > 0 || !how.OnTerminal)
	if !batch && how.OnTerminal {
		var unfit flags
		unfit, kept = kept.split(g.batchOnly...)
		words := unfit.words()
		if earlier.exec {
			words = slices.Insert(words, 0, "exec")
		}
		r.omit(words, "the agent is interactive this time")
	}
	if g == Codex {
		r.resumeCodex(how, kept, fresh, batch)
	} else {
		r.resumeClaude(how, kept, fresh)
	}
	if len(fresh.operands) > 0 {
		r.Args = slices.Concat(r.Args, []string{"--"}, fresh.operands) // or a flag with many values would take the prompt
	}
	return r
}

// keep returns the earlier flags that still hold.
func (g *Grammar) keep(r *Result, how Resume, earlier, fresh commandLine) (kept flags) {
	spent, rest := earlier.flags.split(slices.Concat(g.selectors, g.forOneRun)...)
	words := spent.words()
	if earlier.other {
		words = how.Earlier
	} else if earlier.selector != "" {
		words = slices.Insert(words, 0, earlier.selector)
	}
	r.omit(words, "that was for one run")
	if how.LostWorktrees {
		spent, rest = rest.split("--worktree", "--tmux")
		r.omit(spent.words(), "this session's worktrees were stored as plain files")
	}
	rest, lacking := g.whole(rest)
	r.omit(lacking.words(), "it has no value")
	var replaced flags
	for _, f := range rest {
		switch i := slices.IndexFunc(fresh.flags, func(later flag) bool { return g.replaces(later, f) }); {
		case i < 0:
			kept = append(kept, f)
		case !slices.Equal(fresh.flags[i].words, f.words):
			replaced = append(replaced, f)
		}
	}
	r.omit(replaced.words(), "a new argument takes its place")
	return kept
}

const backToWorktree = "that would make another worktree, and the conversation has one"

func (r *Result) resumeClaude(how Resume, kept flags, fresh commandLine) {
	if how.Unattended {
		r.Args = slices.Clone(ClaudeUnattended)
	}
	if how.ConversationID != "" && !fresh.flags.has(Claude.selectors...) {
		r.Args = append(r.Args, "--resume", how.ConversationID)
	}
	if worktree, _ := kept.split("--worktree"); how.ConversationID != "" && (slices.Equal(worktree.words(), []string{"--worktree"}) || slices.Equal(worktree.words(), []string{"-w"})) {
		worktree, kept = kept.split("--worktree", "--tmux")
		r.omit(worktree.words(), backToWorktree)
	}
	r.Args = slices.Concat(r.Args, kept.words(), fresh.flags.words())
}

func (r *Result) resumeCodex(how Resume, kept flags, fresh commandLine, batch bool) {
	var selector []string
	switch {
	case fresh.selector != "":
		selector = []string{fresh.selector}
	case how.HasConversation:
		selector = []string{"resume", "--last"}
		if !batch {
			selector = append(selector, "--include-non-interactive")
		}
		if kept.has("--worktree") { // without this, it looks only at the conversations of the current folder
			selector = append(selector, "--all")
		}
		_, fresh.flags = fresh.flags.split(selector...) // which Codex takes only once
	}
	if slices.Contains(selector, "resume") {
		var worktree flags
		worktree, kept = kept.split("--worktree")
		r.omit(worktree.words(), backToWorktree)
	}
	all := slices.Concat(kept, fresh.flags)
	if !batch {
		r.Args = slices.Concat(selector, all.words())
		return
	}
	// `exec resume` knows few flags, but heeds those before it.
	first, all := all.split(codexBeforeExec...)
	last, all := all.split(Codex.forOneRun...)
	r.Args = slices.Concat(first.words(), []string{"exec"}, all.words(), selector, last.words())
}
