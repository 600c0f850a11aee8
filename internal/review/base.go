package review

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/changes/repo"
)

// A Base is the commit that the changes under review are compared with.
type Base struct {
	Commit string // empty if the repository has no commit yet
	Name   string // the ref from which it was found
}

// defaultBases are tried in order. With the last one, only uncommitted work is under review.
var defaultBases = []string{"origin/HEAD", "origin/main", "origin/master", "main", "master", "HEAD"}

// FindBase returns the merge base of the source's head and ref. An empty ref means the pull request's
// base branch, or else the default branch.
func FindBase(ctx context.Context, source repo.Source, ref string) (Base, error) {
	g, head, candidates := git.ReadOnly(source.Dir), "HEAD", defaultBases
	if fix := source.Fix; fix != nil {
		head, ref = fix.Head, cmp.Or(ref, "remotes/"+fix.Remote+"/"+fix.Into)
	}
	if ref != "" {
		candidates = []string{ref}
	}
	if commits, err := g.ResolveCommits(ctx, []string{head}); len(commits) == 0 && ref == "" {
		return Base{}, err
	}
	for _, name := range candidates {
		tip, err := g.Lookup(ctx, "rev-parse", "--quiet", "--verify", "--end-of-options", name+"^{commit}")
		if err != nil {
			return Base{}, err
		}
		if !git.IsID(tip) {
			continue
		}
		if source.Fix != nil {
			tip, err = commitBeforeMerge(ctx, g, tip, head)
			if err != nil {
				return Base{}, err
			}
		}
		mergeBase, err := g.Lookup(ctx, "merge-base", tip, head)
		if mergeBase != "" || err != nil {
			return Base{mergeBase, name}, err
		}
		return Base{}, fmt.Errorf("the history has nothing in common with %s; in a shallow clone fetch more of it, or name another --base", name)
	}
	return Base{}, fmt.Errorf("%.100q names no commit of the repository", ref)
}

// commitBeforeMerge returns the commit that a branch was at before head was merged into it. If head
// was not merged, it returns tip. Without this, a merged pull request would have no changes.
func commitBeforeMerge(ctx context.Context, g git.Git, tip, head string) (string, error) {
	firstParents, errParents := g.Output(ctx, nil, "rev-list", "--first-parent", head+".."+tip)
	descendants, errDescendants := g.Output(ctx, nil, "rev-list", "--ancestry-path", head+".."+tip)
	containsHead := git.NameSet(strings.Fields(descendants))
	for commit := range strings.FieldsSeq(firstParents) { // newest first
		if containsHead[commit] {
			tip = commit + "^"
		}
	}
	return tip, cmp.Or(errParents, errDescendants)
}

// HasChanges reports whether the source differs from b, counting uncommitted work.
func (b Base) HasChanges(ctx context.Context, source repo.Source) (bool, error) {
	g, head := git.ReadOnly(source.Dir), "HEAD"
	if source.Fix != nil {
		head = source.Fix.Head
	} else {
		status, err := g.OutputRecords(ctx, "status", "--porcelain", "-z", "--untracked-files=normal", "--ignore-submodules=none")
		if len(status) > 0 || err != nil || b.Commit == "" {
			return len(status) > 0, err
		}
	}
	changed, err := g.OutputRecords(ctx, "diff-tree", "-z", "--name-only", "--ignore-submodules=none", b.Commit, head)
	return len(changed) > 0, err
}
