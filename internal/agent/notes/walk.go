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

// maxEntries limits how many files and folders one walker visits.
const maxEntries = 10_000

// A walker walks folders. It follows symlinks, which dotfile managers create, but skips those that
// form a cycle.
type walker struct {
	entries   int
	ancestors []fs.FileInfo
}

// walk calls visit for each regular file at or beneath source. It passes the file's path, and the
// slash-separated name that the file would have if source were called name.
func (w *walker) walk(source, name string, visit func(source, name string) error) error {
	w.entries++
	if w.entries > maxEntries {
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
	case !info.IsDir(), slices.ContainsFunc(w.ancestors, func(ancestor fs.FileInfo) bool { return os.SameFile(ancestor, info) }):
		return nil
	}

	w.ancestors = append(w.ancestors, info)
	defer func() { w.ancestors = w.ancestors[:len(w.ancestors)-1] }()
	names, err := readDirNames(source)
	if err != nil {
		return err
	}
	for _, entry := range names {
		// A skill may be a git clone.
		if entry == ".git" {
			continue
		}
		if err := w.walk(filepath.Join(source, entry), path.Join(name, entry), visit); err != nil {
			return err
		}
	}
	return nil
}
