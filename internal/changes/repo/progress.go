package repo

import (
	"path"
	"slices"
	"strings"
)

// An Operation is a git command that has stopped half way in a work tree.
type Operation string

const (
	merging   Operation = "merge"
	rebasing  Operation = "rebase"
	picking   Operation = "cherry-pick"
	reverting Operation = "revert"
	mailing   Operation = "git am"
	resolving Operation = "conflict" // with none of the others, as after git stash pop
)

func (o Operation) isValid() bool {
	return slices.Contains([]Operation{"", merging, rebasing, picking, reverting, mailing, resolving}, o)
}

// MayHaveMoreCommits reports whether git may have further commits to apply, which the work tree lacks so far.
func (o Operation) MayHaveMoreCommits() bool { return o != "" && o != merging && o != resolving }

func (o Operation) describe() string { return "in the middle of a " + string(o) }

// operation returns what is in progress in the worktree whose files are in dir, or "".
func (s *snapshot) operation(dir string) Operation {
	has := func(name string) bool {
		_, found := s.files[path.Join(dir, name)]
		return found
	}
	// Between the commits of a series, only the list of those that are left says so.
	left := s.text(path.Join(dir, "sequencer/todo"))
	switch {
	case has("rebase-apply/applying"):
		return mailing
	case has("rebase-merge"), has("rebase-apply"):
		return rebasing
	case has("MERGE_HEAD"):
		return merging
	case has("REVERT_HEAD"), strings.HasPrefix(left, "revert"):
		return reverting
	case has("CHERRY_PICK_HEAD"), left != "":
		return picking
	}
	return ""
}

// isBeingRebased reports whether a worktree is rebasing a branch, which is named in full.
func (h *history) isBeingRebased(branch string) bool {
	return slices.ContainsFunc(h.worktrees, func(w *worktree) bool {
		return h.snapshot.text(path.Join(w.dir, "rebase-merge/head-name")) == branch || h.snapshot.text(path.Join(w.dir, "rebase-apply/head-name")) == branch
	})
}
