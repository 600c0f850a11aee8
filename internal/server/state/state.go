// Package state owns the state folder: its lock, the admin token, the CA, and the
// note through which the commands find a running serve.
package state

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/sandstile/sandstile/internal/files/atomicfile"
	"github.com/sandstile/sandstile/internal/files/tempdir"
	"github.com/sandstile/sandstile/internal/server/reserve"
)

// The files of a state folder.
const (
	lockFile        = "lock"
	databaseFile    = "sandstile.db"
	tokenFile       = "admin-token"
	caKeyFile       = "ca-key.pem"
	servingFile     = "serving.json"
	logFile         = "serve.log"
	previousLogFile = "serve.log.1"

	sandboxesFolder = "sandboxes"
	scratchFolder   = "scratch"
)

// lockPatience covers another command that is only looking at the lock.
const lockPatience = 300 * time.Millisecond

// A Folder is the absolute path of a state folder, which need not exist yet.
type Folder string

// Locate returns the folder at path, or with "" the platform's own.
func Locate(path string) (Folder, error) {
	if path == "" {
		base, err := platformFolder()
		if err != nil {
			return "", fmt.Errorf("there is no default state folder (%w): give one with --state", err)
		}
		path = filepath.Join(base, "sandstile")
	}
	path, err := filepath.Abs(path)
	return Folder(path), err
}

func platformFolder() (string, error) {
	switch runtime.GOOS {
	case "windows":
		return os.UserCacheDir() // %LocalAppData%, which does not roam
	case "darwin":
		return os.UserConfigDir() // ~/Library/Application Support
	}
	if folder := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(folder) {
		return folder, nil
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".local", "state"), err
}

func (f Folder) path(name string) string { return filepath.Join(string(f), name) }

// Scratch is where serve and the commands check a sandbox's changes. It needs no lease.
func (f Folder) Scratch() tempdir.Root { return tempdir.Root(f.path(scratchFolder)) }

// CheckFree fails if a serve is using the folder. It changes nothing.
func (f Folder) CheckFree() error {
	locked, err := f.locked()
	if locked {
		return f.inUse()
	}
	return err
}

// Missing reports whether the folder has no lock's file, as when it has been deleted. A serve
// that had the folder cannot be seen then, and stops after its next [Lease.Check].
func (f Folder) Missing() bool {
	_, err := os.Stat(f.path(lockFile))
	return errors.Is(err, fs.ErrNotExist)
}

func (f Folder) locked() (bool, error) {
	probe := flock.New(f.path(lockFile), flock.SetFlag(os.O_RDONLY))
	defer probe.Close()
	free, err := probe.TryRLock()
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("state folder: %w", err)
	}
	return !free, nil
}

func (f Folder) inUse() error {
	other := "another serve"
	if serving, err := f.readServing(); err == nil {
		other += fmt.Sprintf(" (process %d)", serving.PID)
	}
	return fmt.Errorf("%s is running on the state folder %s: `sandstile stop` stops it, or give this one its own with --state", other, f)
}

// A Lease is one process's sole use of a folder. It ends with the process at
// the latest.
type Lease struct {
	// MadePrivate is true if the folder was open to other users until now.
	MadePrivate bool
	// Reserve is the room that is kept on the folder's volume.
	Reserve *reserve.Reserve

	folder Folder
	lock   *flock.Flock
	locked fs.FileInfo // of the lock's file
}

// Lease makes the folder if needed, makes it private, and locks it.
func (f Folder) Lease(ctx context.Context) (*Lease, error) {
	madePrivate, err := f.makePrivate()
	if err != nil {
		return nil, fmt.Errorf("state folder: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, lockPatience)
	defer cancel()
	lock := flock.New(f.path(lockFile), flock.SetPermissions(0o600))
	if _, err := lock.TryLockContext(ctx, lockPatience/10); errors.Is(err, context.DeadlineExceeded) {
		return nil, f.inUse()
	} else if err != nil {
		return nil, fmt.Errorf("state folder: %w", err)
	}
	lease := &Lease{MadePrivate: madePrivate, Reserve: reserve.In(string(f)), folder: f, lock: lock}
	if lease.locked, err = lock.Stat(); err == nil {
		err = lease.Withdraw() // a note that a crash left
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lease, nil
}

func (f Folder) makePrivate() (changed bool, err error) {
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return false, err
	}
	info, err := os.Stat(string(f))
	switch {
	case err != nil:
		return false, err
	case runtime.GOOS == "windows", info.Mode().Perm()&0o077 == 0:
		return false, nil
	case info.Mode()&fs.ModeSticky != 0:
		return false, fmt.Errorf("%s is shared between users: name a folder inside it", f)
	}
	return true, os.Chmod(string(f), 0o700)
}

// DatabasePath returns where the database is.
func (l *Lease) DatabasePath() string { return l.folder.path(databaseFile) }

// SandboxesPath returns the folder for what is kept of sandboxes.
func (l *Lease) SandboxesPath() string { return l.folder.path(sandboxesFolder) }

// CheckInterval is how often serve looks at its state folder and at the volume under it.
const CheckInterval = time.Second

// Check fails if the folder at the lease's path is no longer the one that was locked. Another
// serve may then have it. A folder that cannot be looked at counts as the same.
func (l *Lease) Check() error {
	now, err := os.Stat(l.folder.path(lockFile))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || err == nil && !os.SameFile(now, l.locked) {
		return fmt.Errorf("the state folder %s, or its lock, was deleted or replaced while it was in use", l.folder)
	}
	return nil
}

// Close frees the folder.
func (l *Lease) Close() error { return l.lock.Close() }

// write is for the files that a start needs, so it may use all of the reserve.
func (l *Lease) write(name string, content []byte) error {
	if err := l.Check(); err != nil {
		return err
	}
	return l.Reserve.Write(reserve.Essential, func() error {
		return atomicfile.Write(l.folder.path(name), func(file *os.File) error {
			_, err := file.Write(content)
			return err
		})
	})
}
