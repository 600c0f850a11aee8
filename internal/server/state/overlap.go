package state

import (
	"cmp"
	"path/filepath"
)

// PathsOverlap reports whether two paths are the same, or one is inside the other. Neither has to exist.
func PathsOverlap(a, b string) bool {
	a, b = resolveLinks(a), resolveLinks(b)
	return contains(a, b) || contains(b, a)
}

func contains(parent, path string) bool {
	relative, err := filepath.Rel(parent, path)
	return err == nil && filepath.IsLocal(relative)
}

// resolveLinks follows the symbolic links in as much of a path as exists.
func resolveLinks(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil || filepath.Dir(path) == path {
		return cmp.Or(target, path)
	}
	return filepath.Join(resolveLinks(filepath.Dir(path)), filepath.Base(path))
}
