package repo

import (
	"bytes"
	"cmp"
	"encoding/gob"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/git"
)

// A Layout has the absolute paths of a sandbox's volumes.
type Layout struct {
	Repos string // the agent's, with a folder for each repository
	Start string // what Collect compares with; the agent never sees it

	// Elsewhere has the other folders in which the agent may put a worktree. It leads from
	// their paths in the sandbox to those at which Plant and Collect find them.
	Elsewhere map[string]string
	// Room is how many bytes of new and changed files Collect stores, and ObjectsRoom how many
	// of git's objects. With 0, either is MaxRoom.
	Room, ObjectsRoom int64
}

// A place is a path in one of the agent's volumes.
type place struct {
	Root string // a key of Elsewhere, or "" for Repos
	Path string // with slashes
}

func (p place) join(name string) place { return place{p.Root, path.Join(p.Path, name)} }

// locate returns false for a path of the sandbox's that is in none of the volumes.
func (at Layout) locate(name string) (place, bool) {
	for _, root := range append([]string{""}, slices.Sorted(maps.Keys(at.Elsewhere))...) {
		if below, ok := strings.CutPrefix(path.Clean(name), at.inSandbox(place{Root: root})+"/"); ok {
			return place{root, below}, true
		}
	}
	return place{}, false
}

func (at Layout) inSandbox(p place) string { return path.Join(cmp.Or(p.Root, at.Repos), p.Path) }

// here returns the path at which this process finds a place.
func (at Layout) here(p place) string {
	return filepath.Join(cmp.Or(at.Elsewhere[p.Root], at.Repos), p.Path)
}

// In Start, each repository has a git folder with the commits, the base's and the start tree, an
// index with stat data, and startPatch. No repository's name has a dot first, as startsFile has.
const (
	startsFile = ".starts"
	startPatch = "start.patch" // from the base to the start tree
)

// A start is the rest of what Collect must know of a repository.
type start struct {
	Name, Format, Branch, Base string

	Tree    string
	Tips    []string // the commits that all others led from
	Shallow []string
	Exclude []byte
	Extra   []string // every file, since the agent can change what is ignored

	Given  map[string]string // the user's refs as the agent first got them, in the form of a snapshot's
	Staged []string          // the blobs that the user had in the index, and not in the work tree
}

func (at Layout) writeStarts(starts []start) error {
	var b bytes.Buffer
	if err := gob.NewEncoder(&b).Encode(starts); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(at.Start, startsFile), b.Bytes(), 0o644)
}

var errNotPlanted = errors.New("the repositories were never copied into the sandbox")

func (at Layout) readStarts() ([]start, error) {
	content, err := os.ReadFile(filepath.Join(at.Start, startsFile))
	if errors.Is(err, os.ErrNotExist) {
		return nil, errNotPlanted
	}
	if err != nil {
		return nil, err
	}
	var starts []start
	if err := gob.NewDecoder(bytes.NewReader(content)).Decode(&starts); err != nil {
		return nil, fmt.Errorf("reading %s: %w", startsFile, err)
	}
	return starts, nil
}

// writeLines writes a file below a git folder, unless it would be empty.
func writeLines(gitDir, name string, records ...string) error {
	if len(records) == 0 {
		return nil
	}
	return os.WriteFile(filepath.Join(gitDir, name), git.Lines(records).Bytes(), 0o644)
}

// borrowed is the file that names other folders of objects.
const borrowed = "objects/info/alternates"
