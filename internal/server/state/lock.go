package state

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/sandstile/sandstile/internal/files/atomicfile"
	"github.com/sandstile/sandstile/internal/server/diskreserve"
)

const (
	// CheckInterval is how often the server checks its state folder and the folder's volume.
	CheckInterval = time.Second
	// lockTimeout is long enough to wait for a command that is only testing the lock.
	lockTimeout = 300 * time.Millisecond
)

// A Lock is one process's exclusive use of a state folder. The system releases it if the process dies.
type Lock struct {
	// MadePrivate is true if the folder was open to other users before it was locked.
	MadePrivate bool
	// Reserve is the space that is kept on the folder's volume for when that is full.
	Reserve *diskreserve.Reserve

	folder   Folder
	file     *flock.Flock
	fileInfo fs.FileInfo
}

// Lock creates the folder if needed, makes it private, and locks it.
func (f Folder) Lock(ctx context.Context) (*Lock, error) {
	madePrivate, err := f.makePrivate()
	if err != nil {
		return nil, fmt.Errorf("state folder: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, lockTimeout)
	defer cancel()
	file := flock.New(f.path(lockFile), flock.SetPermissions(0o600))
	_, err = file.TryLockContext(ctx, lockTimeout/10)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, f.errInUse()
	}
	if err != nil {
		return nil, fmt.Errorf("state folder: %w", err)
	}

	l := &Lock{MadePrivate: madePrivate, Reserve: diskreserve.New(string(f)), folder: f, file: file}
	l.fileInfo, err = file.Stat()
	if err == nil {
		err = l.RemoveServerInfo() // A crash may have left the file.
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return l, nil
}

// CheckUnlocked fails if a server has locked the folder. It changes nothing.
func (f Folder) CheckUnlocked() error {
	locked, err := f.isLocked()
	if locked {
		return f.errInUse()
	}
	return err
}

// LockFileMissing reports whether the folder has no lock file, as when the folder has been deleted. A server that
// had locked the folder cannot be detected then. That server stops at its next [Lock.Check].
func (f Folder) LockFileMissing() bool {
	_, err := os.Stat(f.path(lockFile))
	return errors.Is(err, fs.ErrNotExist)
}

func (f Folder) isLocked() (bool, error) {
	file := flock.New(f.path(lockFile), flock.SetFlag(os.O_RDONLY))
	defer file.Close()
	free, err := file.TryRLock()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, fmt.Errorf("state folder: %w", err)
	}
	return err == nil && !free, nil
}

func (f Folder) errInUse() error {
	other := "another serve"
	if info, err := f.readServerInfo(); err == nil {
		other += fmt.Sprintf(" (process %d)", info.PID)
	}
	return fmt.Errorf("%s is running on the state folder %s: `sandstile stop` stops it, or give this one its own with --state", other, f)
}

// DatabasePath returns the path of the database.
func (l *Lock) DatabasePath() string { return l.folder.path(databaseFile) }

// SandboxesPath returns the folder in which the sandboxes' changes and metadata are stored.
func (l *Lock) SandboxesPath() string { return l.folder.path(sandboxesFolder) }

// Check fails if the locked folder has been deleted or replaced, since another server may then use its
// path. It ignores other errors, such as those of a failing disk.
func (l *Lock) Check() error {
	current, err := os.Stat(l.folder.path(lockFile))
	deleted := errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
	replaced := err == nil && !os.SameFile(current, l.fileInfo)
	if deleted || replaced {
		return fmt.Errorf("the state folder %s, or its lock, was deleted or replaced while it was in use", l.folder)
	}
	return nil
}

// Close releases the lock.
func (l *Lock) Close() error { return l.file.Close() }

// writeFile replaces a file atomically. A start needs these files, so it may use all of the reserve.
func (l *Lock) writeFile(name string, content []byte) error {
	if err := l.Check(); err != nil {
		return err
	}
	return l.Reserve.Write(diskreserve.Essential, func() error {
		return atomicfile.Write(l.folder.path(name), func(file *os.File) error {
			_, err := file.Write(content)
			return err
		})
	})
}
