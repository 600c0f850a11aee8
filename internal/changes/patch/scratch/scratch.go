// Package scratch provides the temporary repository in which the host rebuilds and examines a sandbox's changes.
//
// Start with [Repo]. It can read the objects of the user's repository but has none of its configuration, so no hook,
// filter or merge driver can run. The sandbox's files only ever exist in its index and objects, never in its work tree.
package scratch

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/git"
)

// A Repo is a scratch repository. The methods that return a tree use its index, so only one of them may run at a time.
// Wherever a method takes a tree, it also accepts a commit, and "" for the empty tree.
type Repo struct {
	git.Git
	dir       string
	emptyTree string
}

// Open creates a scratch repository in the existing folder dir, with access to the objects of source.
// The caller removes dir when it is done.
func Open(ctx context.Context, dir string, source git.Git) (*Repo, error) {
	r := &Repo{dir: dir}
	if err := os.Mkdir(r.Path("empty"), 0o700); err != nil {
		return nil, err
	}
	g, err := git.InitWithAlternates(ctx, r.Path("git"), r.Path("empty"), source)
	if err != nil {
		return nil, err
	}
	// These settings make a tree come out the same on every system. Package pathcheck judges its names for all systems.
	r.Git = g.WithConfig("core.ignoreCase=false", "core.precomposeUnicode=false", "core.protectHFS=false",
		"merge.directoryRenames=false", "user.name=scratch", "user.email=scratch@invalid")
	r.emptyTree, err = r.EmptyID(ctx, "tree")
	return r, errors.Join(err, git.WriteLines(r.Path("git"), git.AttributesFile, "* !diff !merge !filter"))
}

// Path returns the path of a file in the repository's folder, where callers may keep temporary files.
func (r *Repo) Path(name string) string { return filepath.Join(r.dir, filepath.FromSlash(name)) }

// CreateTemp creates a new file in the repository's folder.
func (r *Repo) CreateTemp() (*os.File, error) { return os.CreateTemp(r.dir, "temp") }

// CopyShallow tells the repository where the history of source is cut off. Merging commits of a shallow clone needs that.
func (r *Repo) CopyShallow(ctx context.Context, source git.Git) error {
	shallow, err := source.ReadGitFile(ctx, "shallow")
	if err != nil {
		return err
	}
	return os.WriteFile(r.Path("git/shallow"), shallow, 0o600)
}

// TreeOf returns the ID of a commit's tree.
func (r *Repo) TreeOf(ctx context.Context, commit string) (string, error) {
	return r.Output(ctx, nil, "rev-parse", "--verify", cmp.Or(commit, r.emptyTree)+"^{tree}")
}

// LoadIndex replaces the index with the content of a tree.
func (r *Repo) LoadIndex(ctx context.Context, tree string) error {
	return r.Exec(ctx, nil, "read-tree", cmp.Or(tree, r.emptyTree))
}

// EditIndex loads a tree into the index, calls edit, and returns the tree that the index has afterwards.
func (r *Repo) EditIndex(ctx context.Context, tree string, edit func() error) (string, error) {
	if err := r.LoadIndex(ctx, tree); err != nil {
		return "", err
	}
	if err := edit(); err != nil {
		return "", err
	}
	return r.Output(ctx, nil, "write-tree")
}

// ApplyPatch returns the result of applying the patch in a file to a tree.
func (r *Repo) ApplyPatch(ctx context.Context, tree, patchFile string) (string, error) {
	return r.EditIndex(ctx, tree, func() error {
		if info, err := os.Stat(patchFile); err != nil || info.Size() == 0 {
			return err
		}
		return r.Exec(ctx, nil, "apply", "--cached", "--allow-empty", "--whitespace=nowarn", patchFile)
	})
}

// Replace returns a copy of a tree with the given entries put in. An entry with the mode [git.Absent] removes its path.
func (r *Repo) Replace(ctx context.Context, tree string, entries git.Entries) (string, error) {
	if len(entries) == 0 {
		return cmp.Or(tree, r.emptyTree), nil
	}
	return r.EditIndex(ctx, tree, func() error { return r.ExecWithRecords(ctx, entries.IndexInfo(), "update-index", "-z", "--index-info") })
}

// MergeTrees returns ours with the changes from ancestor to theirs, and the paths at which those conflict.
// All three arguments must be trees.
func (r *Repo) MergeTrees(ctx context.Context, ancestor, ours, theirs string) (tree string, conflicts []string, _ error) {
	switch ancestor {
	case ours:
		return theirs, nil, nil
	case theirs:
		return ours, nil, nil
	}
	// The command git merge-tree takes only commits in git 2.39.
	ancestorCommit, errAncestor := r.CommitTree(ctx, ancestor, nil, "")
	ourCommit, errOurs := r.CommitTree(ctx, ours, []string{ancestorCommit}, "")
	theirCommit, errTheirs := r.CommitTree(ctx, theirs, []string{ancestorCommit}, "")
	if err := cmp.Or(errAncestor, errOurs, errTheirs); err != nil {
		return "", nil, err
	}
	return r.MergeCommits(ctx, ourCommit, theirCommit)
}

// conflictSuffix matches the suffix that git adds to a file's name when a folder has taken its place.
var conflictSuffix = regexp.MustCompile(`~[0-9a-f]{40,64}$`)

// MergeCommits returns the tree that results from merging two commits, and the paths at which they conflict.
func (r *Repo) MergeCommits(ctx context.Context, ours, theirs string) (tree string, conflicts []string, _ error) {
	// The command prints the tree and then the conflicting paths. It exits with 1 if there are any.
	records, err := r.OutputRecords(ctx, "merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", "--allow-unrelated-histories", ours, theirs)
	hasConflicts := git.IsExitCode1(err) && len(records) > 1
	if len(records) == 0 || err != nil && !hasConflicts {
		return "", nil, err
	}
	for _, name := range records[1:] {
		conflicts = append(conflicts, conflictSuffix.ReplaceAllString(name, ""))
	}
	return records[0], conflicts, nil
}

// EachBlob calls read with the index and the content of each blob in ids, in order. Read need not consume all of the content.
func (r *Repo) EachBlob(ctx context.Context, ids []string, read func(i int, content io.Reader) error) error {
	if len(ids) == 0 {
		return nil
	}
	return r.Stream(ctx, git.Lines(ids), func(output io.Reader) error {
		in := bufio.NewReader(output)
		for i, id := range ids {
			header, err := in.ReadString('\n')
			if err != nil {
				return err
			}
			size, err := strconv.ParseInt(strings.TrimSpace(strings.TrimPrefix(header, id+" blob ")), 10, 64)
			if err != nil {
				return fmt.Errorf("the repository lacks the content %s, as a partial clone may", id)
			}
			content := &io.LimitedReader{R: in, N: size}
			if err := read(i, content); err != nil {
				return err
			}
			if _, err := in.Discard(int(content.N) + len("\n")); err != nil {
				return err
			}
		}
		return nil
	}, "cat-file", "--batch")
}

// EachFile is like [Repo.EachBlob], but passes the path of each file to read, in sorted order.
func (r *Repo) EachFile(ctx context.Context, files git.Entries, read func(path string, content io.Reader) error) error {
	paths := slices.Sorted(maps.Keys(files))
	ids := make([]string, len(paths))
	for i, path := range paths {
		ids[i] = files[path].ID
	}
	return r.EachBlob(ctx, ids, func(i int, content io.Reader) error { return read(paths[i], content) })
}

// CopyTreeTo copies the objects of a tree that only the scratch repository has into the repository dest.
func (r *Repo) CopyTreeTo(ctx context.Context, dest git.Git, tree string) error {
	pack, err := r.CreateTemp()
	if err != nil {
		return err
	}
	defer pack.Close()
	if err := r.Run(ctx, strings.NewReader(tree+"\n"), pack, "pack-objects", "--quiet", "--revs", "--local", "--stdout"); err != nil {
		return err
	}
	return dest.Exec(ctx, io.NewSectionReader(pack, 0, math.MaxInt64), "unpack-objects", "-q")
}
