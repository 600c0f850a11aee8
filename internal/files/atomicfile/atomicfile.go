// Package atomicfile replaces a private file, so that a reader or a crash finds the old or
// the new content and nothing between.
package atomicfile

import (
	"errors"
	"os"
	"path/filepath"
)

// Write leaves the old file as it is unless write succeeds. It uses path with ".new" at its
// end, which the next call clears up after a crash, so the caller must be the only writer.
func Write(path string, write func(*os.File) error) error {
	file, err := os.OpenFile(path+".new", os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err = write(file); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name()) // or the next call does
		return err
	}
	SyncFolder(filepath.Dir(path))
	return nil
}

// SyncFolder makes a new name in it outlast a loss of power, on the systems that can.
func SyncFolder(path string) {
	if folder, err := os.Open(path); err == nil {
		_, _ = folder.Sync(), folder.Close()
	}
}
