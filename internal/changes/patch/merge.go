package patch

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/changes/patchfile"
)

// planMerge makes the commits that the sandbox has merged further parents of the pushed commit, if the upstream has them.
//
// What those commits bring in from the base branch is not the sandbox's work. So the host repeats that part of the merge
// itself, and checks the changes against the result. That also reveals whatever the sandbox has dropped from the base
// branch. Everything else that the commits bring in is checked in full.
func (r *repoProposal) planMerge(ctx context.Context) error {
	if len(r.parents) == 0 {
		return nil
	}
	if r.source.Merging {
		return errors.New("the session started amid a merge of yours, which a push would leave half out; use sandstile apply")
	}
	if err := r.fetchUpstreamBranches(ctx, r.target.baseBranch); err != nil {
		return err
	}
	var baseCommits []string
	for _, parent := range r.parents {
		needed, err := r.checkParent(ctx, parent)
		if err != nil {
			return err
		}
		if !needed {
			continue
		}
		commits, errCommits := r.listCommits(ctx, []string{parent}, "--no-walk")
		mergeBases, errBases := r.mergeBasesWithBaseBranch(ctx, parent)
		if err := cmp.Or(errCommits, errBases); err != nil {
			return err
		}
		r.Merged = append(r.Merged, commits...)
		baseCommits = append(baseCommits, mergeBases...)
		if !slices.Contains(mergeBases, parent) {
			r.Sensitive = append(r.Sensitive, Finding{Why: fmt.Sprintf("%.12s is not from the base branch, and would count as merged, whatever has been kept of it", parent)})
		}
	}
	if len(baseCommits) == 0 || r.target.parent == "" {
		return nil
	}
	r.addNote(fmt.Sprintf("What the merge brings along of %s is not shown, only what the sandbox has changed beyond that.", r.target.baseBranch))
	return r.mergeOnHost(ctx, baseCommits)
}

// mergeBasesWithBaseBranch returns the latest commits of the base branch that are in the history of commit.
func (r *repoProposal) mergeBasesWithBaseBranch(ctx context.Context, commit string) ([]string, error) {
	tip := r.target.upstreamRefs.Branches[r.target.baseBranch]
	if tip == "" {
		return nil, nil
	}
	mergeBases, err := r.reader.Lookup(ctx, "merge-base", "--all", commit, tip)
	return strings.Fields(mergeBases), err
}

// checkParent reports whether a merged commit is needed as a parent. It is not if the target branch already
// contains it. A commit that the upstream lacks is refused, since pushing it would publish its history.
func (r *repoProposal) checkParent(ctx context.Context, parent string) (needed bool, _ error) {
	exists, err := r.reader.HasCommit(ctx, parent)
	if err != nil {
		return false, err
	}
	if exists && r.target.parent != "" {
		if contained, err := r.reader.Contains(ctx, r.target.parent, parent); contained || err != nil {
			return false, err
		}
	}
	if exists {
		if unpushed, err := r.unpushedCommits(ctx, parent); len(unpushed) == 0 || err != nil {
			return err == nil, err
		}
	}
	r.refuse("", fmt.Sprintf("the sandbox has merged commit %s, which is not on %s", parent, r.target.upstream.Name))
	return false, nil
}

// mergeOnHost merges commits into the target's parent, and makes the result r.from. It also copies the merge's
// submodules into r.to, because a sandbox has only their files, and likewise the merge's versions of the excluded files.
func (r *repoProposal) mergeOnHost(ctx context.Context, commits []string) error {
	if err := r.scratch.CopyShallow(ctx, r.reader); err != nil {
		return err
	}
	parentTree, head := r.from, r.target.parent
	for _, commit := range commits {
		tree, conflicts, err := r.scratch.MergeCommits(ctx, head, commit)
		if err != nil {
			return err
		}
		r.from = tree
		r.mergeConflicts = append(r.mergeConflicts, conflicts...)
		head, err = r.scratch.CommitTree(ctx, tree, []string{head, commit}, "")
		if err != nil {
			return err
		}
	}

	mergedChanges, err := r.scratch.DiffTrees(ctx, parentTree, r.from)
	if err != nil {
		return err
	}
	takenFromMerge := git.Entries{}
	for _, c := range mergedChanges {
		isSubmodule := c.New.Mode == git.Submodule || c.Old.Mode == git.Submodule && c.New.Mode == git.Absent
		if isSubmodule || r.isExcluded(c.Path) {
			takenFromMerge[c.Path] = c.New
		}
	}
	r.to, err = r.scratch.Replace(ctx, r.to, takenFromMerge)
	if err != nil || len(r.mergeConflicts) == 0 {
		return err
	}
	r.addNote("The merge had conflicts in " + strings.Join(r.mergeConflicts, ", ") + ".")
	return r.refuseUnresolved(ctx, append(commits, r.target.parent))
}

// refuseUnresolved refuses each file that conflicts in the merge and has more conflict markers than it has on any
// of the merge's sides. The markers that a side has are there on purpose.
func (r *repoProposal) refuseUnresolved(ctx context.Context, sides []string) error {
	markers, result, err := r.countConflictMarkers(ctx, r.to)
	if err != nil {
		return err
	}
	for _, side := range sides {
		intended, _, err := r.countConflictMarkers(ctx, side)
		if err != nil {
			return err
		}
		maps.DeleteFunc(markers, func(name string, count int) bool { return count <= intended[name] })
	}
	for _, name := range r.mergeConflicts {
		if result[name].Mode == git.Submodule {
			r.refuse(name, "both sides of the merge change this submodule, which a sandbox cannot settle")
		} else if markers[name] > 0 {
			r.refuse(name, hasConflictMarkers)
		}
	}
	return nil
}

// countConflictMarkers counts the lines that start a conflict, in each of a tree's files that conflict in the merge.
// It also returns the tree's entries.
func (r *repoProposal) countConflictMarkers(ctx context.Context, tree string) (map[string]int, git.Entries, error) {
	entries, err := r.scratch.ListTree(ctx, tree)
	if err != nil {
		return nil, nil, err
	}
	isConflicted := git.NameSet(r.mergeConflicts)
	files := entries.Filter(func(name string, e git.Entry) bool { return isConflicted[name] && e.IsBlob() })
	counts := map[string]int{}
	err = r.scratch.EachFile(ctx, files, func(name string, content io.Reader) error {
		return patchfile.EachLine(bufio.NewReader(content), func(line []byte, _ bool) {
			if bytes.HasPrefix(line, []byte("<<<<<<< ")) {
				counts[name]++
			}
		})
	})
	return counts, entries, err
}
