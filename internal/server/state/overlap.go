package state

import (
	"cmp"
	"path/filepath"
)

// Overlap reports whether one of two paths is, or is inside, the other. Neither need exist.
func Overlap(a, b string) bool {
	a, b = resolved(a), resolved(b)
	there, errThere := filepath.Rel(a, b)
	back, errBack := filepath.Rel(b, a)
	return errThere == nil && filepath.IsLocal(there) || errBack == nil && filepath.IsLocal(back)
}

// resolved follows the links in as much of a path as exists.
func resolved(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil || filepath.Dir(path) == path {
		return cmp.Or(target, path)
	}
	return filepath.Join(resolved(filepath.Dir(path)), filepath.Base(path))
}
