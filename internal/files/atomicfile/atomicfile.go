// Package atomicfile replaces a private file atomically. A reader, or the next start after a crash,
// finds either the old content or the new content. Its one function is [Write].
package atomicfile

import (
	"errors"
	"os"
	"path/filepath"
)

// Write calls write with a new file, and moves that file to path if write succeeds. The new file's name
// is path with ".new" appended, so that the next call replaces whatever a crash left. For that reason
// the caller must be the only writer of path.
func Write(path string, write func(*os.File) error) error {
	file, err := os.OpenFile(path+".new", os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	err = write(file)
	if err == nil {
		err = file.Sync()
	}
	err = errors.Join(err, file.Close())
	if err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name()) // If this fails, the next call reuses the file.
		return err
	}
	syncFolder(filepath.Dir(path))
	return nil
}

// syncFolder makes a rename in the folder survive a loss of power, on the systems that support it.
func syncFolder(path string) {
	if folder, err := os.Open(path); err == nil {
		_ = folder.Sync()
		_ = folder.Close()
	}
}
