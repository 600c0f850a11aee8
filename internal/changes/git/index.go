package git

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// An IndexEntry is one entry of an index. It is sent to sandboxes as gob, so its field names are part of that format.
type IndexEntry struct {
	Mode            Mode
	ID, Stage, Path string

	Skipped  bool // marked with --skip-worktree, as a sparse checkout does
	Assumed  bool // marked with --assume-unchanged
	Intended bool // added with --intent-to-add; set by MarkIntentToAdd
	Absent   bool // missing from the work tree; set by the caller
}

// An Index is a list of index entries.
type Index []IndexEntry

// Filter returns the entries for which keep returns true.
func (index Index) Filter(keep func(IndexEntry) bool) Index {
	return slices.DeleteFunc(slices.Clone(index), func(e IndexEntry) bool { return !keep(e) })
}

// Paths returns the path of each entry.
func (index Index) Paths() []string {
	var paths []string
	for _, e := range index {
		paths = append(paths, e.Path)
	}
	return paths
}

// ListIndex returns the entries of the repository's index.
func (g Git) ListIndex(ctx context.Context) (Index, error) {
	records, err := g.OutputRecords(ctx, "ls-files", "-z", "--stage", "-v")
	if err != nil {
		return nil, err
	}
	index := make(Index, len(records))
	for i, record := range records {
		info, name, _ := strings.Cut(record, "\t")
		fields := strings.Fields(info)
		if len(fields) != 4 {
			return nil, fmt.Errorf("git ls-files printed %q, which is no entry of an index", record)
		}
		tag := fields[0]
		index[i] = IndexEntry{
			Mode: Mode(fields[1]), ID: fields[2], Stage: fields[3], Path: name,
			Skipped: strings.EqualFold(tag, "S"), Assumed: tag == strings.ToLower(tag),
		}
	}
	return index, nil
}

// MarkIntentToAdd sets the Intended field of the entries. That takes another command, because
// git ls-files shows an intent to add just like an empty file.
func (g Git) MarkIntentToAdd(ctx context.Context, index Index) error {
	emptyBlob, err := g.EmptyID(ctx, "blob")
	if err != nil || !slices.ContainsFunc(index, func(e IndexEntry) bool { return e.ID == emptyBlob }) {
		return err
	}
	emptyTree, err := g.EmptyID(ctx, "tree")
	if err != nil {
		return err
	}
	names, err := g.OutputRecords(ctx, "diff-index", "-z", "--cached", "--name-only", "--ita-invisible-in-index", emptyTree)
	if err != nil {
		return err
	}
	staged := NameSet(names)
	for i, e := range index {
		index[i].Intended = e.ID == emptyBlob && !staged[e.Path]
	}
	return nil
}

// AddToIndex writes entries into the index without looking at the work tree.
func (g Git) AddToIndex(ctx context.Context, entries Index) error {
	var records []string
	for _, e := range entries {
		records = append(records, string(e.Mode)+" "+e.ID+" "+e.Stage+"\t"+e.Path)
	}
	return g.ExecWithRecords(ctx, records, "update-index", "-z", "--index-info")
}

// RemoveFromIndex removes paths from the index, whether or not the work tree has them.
func (g Git) RemoveFromIndex(ctx context.Context, paths []string) error {
	return g.ExecWithRecords(ctx, paths, "update-index", "-z", "--force-remove", "--stdin")
}

// Stage updates the index from files in the work tree, even from ignored ones. A file that has
// vanished in the meantime is removed from the index.
func (g Git) Stage(ctx context.Context, paths []string) error {
	paths = slices.Compact(slices.Sorted(slices.Values(paths)))
	return g.ExecWithRecords(ctx, paths, "update-index", "-z", "--add", "--remove", "--replace", "--stdin")
}

// ListUntracked returns the files that are neither tracked nor ignored. A repository in a subfolder
// is listed as one name that ends in a slash. Options are passed to git ls-files.
func (g Git) ListUntracked(ctx context.Context, options ...string) ([]string, error) {
	return g.OutputRecords(ctx, append([]string{"ls-files", "-z", "--others", "--exclude-standard"}, options...)...)
}

var patternEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, ` `, `\ `, "\n", "?", "\r", "?")

// EscapePattern returns the gitignore pattern that matches a path. Patterns cannot contain a
// line break, so a wildcard stands in for it.
func EscapePattern(path string) string { return patternEscaper.Replace(path) }
