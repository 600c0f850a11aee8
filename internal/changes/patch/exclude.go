package patch

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/archive"
	"github.com/sandstile/sandstile/internal/changes/patchfile"
	"github.com/sandstile/sandstile/internal/changes/repo"
	"github.com/sandstile/sandstile/internal/changes/secrets"
)

// sandboxReposDir is the folder in which a sandbox has its repositories.
const sandboxReposDir = "/repos/"

// An Exclusion removes the files that the user names with --exclude from patches. It edits the patches' text, so
// git never sees an excluded file, and the remaining patch is checked like any other. It must be closed.
type Exclusion struct {
	rules           []*exclusionRule
	hasSeveralRepos bool
	tempFiles       []*os.File
}

type exclusionRule struct {
	argument   string // as the user wrote it
	repository string // "" for every repository
	path       string // "." for all files
	matched    bool
}

// NewExclusion parses paths of files and folders as the user wrote them. They apply to the repository named only, or to all
// sources if that is "". A relative path starts at the top of a repository, and among several repositories it may
// start with a repository's name. An absolute path may be one in the sandbox or in the user's work tree.
func NewExclusion(paths []string, sources []repo.Source, only string) (*Exclusion, error) {
	e := &Exclusion{hasSeveralRepos: len(sources) > 1 && only == ""}
	for _, argument := range paths {
		if argument == "" {
			return nil, errors.New("a path to exclude is empty")
		}
		e.rules = append(e.rules, e.parseRule(argument, sources))
	}
	return e, nil
}

// parseRule assigns the path to the repository with the longest matching prefix, if there is one.
func (e *Exclusion) parseRule(argument string, sources []repo.Source) *exclusionRule {
	cleaned := path.Clean(filepath.ToSlash(argument))
	rule := &exclusionRule{argument: argument, path: cleaned}
	longest := 0
	for _, source := range sources {
		prefixes := []string{sandboxReposDir + source.Name, filepath.ToSlash(source.Dir)}
		if e.hasSeveralRepos {
			prefixes = append(prefixes, source.Name)
		}
		for _, prefix := range prefixes {
			if relative, ok := strings.CutPrefix(cleaned+"/", prefix+"/"); ok && len(prefix) > longest {
				rule.repository, rule.path = source.Name, path.Clean(relative)
				longest = len(prefix)
			}
		}
	}
	return rule
}

// match reports whether the user has named a file, or a folder that contains it. It marks the rules that do so as matched.
func (e *Exclusion) match(repository, name string) bool {
	matched := false
	for _, rule := range e.rules {
		inRepository := rule.repository == "" || rule.repository == repository
		if inRepository && (rule.path == "." || strings.HasPrefix(name+"/", rule.path+"/")) {
			rule.matched, matched = true, true
		}
	}
	return matched
}

// Filter returns a repository's changes without the excluded files, and the sorted paths of those files. A rename
// is one change, so naming either of its paths excludes both. The returned patches can be read until Close.
func (e *Exclusion) Filter(changes archive.Changes) (_ archive.Changes, excluded []string, _ error) {
	if len(e.rules) == 0 {
		return changes, nil, nil
	}
	temp, err := os.CreateTemp("", "sandstile-exclude-")
	if err != nil {
		return changes, nil, err
	}
	e.tempFiles = append(e.tempFiles, temp)
	_ = os.Remove(temp.Name()) // On a system that cannot remove an open file, Close does it.

	// The start patch is copied too, because reading the other patch would skip it.
	startSize, err := io.Copy(temp, changes.Start)
	if err != nil {
		return changes, nil, err
	}
	sections, err := patchfile.Split(io.TeeReader(changes.Patch, temp))
	if err != nil {
		return changes, nil, err
	}
	isExcluded := e.matchSections(changes.Name, sections)
	var remaining []io.Reader
	changes.Size = 0
	for _, s := range sections {
		if !isExcluded[s.Path] {
			remaining = append(remaining, io.NewSectionReader(temp, startSize+s.Offset, s.Size))
			changes.Size += s.Size
		}
	}
	changes.Start, changes.Patch = io.NewSectionReader(temp, 0, startSize), io.MultiReader(remaining...)
	return changes, slices.Sorted(maps.Keys(isExcluded)), nil
}

func (e *Exclusion) matchSections(repository string, sections []patchfile.Section) map[string]bool {
	isExcluded := map[string]bool{}
	for _, s := range sections {
		if s.Path != "" && e.match(repository, s.Path) {
			isExcluded[s.Path] = true
		}
	}
	if len(isExcluded) > 0 {
		for oldPath, newPath := range patchfile.FindRenames(sections) {
			if isExcluded[oldPath] || isExcluded[newPath] {
				isExcluded[oldPath], isExcluded[newPath] = true, true
			}
		}
	}
	return isExcluded
}

// RequireAllMatched returns an error if one of the user's paths has excluded nothing. A misspelt path would otherwise let its file through.
func (e *Exclusion) RequireAllMatched() error {
	for _, rule := range e.rules {
		if rule.matched {
			continue
		}
		hint := "from the top of the repository"
		if e.hasSeveralRepos {
			hint = "like REPOSITORY/PATH"
		}
		return fmt.Errorf("there is no change in %q to exclude; name a file or a folder %s, with no wildcard", secrets.Redact(rule.argument), hint)
	}
	return nil
}

// Close removes the copies of the patches.
func (e *Exclusion) Close() {
	for _, temp := range e.tempFiles {
		_ = temp.Close()
		_ = os.Remove(temp.Name())
	}
}

// isExcluded reports whether a file must stay as it is, whatever the sandbox has done to it.
func (r *repoProposal) isExcluded(name string) bool {
	_, isRemovedFromPatch := slices.BinarySearch(r.excludedPaths, name)
	return r.exclusion.match(r.Name, name) || isRemovedFromPatch
}

// SuggestedExclusions returns the arguments for --exclude that would leave out everything that is refused.
// It returns nil if some refusal is not about a file.
func (p *Proposal) SuggestedExclusions() []string {
	var paths []string
	for _, r := range p.repos {
		for _, refused := range r.Refused {
			switch {
			case refused.Path == "":
				return nil
			case r.exclusion.hasSeveralRepos:
				paths = append(paths, r.Name+"/"+refused.Path)
			default:
				paths = append(paths, refused.Path)
			}
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}
