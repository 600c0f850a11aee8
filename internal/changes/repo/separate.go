package repo

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/sandstile/sandstile/internal/changes/git"
)

// The user's uncommitted work is in the start tree. A branch has it if the agent ran git commit -a,
// lacks it if the agent stashed it or made a worktree, and may have just a part. A branch's
// changes must neither bring that work along nor take it back.

const (
	// maxMerged is the size of the largest file whose lines are told apart.
	maxMerged = 16 << 20
	// maxHolders is how many other trees are searched for the user's work.
	maxHolders = 20
)

// A blob is a file in a tree. Where there is none, its mode is git.Absent.
type blob struct {
	mode git.Mode
	id   string
}

func (b blob) isText() bool { return b.mode == git.Regular || b.mode == git.Executable }

// A change is to one path.
type change struct {
	path     string
	was, now blob
}

// separate returns the two trees between which only the agent's work on a candidate lies. The
// first is base with the user's uncommitted work, as far as that is in the files that change.
func (h *history) separate(ctx context.Context, base string, c candidate, holders []string) (from, to string, err error) {
	if h.uncommitted == nil {
		changes, err := h.diff(ctx, h.Base, h.Tree)
		if err != nil {
			return "", "", err
		}
		h.uncommitted = map[string]change{}
		for _, c := range changes {
			h.uncommitted[c.path] = c
		}
	}
	changes, err := h.diff(ctx, base, c.tree)
	if err != nil {
		return "", "", err
	}
	extra, before, after := setOf(h.Extra), map[string]blob{}, map[string]blob{}
	for _, theirs := range changes {
		name := theirs.path
		users, isUncommitted := h.uncommitted[name]
		switch {
		case isUncommitted && theirs.now == users.now:
			before[name] = users.now
		case extra[name], h.lacking[theirs.now.id], theirs.now.mode == git.Submodule && h.linked[h.top.join(name)]: // as git add -A takes a worktree
			after[name] = theirs.was
		case isUncommitted && users.now.mode != git.Absent && theirs.now.mode != git.Absent:
			if before[name], after[name], err = h.separateFile(ctx, users, theirs, c, holders); err != nil {
				return "", "", err
			}
		}
	}
	from, errFrom := h.edit(ctx, base, before)
	to, errTo := h.edit(ctx, c.tree, after)
	return from, to, errors.Join(errFrom, errTo)
}

// separateFile is separate for a file that both the user and the agent have changed.
func (h *history) separateFile(ctx context.Context, users, theirs change, c candidate, holders []string) (from, to blob, err error) {
	edit, errEdit := h.editOf(ctx, users)
	lines, errLines := h.linesOf(ctx, theirs.now)
	if err := errors.Join(errEdit, errLines); err != nil {
		return from, to, err
	}
	// If the agent has rewritten the user's lines, the only sign is that nothing else has them
	// any more. A linked worktree never had them to begin with.
	buildsOnIt := edit.isPartlyIn(lines)
	if !buildsOnIt && (c.in == nil || c.in.isMain()) {
		held, err := h.isHeld(ctx, users, edit, holders)
		if err != nil {
			return from, to, err
		}
		buildsOnIt = !held
	}

	from, to = users.now, theirs.now
	if theirs.was != users.was { // it starts from another commit than the user's work does
		moved, err := h.mergeFile(ctx, users.was, theirs.was, users.now, "--theirs")
		if err != nil {
			return from, to, err
		}
		if moved.id != "" {
			from = moved
		}
	}
	if edit.isWhollyIn(lines) {
		return from, to, nil
	}
	var options []string
	if buildsOnIt {
		options = []string{"--theirs"}
	}
	switch merged, err := h.mergeFile(ctx, theirs.was, from, to, options...); {
	case merged.id != "" || err != nil:
		return from, merged, err
	case buildsOnIt:
		return from, to, nil
	}
	// The two changes are apart, and conflict. So a push takes the agent's, and an apply says so.
	return theirs.was, to, nil
}

// An edit has the lines of a file that only one side of a change has, if they say anything.
type edit struct{ added, removed []string }

func (h *history) editOf(ctx context.Context, c change) (edit, error) {
	was, errWas := h.linesOf(ctx, c.was)
	now, errNow := h.linesOf(ctx, c.now)
	only := func(in, notIn map[string]bool) []string {
		return slices.DeleteFunc(slices.Collect(maps.Keys(in)), func(line string) bool { return notIn[line] })
	}
	return edit{only(now, was), only(was, now)}, errors.Join(errWas, errNow)
}

func (e edit) isPartlyIn(lines map[string]bool) bool {
	return slices.ContainsFunc(e.added, func(line string) bool { return lines[line] })
}

func (e edit) isWhollyIn(lines map[string]bool) bool {
	return len(e.added) > 0 && !slices.ContainsFunc(e.added, func(line string) bool { return !lines[line] }) &&
		!slices.ContainsFunc(e.removed, func(line string) bool { return lines[line] })
}

// isHeld reports whether one of trees has the user's change.
func (h *history) isHeld(ctx context.Context, users change, e edit, trees []string) (bool, error) {
	for _, tree := range trees[:min(len(trees), maxHolders)] {
		unlike, err := h.diff(ctx, h.Tree, tree, users.path)
		if err != nil || len(unlike) == 0 {
			return err == nil, err
		}
		if lines, err := h.linesOf(ctx, unlike[0].now); err != nil || e.isPartlyIn(lines) {
			return err == nil, err
		}
	}
	return false, nil
}

// textOf returns false for what has no lines to tell apart.
func (h *history) textOf(ctx context.Context, b blob) (text string, isText bool, _ error) {
	if !b.isText() {
		return "", false, nil
	}
	described, err := describeObjects(ctx, h.git, []string{b.id})
	if err != nil || described[0].id == "" || described[0].size > maxMerged {
		return "", false, err
	}
	var content strings.Builder
	err = h.git.Run(ctx, nil, &content, "cat-file", "blob", b.id)
	return content.String(), err == nil && !strings.Contains(content.String(), "\x00"), err
}

func (h *history) linesOf(ctx context.Context, b blob) (map[string]bool, error) {
	text, isText, err := h.textOf(ctx, b)
	if !isText {
		return nil, err
	}
	lines := map[string]bool{}
	for line := range strings.Lines(text) {
		if strings.ContainsFunc(line, func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }) {
			lines[strings.TrimSpace(line)] = true
		}
	}
	return lines, nil
}

// mergeFile returns the zero value if the files are not all text, or conflict.
func (h *history) mergeFile(ctx context.Context, ancestor, ours, theirs blob, options ...string) (merged blob, _ error) {
	var files []string
	for i, b := range []blob{ours, ancestor, theirs} {
		text, isText, err := h.textOf(ctx, b)
		if !isText {
			return blob{}, err
		}
		files = append(files, filepath.Join(h.gitDir, fmt.Sprint("merged-", i)))
		if err := os.WriteFile(files[i], []byte(text), 0o644); err != nil {
			return blob{}, err
		}
	}
	err := h.git.Do(ctx, nil, slices.Concat([]string{"merge-file"}, options, files)...)
	if failure, ok := errors.AsType[*git.Error](err); ok && failure.Stderr == "" { // it exits with the number of conflicts
		return blob{}, nil
	} else if err != nil {
		return blob{}, err
	}
	if merged.mode = theirs.mode; theirs.mode == ancestor.mode {
		merged.mode = ours.mode
	}
	merged.id, err = h.git.Text(ctx, nil, "hash-object", "-w", "--no-filters", "--", files[0])
	return merged, err
}

// orEmpty takes a tree, a commit, or "" for the time before the first.
func (h *history) orEmpty(ctx context.Context, tree string) (string, error) {
	if tree != "" {
		return tree, nil
	}
	return h.git.EmptyID(ctx, "tree")
}

func (h *history) diff(ctx context.Context, from, to string, paths ...string) ([]change, error) {
	from, err := h.orEmpty(ctx, from)
	if err != nil || from == to {
		return nil, err
	}
	return changesOf(h.git.List(ctx, append([]string{"diff-tree", "-z", "-r", "--no-renames", "--ignore-submodules=none", from, to, "--"}, paths...)...))
}

// changesOf reads a raw diff.
func changesOf(records []string, err error) (changes []change, _ error) {
	if err != nil {
		return nil, err
	}
	for pair := range slices.Chunk(records, 2) {
		f := strings.Fields(strings.TrimPrefix(pair[0], ":"))
		changes = append(changes, change{pair[1], blob{git.Mode(f[0]), f[2]}, blob{git.Mode(f[1]), f[3]}})
	}
	return changes, nil
}

// edit returns a tree with these files put in or taken out.
func (h *history) edit(ctx context.Context, tree string, files map[string]blob) (string, error) {
	tree, err := h.orEmpty(ctx, tree)
	if err != nil || len(files) == 0 {
		return tree, err
	}
	var records []string
	for name, b := range files {
		records = append(records, string(b.mode)+" "+b.id+"\t"+name)
	}
	slices.Sort(records) // which has the absent ones first
	if err := h.git.Do(ctx, nil, "read-tree", tree); err != nil {
		return "", err
	}
	if err := h.git.Feed(ctx, records, "update-index", "-z", "--index-info"); err != nil {
		return "", err
	}
	return h.git.Text(ctx, nil, "write-tree", "--missing-ok")
}
