package patch

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/git"
)

// The files in a scratch's folder.
const (
	startFile     = "start.patch"
	changesFile   = "changes.patch"
	outputFile    = "output"
	additionsFile = "additions"
)

// A scratch is a repository that can read the objects of the user's, and has none of its
// configuration. A sandbox's files are only ever in its index, never in its work tree.
type scratch struct {
	git.Git
	folder    string
	emptyTree string
}

func (s *scratch) path(name string) string { return filepath.Join(s.folder, filepath.FromSlash(name)) }

func (s *scratch) open(ctx context.Context, lender git.Git) error {
	if err := os.Mkdir(s.path("empty"), 0o700); err != nil {
		return err
	}
	g, err := git.Borrow(ctx, s.path("git"), s.path("empty"), lender)
	if err != nil {
		return err
	}
	// A tree comes out the same on every system, and the check judges its names for all.
	s.Git = g.Set("core.ignoreCase=false", "core.precomposeUnicode=false", "core.protectHFS=false", "merge.directoryRenames=false", "user.name=scratch", "user.email=scratch@invalid")
	s.emptyTree, err = s.EmptyID(ctx, "tree")
	return errors.Join(err, os.WriteFile(s.path("git/info/attributes"), []byte("* !diff !merge !filter\n"), 0o600))
}

// treeOf takes a tree, a commit, or "" for the time before the first.
func (s *scratch) treeOf(ctx context.Context, id string) (string, error) {
	return s.Text(ctx, nil, "rev-parse", "--verify", cmp.Or(id, s.emptyTree)+"^{tree}")
}

// edit returns what becomes of a tree in the index.
func (s *scratch) edit(ctx context.Context, tree string, change func() error) (string, error) {
	if err := s.Do(ctx, nil, "read-tree", cmp.Or(tree, s.emptyTree)); err != nil {
		return "", err
	}
	if err := change(); err != nil {
		return "", err
	}
	return s.Text(ctx, nil, "write-tree")
}

func (s *scratch) apply(ctx context.Context, tree, patch string) (string, error) {
	return s.edit(ctx, tree, func() error {
		return s.Do(ctx, nil, "apply", "--cached", "--allow-empty", "--whitespace=nowarn", s.path(patch))
	})
}

// threeWay returns ours with the changes from ancestor to theirs, and the paths at which they conflict.
func (s *scratch) threeWay(ctx context.Context, ancestor, ours, theirs string) (tree string, conflicts []string, err error) {
	if ours == ancestor {
		return theirs, nil, nil
	}
	root, errRoot := s.commit(ctx, ancestor)
	left, errLeft := s.commit(ctx, ours, root)
	right, errRight := s.commit(ctx, theirs, root)
	if err := cmp.Or(errRoot, errLeft, errRight); err != nil {
		return "", nil, err
	}
	return s.merge(ctx, left, right)
}

func (s *scratch) commit(ctx context.Context, tree string, parents ...string) (string, error) {
	return s.Text(ctx, nil, slices.Concat([]string{"commit-tree", tree}, parentFlags(parents))...)
}

func parentFlags(parents []string) (flags []string) {
	for _, parent := range parents {
		flags = append(flags, "-p", parent)
	}
	return flags
}

// movedAside ends the name that git gives a file which a folder is in the way of.
var movedAside = regexp.MustCompile(`~[0-9a-f]{40,64}$`)

func (s *scratch) merge(ctx context.Context, ours, theirs string) (tree string, conflicts []string, err error) {
	out, err := s.List(ctx, "merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", "--allow-unrelated-histories", ours, theirs)
	if len(out) == 0 || err != nil && (!git.IsExitCode1(err) || len(out) == 1) {
		return "", nil, err
	}
	for _, name := range out[1:] {
		conflicts = append(conflicts, movedAside.ReplaceAllString(name, ""))
	}
	return out[0], conflicts, nil
}

// An entry is a file in a tree.
type entry struct {
	mode git.Mode
	id   string
}

// A listing has all the entries of a tree, by their paths.
type listing map[string]entry

func (s *scratch) entries(ctx context.Context, tree string) (listing, error) {
	records, err := s.List(ctx, "ls-tree", "-z", "-r", cmp.Or(tree, s.emptyTree))
	entries := make(listing, len(records))
	for _, record := range records {
		head, name, _ := strings.Cut(record, "\t")
		entries[name] = entry{git.Mode(head[:len(git.Regular)]), head[strings.LastIndexByte(head, ' ')+1:]}
	}
	return entries, err
}

// records returns its entries as git update-index takes them. One that is absent is removed.
func (l listing) records() (records []string) {
	for name, e := range l {
		records = append(records, string(e.mode)+" "+e.id+"\t"+name)
	}
	slices.Sort(records) // which has the absent ones first
	return records
}

// with returns a tree with these entries put in.
func (s *scratch) with(ctx context.Context, tree string, entries listing) (string, error) {
	return s.edit(ctx, tree, func() error { return s.Feed(ctx, entries.records(), "update-index", "-z", "--index-info") })
}

// A change is to one path. On a side that lacks it, the mode is git.Absent.
type change struct {
	path     string
	was, now entry
}

func pathsIn(changes []change) []string {
	paths := make([]string, len(changes))
	for i, c := range changes {
		paths[i] = c.path
	}
	return paths
}

func setOf(names []string) map[string]bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}

func (s *scratch) changes(ctx context.Context, from, to string) (changes []change, _ error) {
	records, err := s.List(ctx, "diff-tree", "-z", "-r", "--no-renames", "--ignore-submodules=none", from, to)
	if err != nil {
		return nil, err
	}
	for pair := range slices.Chunk(records, 2) {
		f := strings.Fields(strings.TrimPrefix(pair[0], ":"))
		changes = append(changes, change{pair[1], entry{git.Mode(f[0]), f[2]}, entry{git.Mode(f[1]), f[3]}})
	}
	return changes, nil
}

// output returns what a command prints as a file, since that may be large.
func (s *scratch) output(ctx context.Context, stdin io.Reader, args ...string) (*os.File, error) {
	file, err := os.CreateTemp(s.folder, outputFile)
	if err != nil {
		return nil, err
	}
	if err = s.Run(ctx, stdin, file, args...); err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// eachBlob calls read for each of the blobs in turn.
func (s *scratch) eachBlob(ctx context.Context, ids []string, read func(i int, content io.Reader) error) error {
	file, err := s.output(ctx, git.Lines(ids), "cat-file", "--batch")
	if err != nil {
		return err
	}
	defer file.Close()
	in := bufio.NewReader(file)
	for i, id := range ids {
		head, _ := in.ReadString('\n')
		size, err := strconv.ParseInt(strings.TrimSpace(strings.TrimPrefix(head, id+" blob ")), 10, 64)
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
}
