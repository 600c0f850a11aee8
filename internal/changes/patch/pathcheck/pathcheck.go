// Package pathcheck judges the paths and symlinks in a sandbox's changes. It runs no git.
//
// Start with [FindRefused], which finds the changes that must never be applied, such as a file inside .git. [FindSensitive]
// finds the files that CI, git, an editor or an agent would run by themselves. A repository may be checked out
// on any system, so each path is judged by everything that it could mean on Linux, macOS or Windows (see [Fold]).
package pathcheck

import (
	"maps"
	"slices"

	"github.com/sandstile/sandstile/internal/changes/git"
)

// These are reasons for a refusal that callers also find by other means.
const (
	ThroughSymlink   = "it is written through a link"
	ChangesSubmodule = "it changes a submodule"
)

// FindRefused calls refuse for each change between two trees that could write outside the work tree or into .git, or that touches a submodule.
func FindRefused(before, after *Tree, changes []git.Change, refuse func(path, why string)) {
	symlinks := FoldedPaths(after.Entries, git.Symlink)
	newSymlinks := map[string]string{} // by folded path
	for _, c := range changes {
		switch why := UnsafeReason(c.Path); {
		case why != "":
			refuse(c.Path, why)
		case c.Old.Mode == git.Submodule || c.New.Mode == git.Submodule || gitmodulesName.MatchString(Fold(c.Path)):
			refuse(c.Path, ChangesSubmodule)
		case c.New.Mode != git.Absent && symlinks.HasParentOf(c.Path):
			refuse(c.Path, ThroughSymlink)
		}
		if c.New.Mode == git.Symlink {
			newSymlinks[Fold(c.Path)] = c.Path
		}
	}

	// An unchanged symlink may lead through a changed one, so all are resolved. One that led outside before may stay as it is.
	for _, name := range slices.Sorted(maps.Keys(after.Symlinks)) {
		_, wasInside := before.Resolve(name)
		_, isInside := after.Resolve(name)
		if !isInside && (wasInside || before.Entries[name] != after.Entries[name]) {
			refuse(name, "it is a link that may lead outside the repository, or into .git")
		}
	}

	// Some system may confuse a new symlink with a folder of unchanged files.
	for name, entry := range after.Entries {
		if len(newSymlinks) == 0 || before.Entries[name] != entry {
			continue
		}
		for dir := range ParentDirs(Fold(name)) {
			if symlink, ok := newSymlinks[dir]; ok {
				refuse(symlink, "it is a link with a folder's name on Windows or macOS, so files would be written through it")
				delete(newSymlinks, dir)
			}
		}
	}
}
