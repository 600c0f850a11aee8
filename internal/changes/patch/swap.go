package patch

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
)

// A swap puts staged files in a work tree by renaming them, and can take that back. The files
// that they replace wait in its folder, so that not even a crash loses one.
type swap struct {
	work    *os.Root
	folder  string
	changes []change
	undo    []func() error
}

func newSwap(workTree string, changes []change) (*swap, error) {
	work, err := os.OpenRoot(workTree)
	if err != nil {
		return nil, err
	}
	s := &swap{work: work, folder: ".sandstile-apply-" + strings.ToLower(rand.Text()[:8]), changes: changes}
	if err := work.Mkdir(s.folder, 0o700); err != nil {
		return nil, errors.Join(err, work.Close())
	}
	return s, nil
}

func (s *swap) stagingFolder() string  { return s.folder + "/new" }
func (s *swap) old(name string) string { return s.folder + "/old/" + name }

func (s *swap) run() error {
	for _, step := range []func(change) error{s.takeOut, s.putIn} {
		for _, c := range s.changes {
			if err := step(c); err != nil {
				return fmt.Errorf("%s cannot be changed, so nothing was applied: %w", filepath.Join(s.work.Name(), c.path), err)
			}
		}
	}
	return nil
}

func (s *swap) takeOut(c change) error {
	if c.was.mode == git.Absent {
		return nil
	}
	if err := s.work.MkdirAll(path.Dir(s.old(c.path)), 0o700); err != nil {
		return err
	}
	if err := s.move(c.path, s.old(c.path)); err != nil || c.now.mode != git.Absent {
		return err
	}
	for folder := path.Dir(c.path); folder != "." && s.removeIfEmpty(folder); {
		folder = path.Dir(folder)
	}
	return nil
}

func (s *swap) putIn(c change) error {
	if c.now.mode == git.Absent {
		return nil
	}
	for folder := range foldersOf(c.path) {
		if info, err := s.work.Lstat(folder); err == nil && info.IsDir() {
			continue
		}
		if err := s.work.Mkdir(folder, 0o777); err != nil {
			return err
		}
		s.undo = append(s.undo, func() error { return s.work.Remove(folder) })
	}
	if info, err := s.work.Lstat(c.path); err == nil && (!info.IsDir() || !s.removeIfHollow(c.path)) {
		return fs.ErrExist // under another spelling, on this system
	}
	staged := s.stagingFolder() + "/" + c.path
	if was, err := s.work.Lstat(s.old(c.path)); err == nil && was.Mode().IsRegular() && c.now.mode != git.Symlink {
		if err := s.work.Chmod(staged, keptPermissions(was.Mode().Perm(), c)); err != nil {
			return err
		}
	}
	return s.move(staged, c.path)
}

// keptPermissions leaves a private file private.
func keptPermissions(was fs.FileMode, c change) fs.FileMode {
	switch c.now.mode {
	case c.was.mode:
		return was
	case git.Executable:
		return was | was&0o444>>2
	default:
		return was &^ 0o111
	}
}

func (s *swap) move(from, to string) error {
	err := s.work.Rename(from, to)
	if err == nil {
		s.undo = append(s.undo, func() error { return s.work.Rename(to, from) })
	}
	return err
}

func (s *swap) removeIfEmpty(folder string) (removed bool) {
	info, err := s.work.Lstat(folder)
	if err != nil || s.work.Remove(folder) != nil {
		return false
	}
	s.undo = append(s.undo, func() error { return s.work.Mkdir(folder, info.Mode().Perm()) })
	return true
}

// removeIfHollow removes a folder that has nothing but such folders in it.
func (s *swap) removeIfHollow(folder string) (removed bool) {
	children, _ := os.ReadDir(filepath.Join(s.work.Name(), filepath.FromSlash(folder))) // or it stays
	for _, child := range children {
		if !child.IsDir() || !s.removeIfHollow(folder+"/"+child.Name()) {
			return false
		}
	}
	return s.removeIfEmpty(folder)
}

// finish removes the swap's folder, unless undoing fails.
func (s *swap) finish(undo bool) error {
	defer s.work.Close()
	var failures []error
	for _, step := range slices.Backward(s.undo) {
		if undo {
			failures = append(failures, step())
		}
	}
	if err := errors.Join(failures...); err != nil {
		return fmt.Errorf("some files could not be put back, and are in %s: %w", filepath.Join(s.work.Name(), s.old("")), err)
	}
	_ = s.work.RemoveAll(s.folder) // what stays of it does no harm
	return nil
}
