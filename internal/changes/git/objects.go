package git

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// A Mode is the kind of an entry in a tree or an index.
type Mode string

// The modes, and the one that a diff gives where there is no entry.
const (
	Regular    Mode = "100644"
	Executable Mode = "100755"
	Link       Mode = "120000"
	Submodule  Mode = "160000"
	Absent     Mode = "000000"
)

var idPattern = regexp.MustCompile(`^(?:[0-9a-f]{40}|[0-9a-f]{64})$`)

// IsID reports whether text is an object's whole id.
func IsID(text string) bool { return idPattern.MatchString(text) }

// Commits returns the commits that names lead to, in their order. It skips a name that leads to none.
func (g Git) Commits(ctx context.Context, names []string) ([]string, error) {
	out, err := g.Text(ctx, Lines(names), "rev-list", "--no-walk=unsorted", "--ignore-missing", "--stdin")
	return strings.Fields(out), err
}

// Leads reports whether ancestor is commit, or in its history.
func (g Git) Leads(ctx context.Context, commit, ancestor string) (bool, error) {
	err := g.Do(ctx, nil, "merge-base", "--is-ancestor", ancestor, commit)
	if SaidNo(err) {
		return false, nil
	}
	return err == nil, err
}

// Format returns that of the ids: "sha1" or "sha256".
func (g Git) Format(ctx context.Context) (string, error) {
	return g.Text(ctx, nil, "rev-parse", "--show-object-format")
}

// EmptyID returns the id of the empty "tree" or "blob".
func (g Git) EmptyID(ctx context.Context, kind string) (string, error) {
	return g.Text(ctx, nil, "hash-object", "-t", kind, "--stdin")
}

// Path returns that of a file in the git folder, which differs in a linked worktree.
func (g Git) Path(ctx context.Context, name string) (string, error) {
	file, err := g.Text(ctx, nil, "rev-parse", "--path-format=absolute", "--git-path", name)
	return filepath.FromSlash(file), err
}

// ReadFile reads a file in the git folder. A missing one is empty.
func (g Git) ReadFile(ctx context.Context, name string) ([]byte, error) {
	file, err := g.Path(ctx, name)
	if err != nil {
		return nil, err
	}
	content, err := os.ReadFile(file)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	return content, err
}
