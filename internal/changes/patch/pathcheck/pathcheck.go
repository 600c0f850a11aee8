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

// A Finding gives the reason why a path is refused or sensitive.
type Finding struct{ Path, Why string }

// These are reasons for a refusal that callers also find by other means.
const (
	ThroughSymlink   = "it is written through a link"
	ChangesSubmodule = "it changes a submodule"
)

// FindRefused returns the changes between two trees that could write outside the work tree or into .git, or that touch a submodule.
func FindRefused(before, after *Tree, changes []git.Change) []Finding {
	var findings []Finding
	symlinks := FoldedPaths(after.Entries, git.Symlink)
	for _, c := range changes {
		switch why := UnsafeReason(c.Path); {
		case why != "":
			findings = append(findings, Finding{c.Path, why})
		case c.Old.Mode == git.Submodule || c.New.Mode == git.Submodule || gitmodulesName.MatchString(Fold(c.Path)):
			findings = append(findings, Finding{c.Path, ChangesSubmodule})
		case c.New.Mode != git.Absent && symlinks.HasParentOf(c.Path):
			findings = append(findings, Finding{c.Path, ThroughSymlink})
		}
	}
	return slices.Concat(findings, findEscapingSymlinks(before, after), findShadowingSymlinks(before, after, changes))
}

// findEscapingSymlinks returns the symlinks that may lead outside the work tree, except for those that did so
// before and are unchanged. It looks at all symlinks, because an unchanged one may lead through a changed one.
func findEscapingSymlinks(before, after *Tree) []Finding {
	var findings []Finding
	for _, name := range slices.Sorted(maps.Keys(after.Symlinks)) {
		_, wasInside := before.Resolve(name)
		_, isInside := after.Resolve(name)
		if !isInside && (wasInside || before.Entries[name] != after.Entries[name]) {
			findings = append(findings, Finding{name, "it is a link that may lead outside the repository, or into .git"})
		}
	}
	return findings
}

// findShadowingSymlinks returns the new symlinks that some system would confuse with a folder of unchanged files.
func findShadowingSymlinks(before, after *Tree, changes []git.Change) []Finding {
	newSymlinks := map[string]string{} // by folded path
	for _, c := range changes {
		if c.New.Mode == git.Symlink {
			newSymlinks[Fold(c.Path)] = c.Path
		}
	}
	var findings []Finding
	for name, entry := range after.Entries {
		if len(newSymlinks) == 0 {
			break
		}
		if before.Entries[name] != entry {
			continue
		}
		for dir := range ParentDirs(Fold(name)) {
			if symlink, ok := newSymlinks[dir]; ok {
				findings = append(findings, Finding{symlink, "it is a link with a folder's name on Windows or macOS, so files would be written through it"})
				delete(newSymlinks, dir)
			}
		}
	}
	return findings
}
