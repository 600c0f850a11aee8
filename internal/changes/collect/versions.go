package collect

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/sandstile/sandstile/internal/changes/archive"
	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/changes/patchfile"
	"github.com/sandstile/sandstile/internal/changes/volume"
)

const (
	// maxVersionsWithPatch is how many versions of a repository get a patch. A resume restores the others too.
	maxVersionsWithPatch = 200
	// maxVersionBytes limits the new content of one version. It is far more than could be applied or pushed.
	maxVersionBytes = 256 << 20
)

// listVersions adds each candidate that holds work to the header, and writes the patches for them.
func (h *history) listVersions(ctx context.Context) error {
	main := h.worktrees[0]
	h.header.Path = h.layout.SandboxPath(h.root)
	progress, err := h.findProgress(ctx, h.start.Tree, main.tree, main)
	h.header.Progress = progress
	if err != nil && !isDamaged(err) {
		return err
	}
	candidates, err := h.findCandidates(ctx)
	if err != nil {
		return err
	}
	allTrees := []string{main.tree}
	for _, c := range candidates {
		allTrees = append(allTrees, c.tree)
	}

	inMainHistory := h.walk(main.head).agentCommits
	for i, c := range candidates {
		v := archive.Version{Kind: c.kind, Name: c.name, ID: c.tree, Commits: len(h.walk(c.heads...).agentCommits)}
		v.Rebased = c.kind == archive.Branch && h.isBeingRebased(git.BranchPrefix+c.name)
		if c.worktree != nil && !c.worktree.isMain() {
			v.Path = h.sandboxPath(c.worktree)
		}
		holdsWork := true
		if i < maxVersionsWithPatch {
			holdsWork, err = h.completeVersion(ctx, &v, c, allTrees)
			if isDamaged(err) {
				// A version that git cannot make a patch of is still listed, and a resume restores it.
				holdsWork = true
			} else if err != nil {
				return err
			}
		}
		isMerged := c.kind == archive.Branch && c.worktree == nil && inMainHistory[c.tree]
		v.Included = c.worktree == main || v.Same || isMerged
		if holdsWork {
			h.header.Versions = append(h.header.Versions, v)
		} else if v.Path != "" && c.worktree.present {
			h.header.Unchanged = append(h.header.Unchanged, v.Path)
		}
	}
	return h.listIndexVersions(ctx)
}

// completeVersion works out the agent's changes on a candidate and fills in v. It writes their patches, unless they are
// too large or equal to the main work tree's. allTrees has the trees of the main work tree and of all candidates.
func (h *history) completeVersion(ctx context.Context, v *archive.Version, c candidate, allTrees []string) (holdsWork bool, _ error) {
	origin := h.findOrigin(ctx, c)
	from, to, err := h.isolateAgentWork(ctx, origin.Base, c, allTrees)
	if err != nil {
		return false, err
	}
	changes, err := h.git.DiffTrees(ctx, from, to)
	if err != nil || len(changes) == 0 && len(origin.Parents) == 0 {
		return false, err
	}
	v.ID, v.Files = to, len(changes)
	v.Progress, err = h.findProgress(ctx, from, to, c.worktree)
	if err != nil && !isDamaged(err) {
		return true, err
	}

	if origin.Base == h.start.Base && slices.Equal(origin.Parents, h.header.Parents) {
		mainChanges, err := h.git.DiffTrees(ctx, h.start.Tree, h.worktrees[0].tree)
		if err != nil {
			return true, err
		}
		if slices.Equal(changes, mainChanges) {
			v.Same, v.HasPatch = true, true
			return true, nil
		}
	}
	var size int64
	for _, change := range changes {
		size += h.blobSizes[change.New.ID]
	}
	if size > min(maxVersionBytes, h.patchBudget) {
		return true, nil
	}
	return true, h.writeVersionPatches(ctx, v, origin, from, to)
}

// writeVersionPatches writes the two patches of a version, and adds them to the archive if they fit the budget.
func (h *history) writeVersionPatches(ctx context.Context, v *archive.Version, origin archive.Origin, from, to string) error {
	base, err := h.git.OrEmptyTree(ctx, origin.Base)
	if err != nil {
		return err
	}
	prefix := fmt.Sprint(len(h.patchFiles), "-")
	startName, changesName := prefix+volume.StartPatch, prefix+changesPatch
	err = errors.Join(
		patchfile.Write(ctx, h.git, h.gitDir, startName, base, from),
		patchfile.Write(ctx, h.git, h.gitDir, changesName, from, to),
	)
	if err != nil {
		return err
	}
	startFile, changesFile := filepath.Join(h.gitDir, startName), filepath.Join(h.gitDir, changesName)
	if err := setPatchSizes(&origin, startFile, changesFile); err != nil {
		return err
	}
	if size := origin.StartSize + origin.Size; size <= h.patchBudget {
		h.patchBudget -= size
		h.patchFiles = append(h.patchFiles, startFile, changesFile)
		v.HasPatch, v.Origin = true, origin
	}
	return nil
}

// listIndexVersions adds a version for each worktree whose index has content that is neither in its HEAD nor in its files.
func (h *history) listIndexVersions(ctx context.Context) error {
	stagedByUser := git.NameSet(h.start.Staged)
	for _, w := range h.worktrees {
		if w.tree == "" {
			continue
		}
		head, err := h.git.OrEmptyTree(ctx, w.head)
		if err != nil {
			return err
		}
		// An index that git cannot compare is stored all the same, so an error only keeps it off the list.
		staged, _ := w.git.RawDiff(ctx, "diff-index", "-z", "--cached", "--no-renames", "--ita-invisible-in-index", "--diff-filter=AMT", head, "--")
		if len(staged) == 0 {
			continue
		}
		names, err := w.git.OutputRecords(ctx, "diff-index", "-z", "--cached", "--no-renames", "--name-only", w.tree, "--")
		if err != nil && !isDamaged(err) {
			return err
		}
		differsFromFile := git.NameSet(names)
		staged = slices.DeleteFunc(staged, func(c git.Change) bool {
			return !differsFromFile[c.Path] || stagedByUser[c.New.ID] || c.New.Mode == git.Submodule
		})
		if len(staged) > 0 {
			// Editing a file after git add is routine, so the version counts as included. finishHeader
			// changes that if the repository has no other work.
			h.header.Versions = append(h.header.Versions, archive.Version{
				Kind: archive.Index, Name: h.layout.SandboxPath(w.location), ID: staged[0].New.ID, Files: len(staged), Included: true,
			})
		}
	}
	return nil
}

// commitsOnlyVersion returns a version that stands for all of the agent's commits. It is listed when none of them
// holds work that a patch could carry.
func (h *history) commitsOnlyVersion() archive.Version {
	digest := sha256.Sum256(git.Lines(slices.Sorted(maps.Keys(h.agentCommits))).Bytes())
	return archive.Version{Kind: archive.Commits, ID: fmt.Sprintf("%.20x", digest), Commits: len(h.agentCommits)}
}
