package repo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/git"
)

const (
	// maxWithPatch is how many of a repository's versions get a patch. A resume brings back the others too.
	maxWithPatch = 200
	// maxVersion is for the new content of one, of which far less could be applied or pushed.
	maxVersion = 256 << 20
	tagPrefix  = "refs/tags/"
)

// A candidate is a place that may hold work.
type candidate struct {
	kind  Kind
	name  string
	heads []string  // the commits that it builds on
	tree  string    // or a commit with that tree
	was   string    // where the user had this branch
	in    *worktree // that has it checked out, if any
}

// listVersions gives the header each place that holds work, and makes their patches.
func (h *history) listVersions(ctx context.Context) error {
	main := h.worktrees[0]
	h.header.Path = h.at.inSandbox(h.top)
	var err error
	if h.header.progress, err = h.progressOf(ctx, h.Tree, main.tree, main); err != nil && !isDamage(err) {
		return err
	}
	candidates, err := h.candidates(ctx)
	if err != nil {
		return err
	}
	trees := []string{main.tree}
	for _, c := range candidates {
		trees = append(trees, c.tree)
	}
	merged := h.walk(main.head)
	for i, c := range candidates {
		v := version{Kind: c.kind, Name: c.name, ID: c.tree, Commits: len(h.walk(c.heads...).own)}
		v.Rebased = c.kind == Branch && h.isBeingRebased(git.BranchPrefix+c.name)
		if c.in != nil && !c.in.isMain() {
			v.Path = cmp.Or(c.in.outside, h.at.inSandbox(c.in.at))
		}
		holdsWork := true
		if i < maxWithPatch {
			// A version that git cannot make a patch of is still named, and comes back with a resume.
			if holdsWork, err = h.makePatches(ctx, &v, c, trees); isDamage(err) {
				holdsWork = true
			} else if err != nil {
				return err
			}
		}
		isMerged := c.kind == Branch && c.in == nil && merged.own[c.tree]
		if v.Included = c.in == main || v.Same || isMerged; holdsWork {
			h.header.Versions = append(h.header.Versions, v)
		} else if v.Path != "" && c.in.present {
			h.header.Unchanged = append(h.header.Unchanged, v.Path)
		}
	}
	return h.listIndexes(ctx)
}

func (h *history) candidates(ctx context.Context) (all []candidate, _ error) {
	taken := map[string]bool{}
	for _, w := range h.worktrees {
		name, onBranch := strings.CutPrefix(w.branch, git.BranchPrefix)
		c := candidate{Branch, name, w.heads, w.tree, h.Given[w.branch], w}
		switch {
		case w.tree == "" && (onBranch || w.head == ""), w.isMain() && !onBranch:
			continue
		case !onBranch || taken[w.branch]:
			c.kind, c.name, c.tree = Worktree, cmp.Or(w.outside, h.at.inSandbox(w.at)), cmp.Or(w.tree, w.head)
		}
		taken[w.branch], all = true, append(all, c)
	}
	refs := h.keptRefs()
	for _, ref := range refs {
		name, isBranch := strings.CutPrefix(ref.Name, git.BranchPrefix)
		if tip := h.commits[ref.Now]; isBranch && tip != "" && ref.Now != ref.Was && !taken[ref.Name] {
			all = append(all, candidate{kind: Branch, name: name, heads: []string{tip}, tree: tip, was: ref.Was})
		}
	}
	for i, id := range h.snapshot.stash() {
		parents := h.own[id]
		if len(parents) == 0 {
			continue
		}
		tree, err := h.stashedTree(ctx, id, parents)
		if err != nil && !isDamage(err) {
			return nil, err
		}
		all = append(all, candidate{kind: Stash, name: stashName(i), heads: parents[:1], tree: cmp.Or(tree, id)})
	}
	return append(all, h.strayCommits(all, refs)...), nil
}

// strayCommits returns the agent's commits that no branch leads to, if it has tagged them or left
// them behind on a detached HEAD. Those that it has amended, rebased or reset away are not among them.
func (h *history) strayCommits(others []candidate, refs []keptRef) (stray []candidate) {
	heads := slices.Clone(h.worktrees[0].heads)
	for _, c := range others {
		heads = append(heads, c.heads...)
	}
	reached := h.walk(heads...).own
	add := func(kind Kind, name, commit string) {
		if h.isOwn(commit) && !reached[commit] {
			maps.Copy(reached, h.walk(commit).own)
			stray = append(stray, candidate{kind: kind, name: name, heads: []string{commit}, tree: commit})
		}
	}
	for _, ref := range refs {
		if name, isTag := strings.CutPrefix(ref.Name, tagPrefix); isTag {
			if h.snapshot.refs[git.BranchPrefix+name] != "" {
				name = ref.Name
			}
			add(Tag, name, h.commits[ref.Now])
		}
	}
	for _, w := range h.worktrees {
		for _, m := range slices.Backward(h.snapshot.reflog(path.Join(w.dir, "logs/HEAD"))) {
			if strings.HasPrefix(m.why, "checkout: moving from "+m.from+" ") {
				add(Commits, m.from[:12], m.from)
			}
		}
	}
	return stray
}

// stashedTree returns the files that a stash entry was made of, with the untracked ones.
func (h *history) stashedTree(ctx context.Context, id string, parents []string) (string, error) {
	const untracked = 2
	if len(parents) <= untracked {
		return id, nil
	}
	files, err := h.diff(ctx, "", parents[untracked])
	if err != nil {
		return "", err
	}
	edits := map[string]blob{}
	for _, c := range files {
		edits[c.path] = c.now
	}
	return h.edit(ctx, id, edits)
}

// originOf returns the user's commit that a candidate's changes start from. That need not be the
// base: an agent may work on another of the user's branches, or start one from origin/main.
func (h *history) originOf(ctx context.Context, c candidate) origin {
	entries := h.walk(c.heads...).entries
	latest := entries
	if len(entries) > 1 {
		latest = independent(ctx, h.git, entries)
	}
	o := origin{Branch: h.Branch}
	if i := slices.IndexFunc(entries, func(id string) bool { return slices.Contains(latest, id) }); i >= 0 {
		o.Base = entries[i]
	}
	if slices.Contains(latest, h.Base) {
		o.Base = h.Base
	}
	if git.IsID(c.was) && len(c.heads) > 0 {
		if goesOn, _ := h.git.Contains(ctx, c.heads[0], c.was); goesOn { // not if the user's commit has gone
			o.Base, o.Branch = c.was, git.BranchPrefix+c.name
		}
	}
	if o.Base != h.Base && o.Base != c.was {
		o.Branch = cmp.Or(h.branchAt(o.Base), o.Branch)
	}
	if c.kind != Branch && o.Base == c.was || o.Base == "" {
		o.Branch = cmp.Or(h.Branch, git.BranchPrefix+"HEAD")
	}
	o.Parents = parentsBeside(ctx, h.git, o.Base, entries)
	return o
}

// branchAt returns a branch that the user or a remote of theirs had at a commit, or "". It
// prefers a remote's default one.
func (h *history) branchAt(commit string) string {
	names := slices.Sorted(maps.Keys(h.Given))
	for _, name := range names {
		if target, ok := strings.CutPrefix(h.Given[name], symbolic); ok {
			names = append([]string{target}, names...)
		}
	}
	for _, name := range names {
		if commit == "" || h.Given[name] != commit || strings.HasPrefix(name, tagPrefix) {
			continue
		}
		if remote, ok := strings.CutPrefix(name, "refs/remotes/"); ok {
			_, branch, _ := strings.Cut(remote, "/")
			return git.BranchPrefix + cmp.Or(branch, remote)
		}
		return name
	}
	return ""
}

// makePatches completes v. The trees are those of the work tree and of all candidates.
func (h *history) makePatches(ctx context.Context, v *version, c candidate, trees []string) (holdsWork bool, _ error) {
	o := h.originOf(ctx, c)
	from, to, err := h.separate(ctx, o.Base, c, trees)
	if err != nil {
		return false, err
	}
	changes, err := h.diff(ctx, from, to)
	if err != nil || len(changes) == 0 && len(o.Parents) == 0 {
		return false, err
	}
	v.ID, v.Files = to, len(changes)
	if v.progress, err = h.progressOf(ctx, from, to, c.in); err != nil && !isDamage(err) {
		return true, err
	}
	if o.Base == h.Base && slices.Equal(o.Parents, h.header.Parents) {
		ofWorkTree, err := h.diff(ctx, h.Tree, h.worktrees[0].tree)
		if v.Same = err == nil && slices.Equal(changes, ofWorkTree); v.Same || err != nil {
			v.HasPatch = v.Same
			return true, err
		}
	}
	var size int64
	for _, c := range changes {
		size += h.sizes[c.now.id]
	}
	if size > min(maxVersion, h.patchesRoom) {
		return true, nil
	}

	base, err := h.orEmpty(ctx, o.Base)
	if err != nil {
		return true, err
	}
	startName, name := fmt.Sprint(len(h.patches), "-", startPatch), fmt.Sprint(len(h.patches), "-", changesPatch)
	files := []string{filepath.Join(h.gitDir, startName), filepath.Join(h.gitDir, name)}
	if err := errors.Join(writePatch(ctx, h.git, h.gitDir, startName, base, from), writePatch(ctx, h.git, h.gitDir, name, from, to)); err != nil {
		return true, err
	}
	if err := o.measure(files[0], files[1]); err != nil || o.StartSize+o.Size > h.patchesRoom {
		return true, err
	}
	h.patchesRoom -= o.StartSize + o.Size
	v.HasPatch, v.origin, h.patches = true, o, append(h.patches, files...)
	return true, nil
}

// listIndexes names each worktree that has staged what is neither in its HEAD nor in its files.
func (h *history) listIndexes(ctx context.Context) error {
	users := setOf(h.Staged)
	for _, w := range h.worktrees {
		if w.tree == "" {
			continue
		}
		head, err := h.orEmpty(ctx, w.head)
		if err != nil {
			return err
		}
		staged, errStaged := changesOf(w.git.List(ctx, "diff-index", "-z", "--cached", "--no-renames", "--ita-invisible-in-index", "--diff-filter=AMT", head, "--"))
		if len(staged) == 0 {
			continue
		}
		unlike, errUnlike := w.git.List(ctx, "diff-index", "-z", "--cached", "--no-renames", "--name-only", w.tree, "--")
		if err := cmp.Or(errStaged, errUnlike); err != nil && !isDamage(err) {
			return err
		}
		differs := setOf(unlike)
		staged = slices.DeleteFunc(staged, func(c change) bool { return !differs[c.path] || users[c.now.id] || c.now.mode == git.Submodule })
		if len(staged) > 0 { // a file that has been edited since git add is no news beside other changes
			h.header.Versions = append(h.header.Versions, version{Kind: Index, Name: h.at.inSandbox(w.at), ID: staged[0].now.id, Files: len(staged), Included: true})
		}
	}
	return nil
}
