package volume

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/sandstile/sandstile/internal/changes/git"
)

// Layout.Start has a git folder for each repository. That folder holds the user's commits, the base
// and start trees, an index with the stat data of the copied files, and StartPatch.
const (
	// StartPatch is the name of the patch from the base to the start tree.
	StartPatch = "start.patch"
	// startInfoFile holds every repository's StartInfo. It starts with a dot, which no repository's name does.
	startInfoFile = ".starts"
)

// A StartInfo records how a repository was when it was copied into the sandbox. It is stored as gob, so
// its field names must not change.
type StartInfo struct {
	Name   string
	Format string // object format
	Branch string // full name; "" if HEAD was detached
	Base   string // commit that was checked out; "" if there was none yet
	Tree   string // start tree

	Tips    []string // commits from which all of the copied history is reachable
	Shallow []string // commits at which the history is cut off
	Exclude []byte   // content of info/exclude
	Extra   []string // each file from --copy, listed because the agent can change what is ignored

	Given  map[string]string // the user's refs as the agent first got them, with values as in gitdir.Snapshot
	Staged []string          // blobs that the user had in the index but not in the work tree
}

// StartDir returns the git folder in which a repository's start state is kept.
func (l Layout) StartDir(repository string) string { return filepath.Join(l.Start, repository) }

// WriteStartInfo stores the start info of all repositories, which marks the copy as complete.
func (l Layout) WriteStartInfo(infos []StartInfo) error {
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(infos); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(l.Start, startInfoFile), encoded.Bytes(), 0o644)
}

// ErrNotCopied means that the volumes hold no complete copy of the repositories.
var ErrNotCopied = errors.New("the repositories were never copied into the sandbox")

// ReadStartInfo returns what [Layout.WriteStartInfo] has stored, or [ErrNotCopied].
func (l Layout) ReadStartInfo() ([]StartInfo, error) {
	content, err := os.ReadFile(filepath.Join(l.Start, startInfoFile))
	if errors.Is(err, os.ErrNotExist) {
		return nil, ErrNotCopied
	}
	if err != nil {
		return nil, err
	}
	var infos []StartInfo
	if err := gob.NewDecoder(bytes.NewReader(content)).Decode(&infos); err != nil {
		return nil, fmt.Errorf("reading %s: %w", startInfoFile, err)
	}
	return infos, nil
}

// InitScratch creates a temporary git folder for working on the repository. It can read the objects
// of the git folders in alternates, but takes no configuration, hooks or refs from them.
func (s StartInfo) InitScratch(ctx context.Context, gitDir, workTree string, alternates ...string) (git.Git, error) {
	g, err := git.Init(ctx, gitDir, workTree, s.Format)
	if err != nil {
		return git.Git{}, err
	}
	var objectDirs []string
	for _, dir := range alternates {
		objectDirs = append(objectDirs, filepath.Join(dir, "objects"))
	}
	return g, errors.Join(
		git.WriteLines(gitDir, git.AlternatesFile, objectDirs...),
		git.WriteLines(gitDir, "shallow", s.Shallow...),
		os.WriteFile(filepath.Join(gitDir, git.ExcludeFile), s.Exclude, 0o644),
	)
}
