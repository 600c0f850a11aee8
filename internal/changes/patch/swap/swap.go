// Package swap changes files in the user's work tree in a way that can be rolled back.
//
// Start with [New]. The caller writes the new files to a staging folder inside the work tree, and [Swap.Run] renames them
// into place. The files that they replace are moved aside and not deleted until [Swap.Commit], so even a crash loses none.
package swap

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/changes/patch/pathcheck"
)

// A Swap applies one list of changes to a work tree. It must be ended with Commit or Rollback.
type Swap struct {
	workTree *os.Root
	tempDir  string // relative to the work tree
	changes  []git.Change
	undoLog  []func() error
}

// New creates the temporary folder for a swap. It changes nothing else in the work tree.
func New(workTree string, changes []git.Change) (*Swap, error) {
	root, err := os.OpenRoot(workTree)
	if err != nil {
		return nil, err
	}
	s := &Swap{workTree: root, tempDir: ".sandstile-apply-" + strings.ToLower(rand.Text()[:8]), changes: changes}
	if err := root.Mkdir(s.tempDir, 0o700); err != nil {
		return nil, errors.Join(err, root.Close())
	}
	return s, nil
}

// StagingDir returns the folder, relative to the work tree, below which the caller must write each new file before calling Run.
func (s *Swap) StagingDir() string { return s.tempDir + "/new" }

func (s *Swap) backupPath(name string) string { return s.tempDir + "/old/" + name }

// Run moves all old files aside, and then moves all new files into place. After an error the caller must call Rollback.
func (s *Swap) Run() error {
	for _, step := range []func(git.Change) error{s.moveOldAside, s.moveNewIn} {
		for _, c := range s.changes {
			if err := step(c); err != nil {
				return fmt.Errorf("%s cannot be changed, so nothing was applied: %w", filepath.Join(s.workTree.Name(), c.Path), err)
			}
		}
	}
	return nil
}

// Commit deletes the temporary folder with the old files.
func (s *Swap) Commit() {
	_ = s.workTree.RemoveAll(s.tempDir) // Leftovers do no harm.
	_ = s.workTree.Close()
}

// Rollback undoes what Run has done. If that fails, it keeps the old files and its error says where they are.
func (s *Swap) Rollback() error {
	defer s.workTree.Close()
	var errs []error
	for _, undo := range slices.Backward(s.undoLog) {
		errs = append(errs, undo())
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("some files could not be put back, and are in %s: %w", filepath.Join(s.workTree.Name(), s.backupPath("")), err)
	}
	_ = s.workTree.RemoveAll(s.tempDir) // Leftovers do no harm.
	return nil
}

func (s *Swap) moveOldAside(c git.Change) error {
	if c.Old.Mode == git.Absent {
		return nil
	}
	if err := s.workTree.MkdirAll(path.Dir(s.backupPath(c.Path)), 0o700); err != nil {
		return err
	}
	if err := s.rename(c.Path, s.backupPath(c.Path)); err != nil {
		return err
	}
	if c.New.Mode == git.Absent {
		// Like git, this removes the folders that the deletion leaves empty.
		dir := path.Dir(c.Path)
		for dir != "." && s.removeEmptyDir(dir) {
			dir = path.Dir(dir)
		}
	}
	return nil
}

func (s *Swap) moveNewIn(c git.Change) error {
	if c.New.Mode == git.Absent {
		return nil
	}
	for dir := range pathcheck.ParentDirs(c.Path) {
		if info, err := s.workTree.Lstat(dir); err == nil && info.IsDir() {
			continue
		}
		if err := s.workTree.Mkdir(dir, 0o777); err != nil {
			return err
		}
		s.undoLog = append(s.undoLog, func() error { return s.workTree.Remove(dir) })
	}
	// A file can still be in the way if this file system treats another spelling as the same name.
	if info, err := s.workTree.Lstat(c.Path); err == nil && (!info.IsDir() || !s.removeEmptyTree(c.Path)) {
		return fs.ErrExist
	}
	staged := s.StagingDir() + "/" + c.Path
	if old, err := s.workTree.Lstat(s.backupPath(c.Path)); err == nil && old.Mode().IsRegular() && c.New.Mode != git.Symlink {
		if err := s.workTree.Chmod(staged, newPermissions(old.Mode().Perm(), c)); err != nil {
			return err
		}
	}
	return s.rename(staged, c.Path)
}

// newPermissions changes only the execute bits of a file's old permissions, so that a private file stays private.
func newPermissions(old fs.FileMode, c git.Change) fs.FileMode {
	switch c.New.Mode {
	case c.Old.Mode:
		return old
	case git.Executable:
		return old | (old&0o444)>>2 // Whoever may read the file may run it.
	default:
		return old &^ 0o111
	}
}

func (s *Swap) rename(from, to string) error {
	if err := s.workTree.Rename(from, to); err != nil {
		return err
	}
	s.undoLog = append(s.undoLog, func() error { return s.workTree.Rename(to, from) })
	return nil
}

func (s *Swap) removeEmptyDir(dir string) (removed bool) {
	info, err := s.workTree.Lstat(dir)
	if err != nil || s.workTree.Remove(dir) != nil {
		return false
	}
	s.undoLog = append(s.undoLog, func() error { return s.workTree.Mkdir(dir, info.Mode().Perm()) })
	return true
}

// removeEmptyTree removes a folder that contains nothing but other empty folders.
func (s *Swap) removeEmptyTree(dir string) (removed bool) {
	children, _ := os.ReadDir(filepath.Join(s.workTree.Name(), filepath.FromSlash(dir))) // If it has unlisted files, the removal fails.
	for _, child := range children {
		if !child.IsDir() || !s.removeEmptyTree(dir+"/"+child.Name()) {
			return false
		}
	}
	return s.removeEmptyDir(dir)
}
