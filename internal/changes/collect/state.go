package collect

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"time"

	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/changes/gitdir"
	"github.com/sandstile/sandstile/internal/changes/tarstream"
	"github.com/sandstile/sandstile/internal/changes/volume"
)

// writeState writes the resume state in the format that package gitdir describes.
func (c *collector) writeState(w io.Writer) error {
	buffer := bufio.NewWriterSize(w, 1<<20)
	compressed, _ := gzip.NewWriterLevel(buffer, gzip.BestSpeed) // Only an invalid level is an error.
	out := tarstream.NewWriter(compressed)
	for _, r := range c.repositories {
		if r.history == nil {
			continue
		}
		if err := r.history.writeGitState(out); err != nil {
			return err
		}
	}
	for _, f := range c.looseFiles {
		// A running agent may have removed the file since it was listed.
		if err := writeLooseFile(out, c.layout.LocalPath(f.location), f); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return errors.Join(out.Close(), compressed.Close(), buffer.Flush())
}

func (h *history) writeGitState(out tarstream.Writer) error {
	state := gitdir.State{
		Name:       h.start.Name,
		Refs:       h.savedRefs(),
		Files:      maps.Clone(h.snapshot.Files),
		Shallow:    h.agentShallow(),
		Staged:     h.start.Staged,
		Incomplete: len(h.missing) > 0,
	}
	delete(state.Files, "shallow")
	// If the agent has not edited the exclude file, a resume takes the user's current one.
	if bytes.Equal(state.Files[git.ExcludeFile].Content, h.start.Exclude) {
		delete(state.Files, git.ExcludeFile)
	}
	for _, w := range h.worktrees[1:] {
		if w.tree != "" {
			state.Worktrees = append(state.Worktrees, gitdir.SavedWorktree{Dir: w.dir, At: w.location, Tree: w.tree, Sparse: w.sparse})
		}
	}
	if err := out.AddGob(gitdir.StateEntry, state); err != nil {
		return err
	}
	pack, err := os.Open(h.packPath())
	if err != nil {
		return err
	}
	defer pack.Close()
	return out.CopyStream(gitdir.PackEntry, pack)
}

// writeLooseFile adds the file at localPath to the state. If the file has grown since it was
// counted against the budget, the new part is not stored.
func writeLooseFile(out tarstream.Writer, localPath string, f looseFile) error {
	header := &tar.Header{
		Name:       gitdir.LoosePrefix + f.location.Path,
		Mode:       int64(f.info.Mode().Perm()),
		ModTime:    f.info.ModTime().Truncate(time.Second),
		PAXRecords: map[string]string{gitdir.VolumeRecord: f.location.Root},
	}
	switch {
	case f.info.IsDir():
		header.Typeflag = tar.TypeDir
		return out.WriteHeader(header)
	case volume.IsSymlink(f.info):
		target, err := os.Readlink(localPath)
		if err != nil {
			return err
		}
		header.Typeflag, header.Linkname = tar.TypeSymlink, target
		return out.WriteHeader(header)
	}
	file, err := os.Open(localPath)
	if err != nil {
		return err
	}
	defer file.Close()
	current, err := file.Stat()
	if err != nil {
		return err
	}
	header.Size = min(current.Size(), f.info.Size())
	return out.AddEntry(header, file)
}
