package notes

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
)

const maxEntries = 10_000

// A walk follows links, as dotfile managers make them, but not in a circle.
type walk struct {
	entries int
	above   []fs.FileInfo
}

// files visits each regular file at or beneath source. Its name is the slash
// path that it would have if source were called name.
func (w *walk) files(source, name string, visit func(source, name string) error) error {
	if w.entries++; w.entries > maxEntries {
		return fmt.Errorf("with %s the notes are over the limit of %d files and folders: leave some out", source, maxEntries)
	}
	info, err := os.Stat(source)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.Mode().IsRegular():
		return visit(source, name)
	case !info.IsDir(), slices.ContainsFunc(w.above, func(above fs.FileInfo) bool { return os.SameFile(above, info) }):
		return nil
	}

	w.above = append(w.above, info)
	defer func() { w.above = w.above[:len(w.above)-1] }()
	names, err := namesIn(source)
	if err != nil {
		return err
	}
	for _, entry := range names {
		if entry == ".git" { // of a skill that was cloned
			continue
		}
		if err := w.files(filepath.Join(source, entry), path.Join(name, entry), visit); err != nil {
			return err
		}
	}
	return nil
}
