package repo

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/git"
)

const (
	packFile = "pack"
	// maxWants keeps a header within its limit.
	maxWants = 40_000
)

// gatherHistory stores the linked worktrees and the agent's objects, and lists what holds work.
func (r *repository) gatherHistory(ctx context.Context) error {
	h := r.history
	if h == nil {
		return nil
	}
	ctx, done := r.limitTime(ctx, historyTimeout)
	defer done()
	for _, w := range r.worktrees[1:] {
		if err := r.storeLinked(ctx, w); isDamage(err) && w.present {
			r.leaveOut(w.at, Unreadable, 0)
		} else if err != nil {
			return r.giveUpHistory(err)
		}
	}
	needs, wants := h.usersCommits()
	if err := h.writePack(ctx, needs); err != nil {
		return r.giveUpHistory(err)
	}
	r.header.HasState, r.header.Needs, r.header.Wants = true, needs, wants
	for _, name := range r.snapshot.bulky {
		r.keepPlain(r.top.join(".git/"+name), never)
	}
	if err := h.listVersions(ctx); !isDamage(err) { // all is stored, even if not all is listed
		return err
	}
	return nil
}

// usersCommits returns those that the agent's commits and worktrees build on, and the others that
// its git folder leads to. The user's repository has their history, so that is not stored.
func (h *history) usersCommits() (needs, wants []string) {
	heads := slices.Collect(maps.Keys(h.own))
	for _, w := range h.worktrees {
		heads = append(heads, w.head)
	}
	needs = slices.Sorted(slices.Values(h.walk(append(heads, h.Base)...).entries))
	needed := setOf(needs)
	for _, commit := range h.commits {
		if !h.isOwn(commit) && !needed[commit] {
			needed[commit], wants = true, append(wants, commit)
		}
	}
	slices.Sort(wants)
	return needs, wants[:min(len(wants), maxWants)]
}

// listObjects returns the path of each object that the agent has, and the commits in needs have not.
func (h *history) listObjects(ctx context.Context, needs []string) (ids []string, paths map[string]string, err error) {
	paths, h.lacking = map[string]string{}, map[string]bool{}
	list := func(g git.Git, revisions []string, options ...string) error {
		out, err := g.Text(ctx, git.Lines(revisions), slices.Concat([]string{"rev-list", "--objects", "--missing=print"}, options, []string{"--stdin"})...)
		for line := range strings.Lines(out) {
			id, name, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
			if missing, ok := strings.CutPrefix(id, "?"); ok {
				h.lacking[missing] = true
			} else if _, listed := paths[id]; !listed {
				ids, paths[id] = append(ids, id), name
			}
		}
		return err
	}
	known := negated(needs)
	for _, id := range needs {
		known = append(known, "^"+id+"^{tree}")
	}
	roots := slices.Concat(known, slices.Sorted(maps.Keys(h.own)), h.loose)
	for _, w := range h.worktrees[1:] {
		if w.tree != "" {
			roots = append(roots, w.tree)
		}
	}
	err = list(h.git, roots)
	for _, w := range h.worktrees {
		err = errors.Join(err, list(w.git, known, "--indexed-objects"))
	}
	if len(h.tags) > 0 {
		err = errors.Join(err, list(h.git, slices.Concat(h.tags, negated(slices.Collect(maps.Values(h.commits))))))
	}
	return ids, paths, err
}

// writePack leaves out the largest blobs if there is no room for them all.
func (h *history) writePack(ctx context.Context, needs []string) error {
	ids, paths, err := h.listObjects(ctx, needs)
	if err != nil {
		return err
	}
	objects, err := describeObjects(ctx, h.git, ids)
	if err != nil {
		return err
	}
	h.sizes = map[string]int64{}
	var blobs []sized
	for _, object := range objects {
		if object.kind == "blob" {
			h.sizes[object.id], blobs = object.size, append(blobs, sized{object.id, object.onDisk})
		}
	}
	_, left := fit(blobs, &h.objectsRoom, math.MaxInt64)
	for _, blob := range left {
		h.lacking[blob.name] = true
		h.noteLeftOut(LeftOut{Path: h.at.inSandbox(h.top.join(paths[blob.name])), Size: h.sizes[blob.name], Why: TooLargeInGit})
	}

	var wanted []string
	for _, id := range ids {
		if !h.lacking[id] {
			wanted = append(wanted, id+" "+paths[id])
		}
	}
	file, err := os.Create(filepath.Join(h.scratch, packFile))
	if err != nil {
		return err
	}
	err = h.git.Set("core.bigFileThreshold=32m", "pack.windowMemory=128m").Run(ctx, git.Lines(wanted), file, "pack-objects", "--quiet", "--stdout", "--delta-base-offset")
	return errors.Join(err, file.Close())
}

// An object is what git says of one. It is the zero value if there is none.
type object struct {
	id, kind     string
	size, onDisk int64
}

// describeObjects returns one for each of names.
func describeObjects(ctx context.Context, g git.Git, names []string) ([]object, error) {
	if len(names) == 0 {
		return nil, nil
	}
	out, err := g.Text(ctx, git.Lines(names), "cat-file", "--buffer", "--batch-check=%(objectname) %(objecttype) %(objectsize) %(objectsize:disk)")
	if err != nil {
		return nil, err
	}
	lines := strings.Split(out, "\n")
	if len(lines) != len(names) {
		return nil, fmt.Errorf("git cat-file gave %d answers for %d objects", len(lines), len(names))
	}
	objects := make([]object, len(names))
	for i, line := range lines {
		var o object
		if _, err := fmt.Sscan(line, &o.id, &o.kind, &o.size, &o.onDisk); err == nil {
			objects[i] = o
		}
	}
	return objects, nil
}
