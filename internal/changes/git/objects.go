package git

import (
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

var idPattern = regexp.MustCompile(`^(?:[0-9a-f]{40}|[0-9a-f]{64})$`)

// IsID reports whether text is a full object ID.
func IsID(text string) bool { return idPattern.MatchString(text) }

// ParseIDs returns the words of text that are full object IDs.
func ParseIDs(text string) []string {
	return slices.DeleteFunc(strings.Fields(text), func(word string) bool { return !IsID(word) })
}

// NameSet returns a set of paths or object IDs.
func NameSet(names []string) map[string]bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}

// ObjectFormat returns the repository's hash algorithm, which is "sha1" or "sha256".
func (g Git) ObjectFormat(ctx context.Context) (string, error) {
	if g.format != "" {
		return g.format, nil
	}
	return g.Output(ctx, nil, "rev-parse", "--show-object-format")
}

// EmptyID returns the ID of the empty object of a type, which is "tree" or "blob".
func (g Git) EmptyID(ctx context.Context, objectType string) (string, error) {
	format, err := g.ObjectFormat(ctx)
	if err != nil {
		return "", err
	}
	header := []byte(objectType + " 0\x00")
	if format == "sha256" {
		return fmt.Sprintf("%x", sha256.Sum256(header)), nil
	}
	return fmt.Sprintf("%x", sha1.Sum(header)), nil
}

// OrEmptyTree returns id, or the empty tree if id is "", which stands for the time before the first commit.
func (g Git) OrEmptyTree(ctx context.Context, id string) (string, error) {
	if id != "" {
		return id, nil
	}
	return g.EmptyID(ctx, "tree")
}

// An Object describes an object in the repository. The zero value stands for a missing one.
type Object struct {
	ID, Type       string
	Size, DiskSize int64
}

// Objects looks up each of names, and returns the results in the same order.
func (g Git) Objects(ctx context.Context, names []string) ([]Object, error) {
	if len(names) == 0 {
		return nil, nil
	}
	out, err := g.Output(ctx, Lines(names), "cat-file", "--buffer", "--batch-check=%(objectname) %(objecttype) %(objectsize) %(objectsize:disk)")
	if err != nil {
		return nil, err
	}
	lines := strings.Split(out, "\n")
	if len(lines) != len(names) {
		return nil, fmt.Errorf("git cat-file gave %d answers for %d objects", len(lines), len(names))
	}
	objects := make([]Object, len(names))
	for i, line := range lines {
		var o Object
		if _, err := fmt.Sscan(line, &o.ID, &o.Type, &o.Size, &o.DiskSize); err == nil {
			objects[i] = o
		}
	}
	return objects, nil
}

// WriteBlob stores content unchanged as a blob, and returns its ID.
func (g Git) WriteBlob(ctx context.Context, content io.Reader) (string, error) {
	return g.Output(ctx, content, "hash-object", "-w", "--no-filters", "--stdin")
}

// ResolveCommits resolves names to commit IDs, in the same order. It skips the names that do not resolve.
func (g Git) ResolveCommits(ctx context.Context, names []string) ([]string, error) {
	if len(names) == 0 {
		return nil, nil
	}
	out, err := g.Output(ctx, Lines(names), "rev-list", "--no-walk=unsorted", "--ignore-missing", "--stdin")
	return strings.Fields(out), err
}

// HasCommit reports whether the repository has the commit with the given ID.
func (g Git) HasCommit(ctx context.Context, id string) (bool, error) {
	found, err := g.ResolveCommits(ctx, []string{id})
	return slices.Contains(found, id), err
}

// Head returns the commit that is checked out, or "" if there is no commit yet.
func (g Git) Head(ctx context.Context) (string, error) {
	return g.Lookup(ctx, "rev-parse", "--quiet", "--verify", "HEAD")
}

// Contains reports whether ancestor is commit itself or in its history.
func (g Git) Contains(ctx context.Context, commit, ancestor string) (bool, error) {
	err := g.Exec(ctx, nil, "merge-base", "--is-ancestor", ancestor, commit)
	if IsExitCode1(err) {
		return false, nil
	}
	return err == nil, err
}

// CommitTree creates a commit and returns its ID. It updates no ref. Options are passed to git commit-tree.
func (g Git) CommitTree(ctx context.Context, tree string, parents []string, message string, options ...string) (string, error) {
	args := []string{"commit-tree", tree}
	for _, parent := range parents {
		args = append(args, "-p", parent)
	}
	return g.Output(ctx, strings.NewReader(message), append(args, options...)...)
}

// Negate returns the revisions that make git rev-list exclude the given objects and their history.
func Negate(ids []string) []string {
	var revisions []string
	for _, id := range ids {
		revisions = append(revisions, "^"+id)
	}
	return revisions
}
