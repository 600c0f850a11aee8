package collect

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/archive"
	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/changes/gitdir"
)

// A candidate is a branch, worktree, stash entry, tag or commit that may hold work. If it does, it becomes a version in the header.
type candidate struct {
	kind     archive.Kind
	name     string
	heads    []string  // the commits that it builds on
	tree     string    // its files, as a tree or a commit
	userTip  string    // the commit at which the user had this branch, if any
	worktree *worktree // the worktree that has it checked out, if any
}

// findCandidates returns the worktrees, the other branches that have moved, the stash entries, and the commits that none of those reach.
func (h *history) findCandidates(ctx context.Context) ([]candidate, error) {
	var candidates []candidate
	checkedOut := map[string]bool{}
	for _, w := range h.worktrees {
		name, onBranch := strings.CutPrefix(w.branch, git.BranchPrefix)
		if w.tree == "" && (onBranch || w.head == "") || w.isMain() && !onBranch {
			continue
		}
		c := candidate{kind: archive.Branch, name: name, heads: w.heads, tree: w.tree, userTip: h.start.Given[w.branch], worktree: w}
		if !onBranch || checkedOut[w.branch] {
			c.kind, c.name, c.tree = archive.Worktree, h.sandboxPath(w), cmp.Or(w.tree, w.head)
		}
		checkedOut[w.branch] = true
		candidates = append(candidates, c)
	}

	refs := h.savedRefs()
	for _, ref := range refs {
		name, isBranch := strings.CutPrefix(ref.Name, git.BranchPrefix)
		if tip := h.commitByID[ref.Now]; isBranch && tip != "" && ref.Now != ref.Was && !checkedOut[ref.Name] {
			candidates = append(candidates, candidate{kind: archive.Branch, name: name, heads: []string{tip}, tree: tip, userTip: ref.Was})
		}
	}

	for i, id := range h.snapshot.Stash() {
		parents := h.agentCommits[id]
		if len(parents) == 0 {
			continue
		}
		tree, err := h.stashTree(ctx, id, parents)
		if err != nil && !isDamaged(err) {
			return nil, err
		}
		candidates = append(candidates, candidate{kind: archive.Stash, name: fmt.Sprintf("stash@{%d}", i), heads: parents[:1], tree: cmp.Or(tree, id)})
	}
	return append(candidates, h.findDanglingCommits(candidates, refs)...), nil
}

// findDanglingCommits returns the agent's commits that no other candidate reaches, if the agent has tagged them or left
// them behind on a detached HEAD. That excludes the commits that it has amended, rebased or reset away.
func (h *history) findDanglingCommits(others []candidate, refs []gitdir.SavedRef) []candidate {
	heads := slices.Clone(h.worktrees[0].heads)
	for _, c := range others {
		heads = append(heads, c.heads...)
	}
	reached := h.walk(heads...).agentCommits

	var dangling []candidate
	add := func(kind archive.Kind, name, commit string) {
		if h.isAgentCommit(commit) && !reached[commit] {
			maps.Copy(reached, h.walk(commit).agentCommits)
			dangling = append(dangling, candidate{kind: kind, name: name, heads: []string{commit}, tree: commit})
		}
	}
	for _, ref := range refs {
		if name, isTag := strings.CutPrefix(ref.Name, git.TagPrefix); isTag {
			if h.snapshot.Refs[git.BranchPrefix+name] != "" { // The short name would be ambiguous.
				name = ref.Name
			}
			add(archive.Tag, name, h.commitByID[ref.Now])
		}
	}
	for _, w := range h.worktrees {
		for _, entry := range slices.Backward(h.snapshot.Files.Reflog(path.Join(w.dir, "logs/HEAD"))) {
			if strings.HasPrefix(entry.Message, "checkout: moving from "+entry.Old+" ") {
				add(archive.Commits, entry.Old[:12], entry.Old)
			}
		}
	}
	return dangling
}

// stashTree returns the files of a stash entry, including the untracked ones, which git keeps in the entry's third parent.
func (h *history) stashTree(ctx context.Context, id string, parents []string) (string, error) {
	if len(parents) < 3 {
		return id, nil
	}
	untracked, err := h.git.ListTree(ctx, parents[2])
	if err != nil {
		return "", err
	}
	return h.editTree(ctx, id, untracked)
}

// findOrigin returns the user's commit and branch that a candidate's changes start from. That need not be the session's
// base, because an agent may work on another of the user's branches, or start a branch from origin/main.
func (h *history) findOrigin(ctx context.Context, c candidate) archive.Origin {
	ancestors := h.walk(c.heads...).boundary
	latest := ancestors
	if len(ancestors) > 1 {
		latest = independentCommits(ctx, h.git, ancestors)
	}
	origin := archive.Origin{Branch: h.start.Branch}
	if i := slices.IndexFunc(ancestors, func(id string) bool { return slices.Contains(latest, id) }); i >= 0 {
		origin.Base = ancestors[i]
	}
	if slices.Contains(latest, h.start.Base) {
		origin.Base = h.start.Base
	}
	if git.IsID(c.userTip) && len(c.heads) > 0 {
		// An error means that the user's commit is gone, in which case the branch does not continue it.
		if continues, _ := h.git.Contains(ctx, c.heads[0], c.userTip); continues {
			origin.Base, origin.Branch = c.userTip, git.BranchPrefix+c.name
		}
	}
	if origin.Base != h.start.Base && origin.Base != c.userTip {
		origin.Branch = cmp.Or(h.userBranchAt(origin.Base), origin.Branch)
	}
	if c.kind != archive.Branch && origin.Base == c.userTip || origin.Base == "" {
		origin.Branch = cmp.Or(h.start.Branch, git.BranchPrefix+"HEAD")
	}
	origin.Parents = mergedParents(ctx, h.git, origin.Base, ancestors)
	return origin
}

// userBranchAt returns a branch that the user, or one of the user's remotes, had at a commit. It prefers a
// remote's default branch, and returns "" if there is no such branch.
func (h *history) userBranchAt(commit string) string {
	if commit == "" {
		return ""
	}
	given := h.start.Given
	names := slices.Sorted(maps.Keys(given))
	for _, name := range names {
		if target, ok := strings.CutPrefix(given[name], gitdir.SymbolicPrefix); ok {
			names = append([]string{target}, names...)
		}
	}
	for _, name := range names {
		if given[name] != commit || strings.HasPrefix(name, git.TagPrefix) {
			continue
		}
		if remoteBranch, ok := strings.CutPrefix(name, git.RemotePrefix); ok {
			_, branch, _ := strings.Cut(remoteBranch, "/")
			return git.BranchPrefix + cmp.Or(branch, remoteBranch)
		}
		return name
	}
	return ""
}
