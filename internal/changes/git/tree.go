package git

import (
	"context"
	"slices"
	"strings"
)

// A Mode is the type of an entry in a tree or an index.
type Mode string

// These are git's file modes.
const (
	Regular    Mode = "100644"
	Executable Mode = "100755"
	Symlink    Mode = "120000"
	Submodule  Mode = "160000"
	Absent     Mode = "000000" // the side of a diff on which the path does not exist
)

// An Entry is a file, a symlink or a submodule in a tree.
type Entry struct {
	Mode Mode
	ID   string
}

// IsBlob reports whether the entry has content in the repository, as a file or a symlink has.
func (e Entry) IsBlob() bool { return e.Mode != Absent && e.Mode != Submodule }

// IsFile reports whether the entry is a regular file, executable or not.
func (e Entry) IsFile() bool { return e.Mode == Regular || e.Mode == Executable }

// Entries maps slash-separated paths to their entries.
type Entries map[string]Entry

// Filter returns the entries for which keep returns true.
func (entries Entries) Filter(keep func(path string, e Entry) bool) Entries {
	kept := Entries{}
	for path, e := range entries {
		if keep(path, e) {
			kept[path] = e
		}
	}
	return kept
}

// IndexInfo returns the entries as records for git update-index --index-info, which removes
// the paths whose mode is [Absent]. The removals come first, so that a file can replace a folder.
func (entries Entries) IndexInfo() []string {
	var records []string
	for name, e := range entries {
		records = append(records, string(e.Mode)+" "+e.ID+"\t"+name)
	}
	slices.Sort(records)
	return records
}

// ListTree returns all entries of a tree or a commit, recursively. The ID "" stands for the empty tree.
func (g Git) ListTree(ctx context.Context, id string) (Entries, error) {
	if id == "" {
		return Entries{}, nil
	}
	records, err := g.OutputRecords(ctx, "ls-tree", "-z", "-r", id)
	if err != nil {
		return nil, err
	}
	entries := make(Entries, len(records))
	for _, record := range records {
		info, name, _ := strings.Cut(record, "\t")
		fields := strings.Fields(info) // mode, type and ID
		entries[name] = Entry{Mode(fields[0]), fields[2]}
	}
	return entries, nil
}

// A Change is the difference between two trees at one path. On a side that lacks the path, the mode is [Absent].
type Change struct {
	Path     string
	Old, New Entry
}

// ChangedPaths returns the path of each change.
func ChangedPaths(changes []Change) []string {
	paths := make([]string, len(changes))
	for i, c := range changes {
		paths[i] = c.Path
	}
	return paths
}

// DiffTrees returns the changes between two trees or commits, optionally only at some paths.
// A rename appears as a deletion and an addition. If from is "", it stands for the empty tree.
func (g Git) DiffTrees(ctx context.Context, from, to string, paths ...string) ([]Change, error) {
	from, err := g.OrEmptyTree(ctx, from)
	if err != nil || from == to {
		return nil, err
	}
	return g.RawDiff(ctx, append([]string{"diff-tree", "-z", "-r", "--no-renames", "--ignore-submodules=none", from, to, "--"}, paths...)...)
}

// RawDiff runs a command that prints git's raw diff format, and parses its output. The command must
// have the options -z and --no-renames.
func (g Git) RawDiff(ctx context.Context, args ...string) ([]Change, error) {
	records, err := g.OutputRecords(ctx, args...)
	if err != nil {
		return nil, err
	}
	var changes []Change
	for pair := range slices.Chunk(records, 2) {
		fields := strings.Fields(strings.TrimPrefix(pair[0], ":"))
		changes = append(changes, Change{Path: pair[1], Old: Entry{Mode(fields[0]), fields[2]}, New: Entry{Mode(fields[1]), fields[3]}})
	}
	return changes, nil
}
