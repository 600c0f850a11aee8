package repo

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/sandstile/sandstile/internal/git"
)

// A Layout has the absolute paths of a sandbox's two volumes.
type Layout struct {
	Repos string // the agent's, with a folder for each repository
	Start string // what Collect compares with; the agent never sees it
}

// In Start, each repository has a git folder with the commits, the start tree, an index
// with stat data, and startPatch. No repository's name has a dot first, as startsFile has.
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
