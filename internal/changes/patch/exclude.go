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

	"github.com/sandstile/sandstile/internal/changes/repo"
	"github.com/sandstile/sandstile/internal/changes/secrets"
)

// reposFolder is where a sandbox has its repositories.
const reposFolder = "/repos/"

// An Exclusion leaves files out of patches. It works on their text, so git never sees such a
// file, and whatever remains is checked like any other patch. It must be closed.
type Exclusion struct {
	paths   []*excludedPath
	several bool
	spools  []*os.File
}

type excludedPath struct {
	given      string
	repository string // "" stands for each of them
	name       string // "." stands for all files
	matched    bool
}

// NewExclusion takes files and folders as the user wrote them, for the repository only or, if
// that is "", for all sources. A path starts at a repository's top. Among several it may start
// with a repository's name. An absolute one is in the sandbox or in the user's work tree.
func NewExclusion(paths []string, sources []repo.Source, only string) (*Exclusion, error) {
	e := &Exclusion{several: len(sources) > 1 && only == ""}
	for _, given := range paths {
		if given == "" {
			return nil, errors.New("a path to exclude is empty")
		}
		excluded := &excludedPath{given: given, name: path.Clean(filepath.ToSlash(given))}
		whole, longest := excluded.name+"/", 0
		for _, source := range sources {
			tops := []string{reposFolder + source.Name, filepath.ToSlash(source.Dir)}
			if e.several {
				tops = append(tops, source.Name)
			}
			for _, top := range tops {
				if rest, ok := strings.CutPrefix(whole, top+"/"); ok && len(top) > longest {
					excluded.repository, excluded.name, longest = source.Name, path.Clean(rest), len(top)
				}
			}
		}
		e.paths = append(e.paths, excluded)
	}
	return e, nil
}

// covers reports whether the user has named a file, or a folder that it is in.
func (e *Exclusion) covers(repository, name string) (covered bool) {
	for _, p := range e.paths {
		if (p.repository == "" || p.repository == repository) && (p.name == "." || strings.HasPrefix(name+"/", p.name+"/")) {
			p.matched, covered = true, true
		}
	}
	return covered
}

// Filter returns a repository's changes without the excluded files, and the paths of those.
// A rename is one change, so either name leaves out both. The patches can be read until Close.
func (e *Exclusion) Filter(changes repo.Changes) (_ repo.Changes, left []string, _ error) {
	if len(e.paths) == 0 {
		return changes, nil, nil
	}
	spool, err := os.CreateTemp("", "sandstile-exclude-")
	if err != nil {
		return changes, nil, err
	}
	e.spools = append(e.spools, spool)
	_ = os.Remove(spool.Name()) // where an open file cannot be removed, Close does it
	// Reading the patch would pass over the start.
	startSize, err := io.Copy(spool, changes.Start)
	if err != nil {
		return changes, nil, err
	}
	changes.Start = io.NewSectionReader(spool, 0, startSize)
	sections, err := split(io.TeeReader(changes.Patch, spool))
	if err != nil {
		return changes, nil, err
	}
	excluded := map[string]bool{}
	for _, s := range sections {
		if s.name != "" && e.covers(changes.Name, s.name) {
			excluded[s.name] = true
		}
	}
	if len(excluded) > 0 {
		for was, now := range renames(sections) {
			if excluded[was] || excluded[now] {
				excluded[was], excluded[now] = true, true
			}
		}
	}
	var kept []io.Reader
	changes.Size = 0
	for _, s := range sections {
		if !excluded[s.name] {
			kept, changes.Size = append(kept, io.NewSectionReader(spool, startSize+s.start, s.size)), changes.Size+s.size
		}
	}
	changes.Patch = io.MultiReader(kept...)
	return changes, slices.Sorted(maps.Keys(excluded)), nil
}

// Unmatched returns an error if a path has left nothing out, since a misspelt one would let its file through.
func (e *Exclusion) Unmatched() error {
	for _, p := range e.paths {
		if p.matched {
			continue
		}
		from := "from the top of the repository"
		if e.several {
			from = "like REPOSITORY/PATH"
		}
		return fmt.Errorf("there is no change in %q to exclude; name a file or a folder %s, with no wildcard", secrets.Redact(p.given), from)
	}
	return nil
}

// Close removes the copies of the patches.
func (e *Exclusion) Close() {
	for _, spool := range e.spools {
		_ = spool.Close()
		_ = os.Remove(spool.Name())
	}
}

func (p *part) leaveOut(exclusion *Exclusion, left []string) {
	p.exclusion, p.left = exclusion, left
	for _, name := range left {
		p.Excluded = append(p.Excluded, secrets.Redact(name))
	}
}

// excludes reports whether a file stays as it is, whatever the sandbox has done to it.
func (p *part) excludes(name string) bool {
	_, left := slices.BinarySearch(p.left, name)
	return p.exclusion.covers(p.Name, name) || left
}

// Excludable returns the paths that would leave out all that is refused, or nil if that cannot be done.
func (p *Proposal) Excludable() (paths []string) {
	for _, part := range p.parts {
		for _, refused := range part.Refused {
			if refused.Path == "" {
				return nil
			}
			if part.exclusion.several {
				refused.Path = part.Name + "/" + refused.Path
			}
			paths = append(paths, refused.Path)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(paths)))
}
