package repo

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/gob"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"time"
)

// The state is a compressed tar. Each repository whose git folder is stored has a gitEntry and
// then a packEntry. The plain files follow. Like the rest of the changes, it outlives a release.
const (
	gitEntry   = "git"
	plainEntry = "plain/"         // and its path in a volume
	rootRecord = "SANDSTILE.root" // which volume that is
)

// A gitState is the agent's git folder without its objects. It is kept as gob, as a manifest travels.
type gitState struct {
	Name       string
	Refs       []keptRef
	Files      map[string]gitFile
	Shallow    []string // besides the user's
	Staged     []string
	Worktrees  []keptWorktree
	Incomplete bool // the pack lacks objects
}

// A keptRef has values in the form of a snapshot's.
type keptRef struct {
	Name string
	Was  string // as the agent got it; "" if the agent has made it
	Now  string // "" if the agent has deleted it
}

// A keptWorktree is a linked one.
type keptWorktree struct {
	Dir    string // below the git folder
	At     place  // the zero value if it was in no volume
	Tree   string
	Sparse []string // what is not checked out of that
}

func (c *collection) writeState(w io.Writer) error {
	buffer := bufio.NewWriterSize(w, 1<<20)
	compressed, _ := gzip.NewWriterLevel(buffer, gzip.BestSpeed) // the level is valid
	archive := archiveWriter{tar.NewWriter(compressed)}
	for _, r := range c.repositories {
		if r.history == nil {
			continue
		}
		if err := r.history.write(archive); err != nil {
			return err
		}
	}
	for _, f := range c.plain {
		if err := archive.addPlain(c.at.here(f.place), f); err != nil && !errors.Is(err, fs.ErrNotExist) { // the agent is still at work
			return err
		}
	}
	return errors.Join(archive.Close(), compressed.Close(), buffer.Flush())
}

func (h *history) write(archive archiveWriter) error {
	state := gitState{Name: h.Name, Refs: h.keptRefs(), Files: maps.Clone(h.snapshot.files), Shallow: h.ownShallow(), Staged: h.Staged, Incomplete: len(h.lacking) > 0}
	delete(state.Files, "shallow")
	if bytes.Equal(state.Files[excludeFile].Content, h.Exclude) { // then it is the user's, which may have changed by a resume
		delete(state.Files, excludeFile)
	}
	for _, w := range h.worktrees[1:] {
		if w.tree != "" {
			state.Worktrees = append(state.Worktrees, keptWorktree{w.dir, w.at, w.tree, w.sparse})
		}
	}
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(state); err != nil {
		return err
	}
	if err := archive.add(gitEntry, int64(encoded.Len()), &encoded); err != nil {
		return err
	}
	return archive.addPieces(packEntry, func(w io.Writer) error { return copyFile(w, filepath.Join(h.scratch, packFile)) })
}

// addPlain takes no more of a file than there was room for.
func (w archiveWriter) addPlain(name string, f plainFile) (err error) {
	header := &tar.Header{
		Name: plainEntry + f.Path, Mode: int64(f.info.Mode().Perm()), ModTime: f.info.ModTime().Truncate(time.Second),
		PAXRecords: map[string]string{rootRecord: f.Root},
	}
	switch {
	case f.info.IsDir():
		header.Typeflag = tar.TypeDir
		return w.WriteHeader(header)
	case isLink(f.info):
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = os.Readlink(name); err != nil {
			return err
		}
		return w.WriteHeader(header)
	}
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	now, err := file.Stat()
	if err != nil {
		return err
	}
	header.Size = min(now.Size(), f.info.Size())
	if err := w.WriteHeader(header); err != nil {
		return err
	}
	_, err = io.CopyN(w, file, header.Size)
	return err
}
