package collect

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/sandstile/sandstile/internal/changes/git"
)

// The start tree includes the user's uncommitted work. A branch has that work if the agent ran git commit -a,
// lacks it if the agent stashed it or made a new worktree, and may also have just a part of it. This file separates
// the agent's work from the user's, so that a branch's patch neither includes the user's work nor reverts it.

// maxSearchedTrees is how many other trees are searched for an uncommitted edit of the user's.
const maxSearchedTrees = 20

// isolateAgentWork returns two trees that differ only by the agent's work on a candidate. The first tree is base
// plus the user's uncommitted work in the files that the candidate changes. allTrees has the trees of the main
// work tree and of all candidates.
func (h *history) isolateAgentWork(ctx context.Context, base string, c candidate, allTrees []string) (from, to string, _ error) {
	if err := h.loadUncommitted(ctx); err != nil {
		return "", "", err
	}
	changes, err := h.git.DiffTrees(ctx, base, c.tree)
	if err != nil {
		return "", "", err
	}
	isExtra := git.NameSet(h.start.Extra)
	fromEdits, toEdits := git.Entries{}, git.Entries{}
	for _, agent := range changes {
		name := agent.Path
		user, userChanged := h.uncommitted[name]
		// The command git add -A records a linked worktree as a submodule.
		isWorktree := agent.New.Mode == git.Submodule && h.linkedWorktrees[h.root.Join(name)]
		switch {
		case userChanged && agent.New == user.New:
			fromEdits[name] = user.New
		case isExtra[name], h.missing[agent.New.ID], isWorktree:
			toEdits[name] = agent.Old
		case userChanged && user.New.Mode != git.Absent && agent.New.Mode != git.Absent:
			fromEdits[name], toEdits[name], err = h.isolateInFile(ctx, user, agent, c, allTrees)
			if err != nil {
				return "", "", err
			}
		}
	}
	from, errFrom := h.editTree(ctx, base, fromEdits)
	to, errTo := h.editTree(ctx, c.tree, toEdits)
	return from, to, errors.Join(errFrom, errTo)
}

func (h *history) loadUncommitted(ctx context.Context) error {
	if h.uncommitted != nil {
		return nil
	}
	changes, err := h.git.DiffTrees(ctx, h.start.Base, h.start.Tree)
	if err != nil {
		return err
	}
	h.uncommitted = map[string]git.Change{}
	for _, c := range changes {
		h.uncommitted[c.Path] = c
	}
	return nil
}

// isolateInFile does the job of isolateAgentWork for one file that both the user and the agent have changed.
func (h *history) isolateInFile(ctx context.Context, user, agent git.Change, c candidate, allTrees []string) (from, to git.Entry, _ error) {
	userEdit, errEdit := h.readLineEdit(ctx, user)
	agentLines, errLines := h.readLineSet(ctx, agent.New)
	if err := errors.Join(errEdit, errLines); err != nil {
		return from, to, err
	}
	// If the agent has rewritten the user's lines, the only sign is that no other tree has them
	// any more. That does not apply to a linked worktree, which never had them.
	buildsOnUser := userEdit.isPartlyIn(agentLines)
	if !buildsOnUser && (c.worktree == nil || c.worktree.isMain()) {
		survives, err := h.anyTreeHasEdit(ctx, user.Path, userEdit, allTrees)
		if err != nil {
			return from, to, err
		}
		buildsOnUser = !survives
	}

	from, to = user.New, agent.New
	if agent.Old != user.Old {
		// The candidate starts from another commit than the user's work does, so that work is moved onto it.
		rebased, ok, err := h.mergeFile(ctx, user.Old, agent.Old, user.New, true)
		if err != nil {
			return from, to, err
		}
		if ok {
			from = rebased
		}
	}
	if userEdit.isFullyIn(agentLines) {
		return from, to, nil
	}
	merged, ok, err := h.mergeFile(ctx, agent.Old, from, to, buildsOnUser)
	switch {
	case ok || err != nil:
		return from, merged, err
	case buildsOnUser:
		return from, to, nil
	}
	// The two edits are independent and conflict. A push then takes the agent's edit, and an apply reports the conflict.
	return agent.Old, to, nil
}

// A lineEdit has the lines that a change adds to a file and removes from it, in no particular order.
type lineEdit struct{ added, removed []string }

func (h *history) readLineEdit(ctx context.Context, c git.Change) (lineEdit, error) {
	oldLines, errOld := h.readLineSet(ctx, c.Old)
	newLines, errNew := h.readLineSet(ctx, c.New)
	return lineEdit{added: difference(newLines, oldLines), removed: difference(oldLines, newLines)}, errors.Join(errOld, errNew)
}

// difference returns the lines that are in a but not in b.
func difference(a, b map[string]bool) []string {
	return slices.DeleteFunc(slices.Collect(maps.Keys(a)), func(line string) bool { return b[line] })
}

func (e lineEdit) isPartlyIn(lines map[string]bool) bool {
	return slices.ContainsFunc(e.added, func(line string) bool { return lines[line] })
}

func (e lineEdit) isFullyIn(lines map[string]bool) bool {
	lacksAdded := slices.ContainsFunc(e.added, func(line string) bool { return !lines[line] })
	hasRemoved := slices.ContainsFunc(e.removed, func(line string) bool { return lines[line] })
	return len(e.added) > 0 && !lacksAdded && !hasRemoved
}

// readLineSet returns the trimmed lines of a text file, or nil for anything else. It skips lines without a
// letter or a digit, because those are too common to identify an edit.
func (h *history) readLineSet(ctx context.Context, file git.Entry) (map[string]bool, error) {
	text, isText, err := h.readText(ctx, file)
	if !isText {
		return nil, err
	}
	lines := map[string]bool{}
	for line := range strings.Lines(text) {
		if strings.ContainsFunc(line, func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }) {
			lines[strings.TrimSpace(line)] = true
		}
	}
	return lines, nil
}

// anyTreeHasEdit reports whether one of trees has at least a part of the user's edit to the file name.
func (h *history) anyTreeHasEdit(ctx context.Context, name string, edit lineEdit, trees []string) (bool, error) {
	for _, tree := range trees[:min(len(trees), maxSearchedTrees)] {
		changes, err := h.git.DiffTrees(ctx, h.start.Tree, tree, name)
		if err != nil {
			return false, err
		}
		if len(changes) == 0 {
			return true, nil
		}
		lines, err := h.readLineSet(ctx, changes[0].New)
		if err != nil {
			return false, err
		}
		if edit.isPartlyIn(lines) {
			return true, nil
		}
	}
	return false, nil
}

// mergeFile makes a three-way merge of a file. With preferTheirs, it resolves conflicts in favour of theirs.
// It returns false if a conflict remains, or if one of the three entries is not text.
func (h *history) mergeFile(ctx context.Context, ancestor, ours, theirs git.Entry, preferTheirs bool) (_ git.Entry, ok bool, _ error) {
	var files []string
	for i, entry := range []git.Entry{ours, ancestor, theirs} {
		text, isText, err := h.readText(ctx, entry)
		if !isText {
			return git.Entry{}, false, err
		}
		files = append(files, filepath.Join(h.gitDir, fmt.Sprint("merged-", i)))
		if err := os.WriteFile(files[i], []byte(text), 0o644); err != nil {
			return git.Entry{}, false, err
		}
	}
	args := []string{"merge-file"}
	if preferTheirs {
		args = append(args, "--theirs")
	}
	err := h.git.Exec(ctx, nil, append(args, files...)...)
	if failure, isGit := errors.AsType[*git.Error](err); isGit && failure.Stderr == "" {
		// The command exits silently with the number of conflicts.
		return git.Entry{}, false, nil
	}
	if err != nil {
		return git.Entry{}, false, err
	}
	mode := theirs.Mode
	if theirs.Mode == ancestor.Mode {
		mode = ours.Mode
	}
	id, err := h.git.Output(ctx, nil, "hash-object", "-w", "--no-filters", "--", files[0])
	return git.Entry{Mode: mode, ID: id}, err == nil, err
}
