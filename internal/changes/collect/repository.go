package collect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/sandstile/sandstile/internal/changes/archive"
	"github.com/sandstile/sandstile/internal/changes/gitdir"
	"github.com/sandstile/sandstile/internal/changes/patchfile"
	"github.com/sandstile/sandstile/internal/changes/volume"
)

const changesPatch = "changes.patch"

// A repository holds what has been collected from one repository.
type repository struct {
	*collector
	start   volume.StartInfo
	root    volume.Location // the main work tree
	tempDir string

	snapshot   *gitdir.Snapshot // nil if the agent's git folder is gone or unreadable
	worktrees  []*worktree      // the main one first
	history    *history         // nil if the agent's git folder cannot be stored
	looseRoots []looseRoot

	header     archive.Header
	patchFiles []string // the patches that follow the header in the archive
}

func (r *repository) agentGitDir() string { return r.layout.LocalPath(r.root.Join(".git")) }
func (r *repository) startGitDir() string { return r.layout.StartDir(r.start.Name) }

// readGitDir takes a snapshot of the agent's git folder, and finds the worktrees in it.
func (r *repository) readGitDir(context.Context) error {
	r.worktrees = []*worktree{{dir: ".", location: r.root}}
	snapshot, err := gitdir.Read(r.agentGitDir())
	if err != nil {
		r.leaveOut(r.root.Join(".git"), archive.Unreadable, 0)
	}
	if snapshot != nil {
		r.snapshot = snapshot
		r.findWorktrees()
	}
	return os.Mkdir(r.tempDir, 0o755)
}

// needsRetry reports whether the git folder has changed since the snapshot, or git has failed on it.
func (r *repository) needsRetry() bool {
	current, _ := gitdir.Read(r.agentGitDir()) // An error gives nil, as it did for the first snapshot.
	return !r.snapshot.Equal(current) || r.snapshot != nil && r.history == nil
}

// collectMainWorkTree makes the patch of the main work tree. The git that makes it cannot see the
// agent's objects, so no damage to the agent's git folder can lose the patch.
func (r *repository) collectMainWorkTree(ctx context.Context) error {
	workTree, err := r.mainWorkTreePath()
	if err != nil {
		return err
	}
	gitDir, main := filepath.Join(r.tempDir, "main"), r.worktrees[0]
	g, err := r.start.InitScratch(ctx, gitDir, workTree, r.startGitDir())
	if err != nil {
		return err
	}
	if err := copyIndex(gitDir, r.startGitDir()); err != nil {
		return err
	}
	startPaths, err := g.OutputRecords(ctx, "ls-tree", "-z", "-r", "--name-only", r.start.Tree)
	if err != nil {
		return err
	}

	var trackedPaths, userAncestors []string
	if r.snapshot != nil {
		r.history, trackedPaths, err = r.openHistory(ctx, gitDir)
		if err == nil {
			userAncestors = r.history.walk(main.heads...).boundary
		} else if err := r.dropHistoryIfDamaged(err); err != nil {
			return err
		}
	}
	// An ignored file is collected only if it was there at the start, or if the agent has added it to git.
	main.tree, err = r.storeFiles(ctx, g, main, slices.Concat(startPaths, trackedPaths))
	if err != nil {
		return err
	}
	r.header.Parents = mergedParents(ctx, g, r.start.Base, userAncestors)
	if err := patchfile.Write(ctx, g, gitDir, changesPatch, r.start.Tree, main.tree); err != nil {
		return err
	}
	r.patchFiles = []string{filepath.Join(r.startGitDir(), volume.StartPatch), filepath.Join(gitDir, changesPatch)}
	return setPatchSizes(&r.header.Origin, r.patchFiles[0], r.patchFiles[1])
}

// mainWorkTreePath returns the folder of the main work tree, or an empty folder if the agent has deleted it.
func (r *repository) mainWorkTreePath() (string, error) {
	dir := r.layout.LocalPath(r.root)
	switch info, err := os.Lstat(dir); {
	case errors.Is(err, os.ErrNotExist):
		dir = filepath.Join(r.tempDir, "empty")
		return dir, os.Mkdir(dir, 0o755)
	case err != nil:
		return "", err
	case !info.IsDir():
		return "", fmt.Errorf("%s is no longer a folder; move the repository back there", dir)
	}
	return dir, nil
}

// collectHistory stores the linked worktrees and the agent's objects, and lists the versions that hold work.
func (r *repository) collectHistory(ctx context.Context) error {
	h := r.history
	if h == nil {
		return nil
	}
	ctx, cancel := r.withTimeout(ctx, collectHistoryTimeout)
	defer cancel()
	for _, w := range r.worktrees[1:] {
		if err := r.storeLinkedWorktree(ctx, w); isDamaged(err) && w.present {
			r.leaveOut(w.location, archive.Unreadable, 0)
		} else if err != nil {
			return r.dropHistoryIfDamaged(err)
		}
	}
	needs, wants := h.userCommits()
	if err := h.writePack(ctx, needs); err != nil {
		return r.dropHistoryIfDamaged(err)
	}
	r.header.HasState, r.header.Needs, r.header.Wants = true, needs, wants
	for _, name := range r.snapshot.Skipped {
		r.addLooseRoot(r.root.Join(".git/"+name), listNever)
	}
	// Everything is stored by this point, so damage that only keeps a version from being listed is no error.
	if err := h.listVersions(ctx); !isDamaged(err) {
		return err
	}
	return nil
}

// dropHistoryIfDamaged leaves the agent's git folder out of the archive if that folder has caused err.
// It returns any other error.
func (r *repository) dropHistoryIfDamaged(err error) error {
	if !isDamaged(err) {
		return err
	}
	r.history = nil
	r.leaveOut(r.root.Join(".git"), archive.Unreadable, 0)
	for _, w := range r.worktrees[1:] {
		if w.present {
			r.leaveOut(w.location, archive.Unreadable, 0)
		}
	}
	return nil
}

// finishHeader makes sure that a repository which holds any work never looks unchanged.
func (r *repository) finishHeader() {
	h := &r.header
	if h.Size == 0 {
		// The work tree has no changes that could include other work. Only an index stays hidden beside other versions.
		hasNonIndex := slices.ContainsFunc(h.Versions, func(v archive.Version) bool { return v.Kind != archive.Index })
		for i, v := range h.Versions {
			h.Versions[i].Included = v.Kind == archive.Index && hasNonIndex
		}
	}
	if h.Size == 0 && len(h.Versions) == 0 && r.history != nil && len(r.history.agentCommits) > 0 {
		h.Versions = append(h.Versions, r.history.commitsOnlyVersion())
	}
	// The versions with patches come first and are fewer than the limit, so none of them is cut off.
	h.Versions = h.Versions[:min(len(h.Versions), archive.MaxListed)]
}

// copyIndex copies the index from one git folder to another. It preserves the modification time, by which
// git knows which stat data is too recent to trust.
func copyIndex(toDir, fromDir string) error {
	from, to := filepath.Join(fromDir, "index"), filepath.Join(toDir, "index")
	info, errStat := os.Stat(from)
	content, errRead := os.ReadFile(from)
	if err := cmp.Or(errStat, errRead); err != nil {
		return err
	}
	return errors.Join(os.WriteFile(to, content, 0o644), os.Chtimes(to, info.ModTime(), info.ModTime()))
}

func setPatchSizes(origin *archive.Origin, startFile, changesFile string) error {
	start, errStart := os.Stat(startFile)
	changes, errChanges := os.Stat(changesFile)
	if err := errors.Join(errStart, errChanges); err != nil {
		return err
	}
	origin.StartSize, origin.Size = start.Size(), changes.Size()
	return nil
}
