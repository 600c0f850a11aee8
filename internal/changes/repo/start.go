package repo

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/changes/patchfile"
	"github.com/sandstile/sandstile/internal/changes/volume"
)

// maxExcludePatterns is the number of files from --copy above which whole folders are ignored instead.
// Git tries every pattern on every file, so many patterns make it slow.
const maxExcludePatterns = 1000

// saveStart completes the repository's git folder in the start volume, and returns the info that goes with it.
func (b *builder) saveStart(ctx context.Context, startTree string, extra []string) (volume.StartInfo, error) {
	staged, errStaged := b.stagedOnlyBlobs(ctx)
	exclude, errExclude := b.writeExcludeFile(ctx)
	tips, errTips := b.startGit.ResolveCommits(ctx, b.tips())
	base, errBase := b.startGit.OrEmptyTree(ctx, b.Base)
	if err := cmp.Or(errStaged, errExclude, errTips, errBase); err != nil {
		return volume.StartInfo{}, err
	}
	if err := patchfile.Write(ctx, b.startGit, b.startGitDir, volume.StartPatch, base, startTree); err != nil {
		return volume.StartInfo{}, err
	}
	info := volume.StartInfo{
		Name: b.Name, Format: b.Format, Branch: b.Branch, Base: b.Base, Tree: startTree,
		Tips: tips, Shallow: b.Shallow, Exclude: exclude, Extra: extra, Given: b.initialRefs(), Staged: staged,
	}
	return info, b.copyStartObjects(ctx, tips, base, startTree)
}

// copyStartObjects gives the start's git folder its own copy of the commits and of the trees that it needs.
// After that, nothing that the agent does to its objects affects the start.
func (b *builder) copyStartObjects(ctx context.Context, tips []string, base, startTree string) error {
	indexTree, err := b.startGit.Output(ctx, nil, "write-tree") // After a resume, this differs from the start tree.
	if err != nil {
		return err
	}
	var objects bytes.Buffer
	err = errors.Join(
		b.startGit.Run(ctx, git.Lines(tips), &objects, "rev-list", "--stdin"),
		b.startGit.Run(ctx, nil, &objects, "rev-list", "--objects", "--no-object-names", "--missing=allow-any", startTree, indexTree, base+"^{tree}"),
	)
	if err != nil {
		return err
	}
	packPrefix := filepath.Join(b.startGitDir, "objects", "pack", "pack")
	if err := b.startGit.Exec(ctx, &objects, "pack-objects", "--quiet", "--window=0", packPrefix); err != nil {
		return err
	}
	if err := os.Remove(filepath.Join(b.startGitDir, git.AlternatesFile)); err != nil {
		return err
	}
	return b.startGit.Exec(ctx, nil, "prune-packed", "--quiet")
}

// stagedOnlyBlobs returns the blobs that the user has in the index but not in the work tree.
func (b *builder) stagedOnlyBlobs(ctx context.Context) ([]string, error) {
	files, err := b.startGit.ListIndex(ctx)
	inWorkTree := map[string]bool{}
	for _, e := range files {
		inWorkTree[e.ID] = true
	}
	var ids []string
	for _, e := range b.Index {
		if !inWorkTree[e.ID] {
			ids = append(ids, e.ID)
		}
	}
	return ids, err
}

// writeExcludeFile writes the agent's info/exclude and returns its content. That is the user's file, plus patterns for
// the files from --copy that nothing in the sandbox ignores yet.
func (b *builder) writeExcludeFile(ctx context.Context) ([]byte, error) {
	if err := os.WriteFile(filepath.Join(b.startGitDir, git.ExcludeFile), b.Exclude, 0o644); err != nil {
		return nil, err
	}
	// The start's index has every other file, so only files from --copy can be untracked.
	names, err := b.startGit.ListUntracked(ctx)
	if len(names) > maxExcludePatterns {
		names, err = b.startGit.ListUntracked(ctx, "--directory", "--no-empty-directory")
	}
	if err != nil {
		return nil, err
	}
	exclude := slices.Clone(b.Exclude)
	if len(names) > 0 {
		exclude = append(exclude, "\n# Copied in with --copy\n"...)
	}
	for _, name := range names {
		exclude = append(exclude, "/"+git.EscapePattern(name)+"\n"...)
	}
	return exclude, os.WriteFile(filepath.Join(b.agentGitDir, git.ExcludeFile), exclude, 0o644)
}
