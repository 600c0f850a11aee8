// Package volume describes the volumes that hold a sandbox's repositories, as a helper container sees them.
// Package repo fills the volumes, and package collect reads them.
//
// Start with [Layout]. [StartInfo] records how each repository was at the start of the session, and [Dir]
// gives access to the agent's files without following its symlinks.
package volume

import (
	"cmp"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// DefaultMaxBytes is the default for both size limits of a [Layout].
const DefaultMaxBytes = 1 << 30

// A Layout has the absolute paths of a sandbox's volumes, and the limits for collecting work from them.
type Layout struct {
	// Repos is the agent's volume, which has a folder for each repository.
	Repos string
	// Start holds the state that the agent's work is compared with. The agent never sees it.
	Start string
	// OtherVolumes lists the other volumes in which the agent may put a worktree. It maps their paths in
	// the sandbox to the paths at which this process finds them.
	OtherVolumes map[string]string

	// MaxFileBytes limits the total size of the new and changed files that are stored. Zero means [DefaultMaxBytes].
	MaxFileBytes int64
	// MaxObjectBytes limits the total size of the git objects that are stored. Zero means [DefaultMaxBytes].
	MaxObjectBytes int64
}

// A Location is a path in one of the agent's volumes. It is stored as gob, so its field names must not change.
type Location struct {
	Root string // the volume's path in the sandbox, or "" for Layout.Repos
	Path string // slash-separated, relative to the volume
}

// Join returns the location of name below l.
func (l Location) Join(name string) Location { return Location{l.Root, path.Join(l.Path, name)} }

// Roots returns the Root of each of the agent's volumes, starting with "".
func (l Layout) Roots() []string {
	return append([]string{""}, slices.Sorted(maps.Keys(l.OtherVolumes))...)
}

// Locate converts a path in the sandbox to a location. It returns false if the path is in none of the volumes.
func (l Layout) Locate(sandboxPath string) (Location, bool) {
	for _, root := range l.Roots() {
		if relative, ok := strings.CutPrefix(path.Clean(sandboxPath), l.SandboxPath(Location{Root: root})+"/"); ok {
			return Location{root, relative}, true
		}
	}
	return Location{}, false
}

// SandboxPath returns the path at which the agent finds a location.
func (l Layout) SandboxPath(location Location) string {
	return path.Join(cmp.Or(location.Root, l.Repos), location.Path)
}

// LocalPath returns the path at which this process finds a location.
func (l Layout) LocalPath(location Location) string {
	return filepath.Join(cmp.Or(l.OtherVolumes[location.Root], l.Repos), location.Path)
}

// Open opens the volume with the given root. The caller must close it.
func (l Layout) Open(root string) (Dir, error) { return OpenDir(l.LocalPath(Location{Root: root})) }

// Find is like [Dir.Find] for a location in any of the volumes.
func (l Layout) Find(location Location) (fs.FileInfo, error) {
	dir, err := l.Open(location.Root)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.Find(location.Path)
}
