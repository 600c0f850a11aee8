package collect

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/archive"
	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/changes/volume"
)

// A worktree is a repository's main work tree, or one that the agent has linked to it with git worktree add.
type worktree struct {
	dir    string   // the folder below .git that has its HEAD and index; "." for the main one
	branch string   // full name; "" if HEAD is detached
	head   string   // "" if there is no commit yet
	heads  []string // head and the commits that are being merged

	location    volume.Location
	present     bool   // it is a linked worktree whose files exist at location
	outsidePath string // its path in the sandbox, if that is in none of the volumes

	git    git.Git  // runs in a scratch folder with a copy of the worktree's index
	tree   string   // its files; "" if they could not be stored
	sparse []string // paths in tree that a sparse checkout leaves out
}

func (w *worktree) isMain() bool { return w.dir == "." }

func (r *repository) sandboxPath(w *worktree) string {
	return cmp.Or(w.outsidePath, r.layout.SandboxPath(w.location))
}

// findWorktrees adds the linked worktrees in the snapshot to r.worktrees, and reads the HEAD of every worktree.
func (r *repository) findWorktrees() {
	for _, dir := range r.snapshot.LinkedWorktrees() {
		r.worktrees = append(r.worktrees, r.locateLinkedWorktree(dir))
	}
	for _, w := range r.worktrees {
		w.branch, w.head = r.snapshot.Head(w.dir)
		w.heads = git.ParseIDs(w.head + " " + r.snapshot.Files.Text(path.Join(w.dir, "MERGE_HEAD")))
	}
}

func (r *repository) locateLinkedWorktree(dir string) *worktree {
	sandboxPath := path.Dir(r.snapshot.Files.Text(dir + "/gitdir"))
	if !path.IsAbs(sandboxPath) {
		sandboxPath = path.Join(r.layout.SandboxPath(r.root), ".git", dir, sandboxPath)
	}
	location, inVolume := r.layout.Locate(sandboxPath)
	if !inVolume {
		r.addLeftOut(archive.LeftOut{Path: sandboxPath, Why: archive.Unreachable})
		return &worktree{dir: dir, outsidePath: sandboxPath}
	}
	w := &worktree{dir: dir, location: location}
	if info, err := r.layout.Find(location.Join(".git")); err != nil {
		r.leaveOut(location, archive.Unreadable, 0)
	} else if info != nil && info.Mode().IsRegular() {
		w.present = true
		r.linkedWorktrees[location] = true
	}
	return w
}

// storeLinkedWorktree sets the tree of a linked worktree. It starts from a copy of the agent's index, whose stat
// data lets git skip the unchanged files. For a worktree outside the volumes, that index is all there is.
func (r *repository) storeLinkedWorktree(ctx context.Context, w *worktree) error {
	if !w.present && w.outsidePath == "" {
		return nil
	}
	g, err := r.history.gitWithIndexCopy(ctx, w)
	if err != nil {
		return err
	}
	index, err := g.ListIndex(ctx)
	if err != nil {
		return err
	}
	if err := g.MarkIntentToAdd(ctx, index); err != nil {
		return err
	}
	// Unmerged and intent-to-add entries have no content for a tree, so those files are read anew.
	incomplete := index.Filter(func(e git.IndexEntry) bool { return e.Stage != "0" || e.Intended }).Paths()
	assumed := index.Filter(func(e git.IndexEntry) bool { return e.Assumed && !e.Intended }).Paths()
	err = errors.Join(
		g.RemoveFromIndex(ctx, incomplete),
		g.ExecWithRecords(ctx, assumed, "update-index", "-z", "--no-assume-unchanged", "--stdin"),
	)
	if err != nil {
		return err
	}
	if w.present {
		w.tree, err = r.storeFiles(ctx, g, w, incomplete)
	} else {
		w.tree, err = g.Output(ctx, nil, "write-tree", "--missing-ok")
	}
	return err
}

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
	return slices.ContainsFunc(r.worktrees, func(w *worktree) bool {
		text := func(name string) string { return r.snapshot.Files.Text(path.Join(w.dir, name)) }
		return text("rebase-merge/head-name") == branch || text("rebase-apply/head-name") == branch
	})
}
