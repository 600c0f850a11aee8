package patch

import (
	"cmp"
	"context"
	"slices"

	"github.com/sandstile/sandstile/internal/changes/git"
)

// findUndoneWork reports the files in which the sandbox has reverted the user's uncommitted work, as git stash does.
// It finds them by merging that work into the sandbox's tree once more, and looking at what comes back.
func (r *repoProposal) findUndoneWork(ctx context.Context) error {
	base, err := r.scratch.TreeOf(ctx, r.base)
	if err != nil {
		return err
	}
	remerged, conflicts, err := r.scratch.MergeTrees(ctx, base, r.end, r.start)
	if err != nil {
		return err
	}
	restored, err := r.scratch.DiffTrees(ctx, r.end, remerged)
	isApplied := git.NameSet(git.ChangedPaths(r.changes))
	for _, c := range restored {
		// A conflict in a file that still exists means that the agent has edited the user's work, and not dropped it.
		isEdited := c.Old.Mode != git.Absent && slices.Contains(conflicts, c.Path)
		if isApplied[c.Path] && !isEdited {
			r.Undone = append(r.Undone, Finding{Path: c.Path, Why: "it deletes what you had not committed"})
		}
	}
	r.markFilesNeedingConsent()
	return err
}

// backupRef is a ref in the user's repository that has a commit for each apply which has overwritten uncommitted work.
const backupRef = "refs/sandstile/replaced"

// backUpUncommittedWork commits the files that the apply will overwrite to backupRef. It skips the files that are the same as in
// the user's current HEAD, or as the last apply left them, and reports whether any file remained.
func (r *repoProposal) backUpUncommittedWork(ctx context.Context) (backedUp bool, _ error) {
	head, err := r.reader.Head(ctx)
	if err != nil {
		return false, err
	}
	committed, err := r.scratch.ListTree(ctx, head)
	if err != nil {
		return false, err
	}
	uncommitted := git.Entries{}
	for _, c := range r.changes {
		if c.Old.Mode != git.Absent && c.Old != committed[c.Path] && c.Old != r.lastApplied[c.Path] {
			uncommitted[c.Path] = c.Old
		}
	}
	if len(uncommitted) == 0 {
		return false, nil
	}

	tree, errTree := r.scratch.Replace(ctx, "", uncommitted)
	parents, errParents := r.reader.ResolveCommits(ctx, []string{backupRef})
	if err := cmp.Or(errTree, errParents); err != nil {
		return false, err
	}
	if err := r.scratch.CopyTreeTo(ctx, r.user, tree); err != nil {
		return false, err
	}
	asSandstile := r.user.WithConfig("user.name=Sandstile", "user.email=sandstile@invalid")
	commit, err := asSandstile.CommitTree(ctx, tree, parents, "Replaced by the changes of "+r.session.SessionName+"\n")
	if err != nil {
		return false, err
	}
	return true, r.user.Exec(ctx, nil, "update-ref", backupRef, commit)
}
