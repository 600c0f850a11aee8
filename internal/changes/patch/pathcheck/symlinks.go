package pathcheck

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/git"
)

// maxHops is more symlinks than any system follows to resolve one path.
const maxHops = 64

// A Tree is a git tree as it would be in a checkout.
type Tree struct {
	Entries  git.Entries
	Symlinks map[string]string // targets by path

	foldedSymlinks map[string][]string // targets by folded path
	// The user's work tree may have symlinks which are in no tree, because git ignores them or they have not been
	// added yet. So checkoutDir is consulted for every path that is not tracked.
	checkoutDir string
	tracked     git.Entries
}

// NewTree returns a Tree. Symlinks has the target of each entry that is a symlink, and tracked
// has the files that git knows of in the user's work tree checkoutDir.
func NewTree(entries git.Entries, symlinks map[string]string, checkoutDir string, tracked git.Entries) *Tree {
	t := &Tree{Entries: entries, Symlinks: symlinks, foldedSymlinks: map[string][]string{}, checkoutDir: checkoutDir, tracked: tracked}
	for name, target := range symlinks {
		folded := Fold(name)
		t.foldedSymlinks[folded] = append(t.foldedSymlinks[folded], target)
	}
	return t
}

// Resolve returns every path that a symlink could lead to on some system. Inside is false if one of them is
// outside the work tree or in .git, or if that cannot be ruled out.
func (t *Tree) Resolve(symlink string) (paths []string, inside bool) {
	components := strings.Split(symlink, "/")
	r := resolver{tree: t}
	inside = r.follow(components[:len(components)-1], t.Symlinks[symlink], nil)
	return r.paths, inside
}

// targetsAt returns the targets of all symlinks that some system would find at a path.
func (t *Tree) targetsAt(name string) []string {
	targets := t.foldedSymlinks[Fold(name)]
	if _, tracked := t.tracked[name]; tracked {
		return targets
	}
	if target, err := os.Readlink(filepath.Join(t.checkoutDir, filepath.FromSlash(name))); err == nil {
		return append(slices.Clip(targets), filepath.ToSlash(target))
	}
	return targets
}

// A resolver holds the state of one call of Resolve.
type resolver struct {
	tree  *Tree
	hops  int
	paths []string
}

// follow resolves the target of a symlink in the folder dir, followed by the components in rest. At each component that
// may be a symlink, it tries both following it and treating it as a folder. It returns false as soon as one way leaves the work tree.
func (r *resolver) follow(dir []string, target string, rest []string) (inside bool) {
	r.hops++
	// Systems disagree on a backslash, and on a ".." that comes after a symlink.
	isAmbiguous := strings.ContainsAny(target, "\\\x00") || slices.ContainsFunc(rest, isDotDot)
	if r.hops > maxHops || target == "" || len(target) > MaxPath || isAmbiguous || absolutePath.MatchString(target) {
		return false
	}
	components := slices.Concat(strings.Split(target, "/"), rest)
	for i, component := range components {
		switch folded := Fold(component); {
		case component == "" || folded == ".":
		case gitDirName.MatchString(folded), folded == ".." && len(dir) == 0:
			return false
		case folded == "..":
			dir = dir[:len(dir)-1]
		default:
			parent := dir
			dir = append(slices.Clip(dir), component)
			for _, next := range r.tree.targetsAt(strings.Join(dir, "/")) {
				if !r.follow(parent, next, components[i+1:]) {
					return false
				}
			}
		}
	}
	r.paths = append(r.paths, path.Join(dir...))
	return true
}

func isDotDot(component string) bool { return Fold(component) == ".." }
