// Package tempdir makes temporary folders that do not outlast their process for long, even if
// it is killed. Each is locked while it is in use, and the next process removes the others.
package tempdir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
)

// lockFile is in each folder, and in the root. The root's keeps a sweep from meeting a folder
// that has been made but not yet locked.
const lockFile = ".lock"

// A Root is the folder that holds the temporary ones. It is made on first use.
type Root string

// A Dir is a temporary folder. It must be closed.
type Dir struct {
	Path string
	lock *flock.Flock
}

func lockOf(folder string) *flock.Flock {
	return flock.New(filepath.Join(folder, lockFile), flock.SetPermissions(0o600))
}

// New makes a private folder. Its owner is a name without a dot, for [Root.RemoveOwned].
func (r Root) New(owner string) (*Dir, error) {
	if err := os.MkdirAll(string(r), 0o700); err != nil {
		return nil, err
	}
	turn := lockOf(string(r))
	if err := turn.Lock(); err != nil {
		return nil, err
	}
	defer turn.Close()
	path, err := os.MkdirTemp(string(r), owner+".")
	if err != nil {
		return nil, err
	}
	d := &Dir{path, lockOf(path)}
	if err := d.lock.Lock(); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// Close removes the folder. The next sweep removes whatever cannot be removed now.
func (d *Dir) Close() {
	_ = d.lock.Close() // first, since Windows removes no file that is open
	_ = os.RemoveAll(d.Path)
}

// Sweep removes the folders whose process has ended.
func (r Root) Sweep() error {
	return r.each(func(folder string) error {
		probe := lockOf(folder)
		free, err := probe.TryLock()
		if err = errors.Join(err, probe.Close()); !free {
			return err
		}
		return os.RemoveAll(folder)
	})
}

// RemoveOwned removes what is in an owner's folders, even if a process is using them.
func (r Root) RemoveOwned(owner string) error {
	return r.each(func(folder string) error {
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

// each calls visit for every folder, and passes over one that is closed meanwhile.
func (r Root) each(visit func(folder string) error) (failures error) {
	children, err := os.ReadDir(string(r))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	turn := lockOf(string(r))
	if err := turn.Lock(); err != nil {
		return err
	}
	defer turn.Close()
	for _, child := range children {
		if !child.IsDir() {
			continue
		}
		if err := visit(filepath.Join(string(r), child.Name())); !errors.Is(err, fs.ErrNotExist) {
			failures = errors.Join(failures, err)
		}
	}
	return failures
}
