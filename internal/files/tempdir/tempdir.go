// Package tempdir creates temporary folders that are cleaned up even if their process is killed. Each
// folder is locked while it is in use, and a later process removes the unlocked ones. Start with [Root].
package tempdir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
)

// lockFile is the name of the lock in each folder and in the root. The root's lock keeps a clean-up from
// seeing a folder that has been created but not yet locked.
const lockFile = ".lock"

// A Root is the folder that holds the temporary folders. It is created on first use.
type Root string

// A Dir is a temporary folder. It must be closed.
type Dir struct {
	Path string
	lock *flock.Flock
}

func newLock(folder string) *flock.Flock {
	return flock.New(filepath.Join(folder, lockFile), flock.SetPermissions(0o600))
}

// New creates a private folder. The owner is a name without a dot, by which [Root.RemoveOwned] finds it.
func (r Root) New(owner string) (*Dir, error) {
	if err := os.MkdirAll(string(r), 0o700); err != nil {
		return nil, err
	}
	rootLock := newLock(string(r))
	if err := rootLock.Lock(); err != nil {
		return nil, err
	}
	defer rootLock.Close()
	path, err := os.MkdirTemp(string(r), owner+".")
	if err != nil {
		return nil, err
	}
	d := &Dir{path, newLock(path)}
	if err := d.lock.Lock(); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// Close removes the folder. If that fails, a later clean-up of the root removes it.
func (d *Dir) Close() {
	_ = d.lock.Close() // Windows cannot remove a file that is open.
	_ = os.RemoveAll(d.Path)
}

// RemoveStale removes the folders whose process has ended.
func (r Root) RemoveStale() error {
	return r.forEachFolder(func(folder string) error {
		lock := newLock(folder)
		unused, err := lock.TryLock()
		err = errors.Join(err, lock.Close())
		if !unused {
			return err
		}
		return os.RemoveAll(folder)
	})
}

// RemoveOwned empties an owner's folders, even if a process is using them.
func (r Root) RemoveOwned(owner string) error {
	return r.forEachFolder(func(folder string) error {
		if !strings.HasPrefix(filepath.Base(folder), owner+".") {
			return nil
		}
		children, err := os.ReadDir(folder)
		for _, child := range children {
			if child.Name() != lockFile {
				err = errors.Join(err, os.RemoveAll(filepath.Join(folder, child.Name())))
			}
		}
		return err
	})
}

// forEachFolder calls visit for every temporary folder, and joins the errors. It ignores a folder that
// is removed meanwhile.
func (r Root) forEachFolder(visit func(folder string) error) (errs error) {
	children, err := os.ReadDir(string(r))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	rootLock := newLock(string(r))
	if err := rootLock.Lock(); err != nil {
		return err
	}
	defer rootLock.Close()
	for _, child := range children {
		if !child.IsDir() {
			continue
		}
		if err := visit(filepath.Join(string(r), child.Name())); !errors.Is(err, fs.ErrNotExist) {
			errs = errors.Join(errs, err)
		}
	}
	return errs
}
