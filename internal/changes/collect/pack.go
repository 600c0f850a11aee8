package collect

import (
	"context"
	"errors"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/archive"
	"github.com/sandstile/sandstile/internal/changes/git"
)

// maxWants keeps a header within the archive's limit for a line.
const maxWants = 40_000

func (h *history) packPath() string { return filepath.Join(h.tempDir, "pack") }

// userCommits returns the user's commits that the agent's commits and worktrees build on, and the other commits
// of the user's that the git folder refers to. Their history is in the user's repository, so it is not stored.
func (h *history) userCommits() (needs, wants []string) {
	heads := slices.Collect(maps.Keys(h.agentCommits))
	for _, w := range h.worktrees {
		heads = append(heads, w.head)
	}
	needs = h.walk(append(heads, h.start.Base)...).boundary
	slices.Sort(needs)

	isNeeded := git.NameSet(needs)
	wants = slices.Compact(slices.Sorted(maps.Values(h.commitByID)))
	wants = slices.DeleteFunc(wants, func(commit string) bool { return h.isAgentCommit(commit) || isNeeded[commit] })
	return needs, wants[:min(len(wants), maxWants)]
}

// writePack writes a pack with the agent's objects, except for those that the commits in needs already have.
// If the blobs exceed the budget, it leaves out the largest.
func (h *history) writePack(ctx context.Context, needs []string) error {
	ids, paths, err := h.listObjects(ctx, needs)
	if err != nil {
		return err
	}
	objects, err := h.git.Objects(ctx, ids)
	if err != nil {
		return err
	}
	h.blobSizes = map[string]int64{}
	blobs := slices.DeleteFunc(objects, func(o git.Object) bool { return o.Type != "blob" })
	for _, blob := range blobs {
		h.blobSizes[blob.ID] = blob.Size
	}
	_, dropped := fitBudget(blobs, func(blob git.Object) int64 { return blob.DiskSize }, &h.objectBudget, math.MaxInt64)
	for _, blob := range dropped {
		h.missing[blob.ID] = true
		h.leaveOut(h.root.Join(paths[blob.ID]), archive.TooLargeInGit, blob.Size)
	}

	var input []string
	for _, id := range ids {
		if !h.missing[id] {
			input = append(input, id+" "+paths[id])
		}
	}
	file, err := os.Create(h.packPath())
	if err != nil {
		return err
	}
	g := h.git.WithConfig("core.bigFileThreshold=32m", "pack.windowMemory=128m")
	err = g.Run(ctx, git.Lines(input), file, "pack-objects", "--quiet", "--stdout", "--delta-base-offset")
	return errors.Join(err, file.Close())
}

// listObjects returns the objects that the agent has and the commits in needs do not, with a path for each.
// It records the objects that git cannot find in h.missing.
func (h *history) listObjects(ctx context.Context, needs []string) (ids []string, paths map[string]string, err error) {
	paths, h.missing = map[string]string{}, map[string]bool{}
	list := func(g git.Git, revisions []string, options ...string) error {
		args := slices.Concat([]string{"rev-list", "--objects", "--missing=print"}, options, []string{"--stdin"})
		out, err := g.Output(ctx, git.Lines(revisions), args...)
		for line := range strings.Lines(out) {
			id, name, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
			if missingID, ok := strings.CutPrefix(id, "?"); ok {
				h.missing[missingID] = true
			} else if _, listed := paths[id]; !listed {
				ids = append(ids, id)
				paths[id] = name
			}
		}
		return err
	}

	excluded := git.Negate(needs)
	for _, id := range needs {
		excluded = append(excluded, "^"+id+"^{tree}")
	}
	revisions := slices.Concat(excluded, slices.Sorted(maps.Keys(h.agentCommits)), h.otherObjects)
	for _, w := range h.worktrees[1:] {
		if w.tree != "" {
			revisions = append(revisions, w.tree)
		}
	}
	err = list(h.git, revisions)
	for _, w := range h.worktrees {
		err = errors.Join(err, list(w.git, excluded, "--indexed-objects"))
	}
	if len(h.tags) > 0 {
		allCommits := slices.Collect(maps.Values(h.commitByID))
		err = errors.Join(err, list(h.git, slices.Concat(h.tags, git.Negate(allCommits))))
	}
	return ids, paths, err
}
