package sqlite

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
)

// files remembers which files hold the database, and what the last write left in the main one.
// SQLite does not notice when a file is deleted or replaced, and goes on writing to it.
type files struct {
	// main stays open for longer than SQLite's connections, because closing any descriptor
	// of a file drops all of the process's locks on that file.
	main     *os.File
	mainInfo fs.FileInfo
	walInfo  fs.FileInfo

	// DB.writeMu guards these two.
	fingerprint    fingerprint
	fingerprintErr error
}

// A fingerprint is enough of the main file to tell it from an older or newer copy. The first
// page has SQLite's counts of pages and of changes.
type fingerprint struct {
	size      int64
	firstPage [pageSize]byte
}

// open opens the main file, and creates it as a private one if needed. SQLite would create it
// readable by all. The WAL and its index get the same mode.
func (f *files) open(path string) (err error) {
	f.main, err = os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return err
	}
	f.mainInfo, err = f.main.Stat()
	if err != nil {
		return errors.Join(err, f.close())
	}
	f.rememberFingerprint()
	return nil
}

func (f *files) close() error {
	if err := f.main.Close(); !errors.Is(err, os.ErrClosed) {
		return err
	}
	return nil
}

// rememberWAL must be called after a connection has used the database, which creates the WAL.
func (f *files) rememberWAL(path string) (err error) {
	f.walInfo, err = os.Stat(path + "-wal")
	return err
}

func (f *files) rememberFingerprint() { f.fingerprint, f.fingerprintErr = f.readFingerprint() }

func (f *files) readFingerprint() (fingerprint, error) {
	info, err := f.main.Stat()
	if err != nil {
		return fingerprint{}, err
	}
	current := fingerprint{size: info.Size()}
	if _, err := f.main.ReadAt(current.firstPage[:], 0); !errors.Is(err, io.EOF) {
		return current, err
	}
	return current, nil
}

// detectOverwrite ends all writing if another program has changed the main file, because the WAL
// belongs to the earlier content. The caller must hold db.writeMu.
func (db *DB) detectOverwrite() {
	current, err := db.files.readFingerprint()
	if err != nil || db.files.fingerprintErr != nil || current == db.files.fingerprint {
		return
	}
	overwritten := fmt.Errorf("the database %s was overwritten while it was in use: move its -wal and -shm files away before the next start", db.path)
	db.lostFileErr.CompareAndSwap(nil, &overwritten)
	db.corruptionErr.CompareAndSwap(nil, &overwritten)
}

// CheckStorage implements [store.Database]. It fails once the main file or the WAL has been
// deleted, moved, replaced or overwritten.
func (db *DB) CheckStorage() error {
	if err := cmp.Or(checkSameFile(db.path, db.files.mainInfo), checkSameFile(db.path+"-wal", db.files.walInfo)); err != nil {
		db.lostFileErr.CompareAndSwap(nil, &err)
	}
	if db.writeMu.TryLock() { // A write in progress has made this check itself.
		db.detectOverwrite()
		db.writeMu.Unlock()
	}
	return loadError(&db.lostFileErr)
}

// checkSameFile fails if path does not name the file that was opened. It ignores other errors
// of Stat, since the writes report a failing disk.
func checkSameFile(path string, opened fs.FileInfo) error {
	current, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("the database file %s was deleted or moved while it was in use", path)
	case err == nil && !os.SameFile(current, opened):
		return fmt.Errorf("the database file %s was replaced while it was in use", path)
	}
	return nil
}

// fileSize returns the size of a file, or 0 if it does not exist.
func fileSize(path string) (int64, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return 0, nil
	case err != nil:
		return 0, err
	}
	return info.Size(), nil
}
