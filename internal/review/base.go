package review

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/changes/repo"
)

// A Base is what the changes under review start from.
type Base struct {
	Commit string // "" before a repository's first
	Name   string // of the ref that led to it
}

// defaultBases are tried in turn. With the last, only uncommitted work is under review.
var defaultBases = []string{"origin/HEAD", "origin/main", "origin/master", "main", "master", "HEAD"}

// FindBase returns where the history of a source parts from ref. An empty ref means the base
// of its pull request, or else the default branch.
func FindBase(ctx context.Context, source repo.Source, ref string) (Base, error) {
	g, head, candidates := git.Reader(source.Dir), "HEAD", defaultBases
	if fix := source.Fix; fix != nil {
		head, ref = fix.Head, cmp.Or(ref, "remotes/"+fix.Remote+"/"+fix.Into)
	}
	if ref != "" {
		candidates = []string{ref}
	}
	if commits, err := g.Commits(ctx, []string{head}); len(commits) == 0 && ref == "" {
		return Base{}, err
	}
	for _, name := range candidates {
		tip, err := g.LookUp(ctx, "rev-parse", "--quiet", "--verify", "--end-of-options", name+"^{commit}")
		if err != nil {
			return Base{}, err
		}
		if !git.IsID(tip) {
			continue
		}
		if source.Fix != nil {
			if tip, err = beforeMerge(ctx, g, tip, head); err != nil {
				return Base{}, err
			}
		}
		if parting, err := g.LookUp(ctx, "merge-base", tip, head); parting != "" || err != nil {
			return Base{parting, name}, err
		}
		return Base{}, fmt.Errorf("the history has nothing in common with %s; in a shallow clone fetch more of it, or name another --base", name)
	}
	return Base{}, fmt.Errorf("%.100q names no commit of the repository", ref)
}

// beforeMerge returns where a branch was before head was merged into it, or else its tip.
func beforeMerge(ctx context.Context, g git.Git, tip, head string) (string, error) {
	ownLine, errOwn := g.Text(ctx, nil, "rev-list", "--first-parent", head+".."+tip)
	afterHead, errAfter := g.Text(ctx, nil, "rev-list", "--ancestry-path", head+".."+tip)
	hasHead := map[string]bool{}
	for commit := range strings.FieldsSeq(afterHead) {
		hasHead[commit] = true
	}
	for commit := range strings.FieldsSeq(ownLine) { // the newest first
		if hasHead[commit] {
			tip = commit + "^"
		}
	}
	return tip, cmp.Or(errOwn, errAfter)
}

// HasChanges reports whether a review of a source would have any to look at.
func (b Base) HasChanges(ctx context.Context, source repo.Source) (bool, error) {
	g, head := git.Reader(source.Dir), "HEAD"
	if source.Fix != nil {
		head = source.Fix.Head
	} else if status, err := g.List(ctx, "status", "--porcelain", "-z", "--untracked-files=normal", "--ignore-submodules=none"); len(status) > 0 || err != nil || b.Commit == "" {
		return len(status) > 0, err
	}
	changed, err := g.List(ctx, "diff-tree", "-z", "--name-only", "--ignore-submodules=none", b.Commit, head)
	return len(changed) > 0, err
}
