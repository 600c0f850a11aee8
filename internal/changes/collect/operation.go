package collect

import (
	"path"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/archive"
)

// operationIn returns the git command that is unfinished in a worktree, or "".
func (r *repository) operationIn(w *worktree) archive.Operation {
	has := func(name string) bool { return r.snapshot.Files.Has(path.Join(w.dir, name)) }
	// Between two commits of a series, the to-do list is the only sign of a revert or a cherry-pick.
	todo := r.snapshot.Files.Text(path.Join(w.dir, "sequencer/todo"))
	switch {
	case has("rebase-apply/applying"):
		return archive.ApplyMail
	case has("rebase-merge"), has("rebase-apply"):
		return archive.Rebase
	case has("MERGE_HEAD"):
		return archive.Merge
	case has("REVERT_HEAD"), strings.HasPrefix(todo, "revert"):
		return archive.Revert
	case has("CHERRY_PICK_HEAD"), todo != "":
		return archive.CherryPick
	}
	return ""
}

// isBeingRebased reports whether any worktree is rebasing the branch with the given full name.
func (r *repository) isBeingRebased(branch string) bool {
	for _, w := range r.worktrees {
		for _, name := range []string{"rebase-merge/head-name", "rebase-apply/head-name"} {
			if r.snapshot.Files.Text(path.Join(w.dir, name)) == branch {
				return true
			}
		}
	}
	return false
}
