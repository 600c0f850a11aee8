package repo

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/git"
)

// An entry is one line of an index.
type entry struct {
	Mode            git.Mode
	ID, Stage, Path string

	Skipped  bool // --skip-worktree, which a sparse checkout sets too
	Assumed  bool // --assume-unchanged
	Intended bool // git add --intent-to-add
	Absent   bool // the host's work tree has nothing there
}

func entriesOf(ctx context.Context, g git.Git) ([]entry, error) {
	records, err := g.List(ctx, "ls-files", "-z", "--stage", "-v")
	if err != nil {
		return nil, err
	}
	entries := make([]entry, len(records))
	for i, record := range records {
		head, name, _ := strings.Cut(record, "\t")
		fields := strings.Fields(head)
		if len(fields) != 4 {
			return nil, fmt.Errorf("git ls-files printed %q, which is no entry of an index", record)
		}
		tag := fields[0]
		entries[i] = entry{
			Mode: git.Mode(fields[1]), ID: fields[2], Stage: fields[3], Path: name,
			Skipped: strings.EqualFold(tag, "S"), Assumed: tag == strings.ToLower(tag),
		}
	}
	return entries, nil
}

// markIntended is needed because ls-files shows an intent to add as an empty file.
func markIntended(ctx context.Context, g git.Git, entries []entry) error {
	blob, err := g.EmptyID(ctx, "blob")
	if err != nil || !slices.ContainsFunc(entries, func(e entry) bool { return e.ID == blob }) {
		return err
	}
	tree, err := g.EmptyID(ctx, "tree")
	if err != nil {
		return err
	}
	names, err := g.List(ctx, "diff-index", "-z", "--cached", "--name-only", "--ita-invisible-in-index", tree)
	staged := setOf(names)
	for i, e := range entries {
		entries[i].Intended = e.ID == blob && !staged[e.Path]
	}
	return err
}

func pathsOf(entries []entry, wanted func(entry) bool) []string {
	var names []string
	for _, e := range entries {
		if wanted(e) {
			names = append(names, e.Path)
		}
	}
	return names
}

// addEntries looks at no file.
func addEntries(ctx context.Context, g git.Git, entries []entry, wanted func(entry) bool) error {
	var records []string
	for _, e := range entries {
		if wanted(e) {
			records = append(records, string(e.Mode)+" "+e.ID+" "+e.Stage+"\t"+e.Path)
		}
	}
	return g.Feed(ctx, records, "update-index", "-z", "--index-info")
}

func removeEntries(ctx context.Context, g git.Git, names []string) error {
	return g.Feed(ctx, names, "update-index", "-z", "--force-remove", "--stdin")
}

// removeAbsent takes out of the index what is no longer a file, and returns the rest.
func removeAbsent(ctx context.Context, g git.Git, work folder) ([]string, error) {
	names, err := g.List(ctx, "ls-files", "-z")
	if err != nil {
		return nil, err
	}
	present, absent, err := work.files(names)
	if err != nil {
		return nil, err
	}
	return present, removeEntries(ctx, g, absent)
}

// writeTree brings these files into the index, ignored or not, and returns its tree.
func writeTree(ctx context.Context, g git.Git, files []string) (string, error) {
	files = slices.Compact(slices.Sorted(slices.Values(files)))
	// With --remove, a file may vanish meanwhile.
	if err := g.Feed(ctx, files, "update-index", "-z", "--add", "--remove", "--replace", "--stdin"); err != nil {
		return "", err
	}
	return g.Text(ctx, nil, "write-tree")
}

// untrackedOf gives a repository in a subfolder as one name, with a slash at its end.
func untrackedOf(ctx context.Context, g git.Git, options ...string) ([]string, error) {
	return g.List(ctx, append([]string{"ls-files", "-z", "--others", "--exclude-standard"}, options...)...)
}
