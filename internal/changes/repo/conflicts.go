package repo

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/git"
)

// A file may have the marks of a conflict on purpose, as a test's or a manual's does. So marks
// count only if git's index or its history shows that a conflict has made them.

const (
	// markPattern leaves out the row of equals signs, which also underlines a heading.
	markPattern = `^(<{7,}|>{7,}|\|{7,})([[:space:]]|$)`
	// maxConflictBytes is the room for the names of one repository's files in conflict.
	maxConflictBytes = 512 << 10
	// These bound the search of the history: the files of one repository, and the versions of one file.
	maxTraced, maxTracedVersions = 200, 100
)

var conflictMark = regexp.MustCompile(markPattern)

// progress says how far a work tree or a branch is from being finished.
type progress struct {
	Operation Operation `json:"operation,omitempty"`
	// Conflicts are the files that still have the marks of one. A name need not be UTF-8. An
	// empty one stands for those that there was no room for.
	Conflicts [][]byte `json:"conflicts,omitempty"`
}

// A conflictSearch is what the search in one repository has found, and has used up.
type conflictSearch struct {
	traced map[change]bool
	named  int // bytes
}

// stages are a file in conflict as the ancestor and the two sides have it.
type stages [3]blob

// progressOf is for the changes between two trees. The second is w's, unless w is nil.
func (h *history) progressOf(ctx context.Context, from, to string, w *worktree) (p progress, err error) {
	var unmerged map[string]stages
	if w != nil {
		p.Operation = h.snapshot.operation(w.dir)
		if unmerged, err = stagesOf(w.git.List(ctx, "ls-files", "-z", "--unmerged")); err != nil {
			return p, err
		}
		if p.Operation != "" { // git add has not looked for marks
			added, err := stagesOf(w.git.List(ctx, "ls-files", "-z", "--resolve-undo"))
			if err != nil {
				return p, err
			}
			maps.Copy(added, unmerged)
			unmerged = added
		} else if len(unmerged) > 0 {
			p.Operation = resolving
		}
	}
	// A lock file often has the attribute -diff, with which git would not search it.
	if err := writeLines(h.gitDir, "info/attributes", "* !diff"); err != nil {
		return p, err
	}
	marked, err := changesOf(h.git.List(ctx, "diff-tree", "-z", "-r", "--no-renames", "--no-textconv", "--diff-filter=AM", "-G"+markPattern, from, to, "--"))
	if err != nil {
		return p, err
	}
	for _, c := range marked {
		var inConflict bool
		if sides, known := unmerged[c.path]; known {
			inConflict, err = h.hasMoreMarks(ctx, c.now, sides)
		} else {
			inConflict, err = h.trace(ctx, c)
		}
		if err != nil {
			return p, err
		}
		if !inConflict {
			continue
		}
		if h.search.named += len(c.path) + len(`"",`); h.search.named > maxConflictBytes {
			p.Conflicts = append(p.Conflicts, []byte{})
			break
		}
		p.Conflicts = append(p.Conflicts, []byte(c.path))
	}
	return p, nil
}

// stagesOf reads what git ls-files prints of conflicts.
func stagesOf(records []string, err error) (map[string]stages, error) {
	all := map[string]stages{}
	for _, record := range records {
		head, name, _ := strings.Cut(record, "\t")
		if f := strings.Fields(head); len(f) == 3 && slices.Contains([]string{"1", "2", "3"}, f[2]) {
			sides := all[name]
			sides[f[2][0]-'1'] = blob{git.Mode(f[0]), f[1]}
			all[name] = sides
		}
	}
	return all, err
}

// hasMoreMarks reports whether a file has a mark more often than the sides of its conflict account for.
func (h *history) hasMoreMarks(ctx context.Context, file blob, sides stages) (bool, error) {
	var counts []map[string]int
	for _, b := range append(sides[:], file) {
		text, _, err := h.textOf(ctx, b)
		if err != nil {
			return false, err
		}
		if b == file && text == "" { // it is too large to count in, and its marks have changed
			return true, nil
		}
		marks := map[string]int{}
		for line := range strings.Lines(text) {
			if conflictMark.MatchString(line) {
				marks[strings.TrimSpace(line)]++
			}
		}
		counts = append(counts, marks)
	}
	for mark, n := range counts[3] {
		if ancestor, ours, theirs := counts[0][mark], counts[1][mark], counts[2][mark]; n > max(ours, theirs, ours+theirs-ancestor) {
			return true, nil
		}
	}
	return false, nil
}

// trace finds the conflicts that the index has forgotten, as after a commit. Such a one is new, and
// its two sides come from two versions of the file.
func (h *history) trace(ctx context.Context, c change) (found bool, _ error) {
	if found, known := h.search.traced[c]; known || len(h.search.traced) == maxTraced {
		return found, nil
	}
	now, _, err := h.textOf(ctx, c.now)
	if err != nil {
		return false, err
	}
	was, _, err := h.textOf(ctx, c.was)
	if err != nil {
		return false, err
	}
	hunks, _ := splitConflicts(now)
	old, _ := splitConflicts(was)
	if hunks = slices.DeleteFunc(hunks, func(k hunk) bool { return slices.Contains(old, k) }); len(hunks) == 0 {
		return false, nil
	}
	versions, err := h.versionsOf(ctx, c.path)
	if err != nil {
		return false, err
	}
	hasOurs, hasTheirs := make([]bool, len(hunks)), make([]bool, len(hunks))
	for _, id := range versions {
		text, isText, err := h.textOf(ctx, blob{git.Regular, id})
		if err != nil {
			return false, err
		}
		if !isText || id == c.now.id {
			continue
		}
		_, plain := splitConflicts(text)
		for i, k := range hunks {
			hasOurs[i], hasTheirs[i] = hasOurs[i] || hasOnly(plain, k.ours, k.theirs), hasTheirs[i] || hasOnly(plain, k.theirs, k.ours)
			found = found || hasOurs[i] && hasTheirs[i]
		}
		if found {
			break
		}
	}
	h.search.traced[c] = found
	return found, nil
}

// hasOnly reports whether text has the lines of one side, and not those of the other. A side may have none.
func hasOnly(text, side, other string) bool {
	text = "\n" + text + "\n"
	return strings.Contains(text, "\n"+side) && (other == "" || !strings.Contains(text, "\n"+other))
}

// versionsOf returns the blobs at a path: at the start, in the commits that the agent's refs and
// reflogs name, and in the user's branches.
func (h *history) versionsOf(ctx context.Context, name string) (ids []string, _ error) {
	if strings.ContainsAny(name, "\r\n") { // which would end the question to git
		return nil, nil
	}
	trees := append([]string{h.Tree}, slices.Sorted(maps.Values(h.commits))...)
	for _, ref := range slices.Sorted(maps.Keys(h.Given)) {
		if git.IsID(h.Given[ref]) && !strings.HasPrefix(ref, tagPrefix) {
			trees = append(trees, h.Given[ref])
		}
	}
	var questions []string
	for _, tree := range trees {
		questions = append(questions, tree+":"+name)
	}
	objects, err := describeObjects(ctx, h.git, questions)
	for _, object := range objects {
		if object.kind == "blob" && len(ids) < maxTracedVersions && !slices.Contains(ids, object.id) {
			ids = append(ids, object.id)
		}
	}
	return ids, err
}

// A hunk has the lines that the two sides of a conflict have.
type hunk struct{ ours, theirs string }

// splitConflicts returns what stands between marks, and the text without that.
func splitConflicts(text string) (hunks []hunk, plain string) {
	var outside, ours, ancestor, theirs strings.Builder
	into, divider := &outside, ""
	for line := range strings.Lines(text) {
		var mark byte
		if conflictMark.MatchString(line) {
			mark = line[0]
		}
		switch {
		case mark == '<':
			ours.Reset()
			theirs.Reset()
			into, divider = &ours, strings.Repeat("=", len(line)-len(strings.TrimLeft(line, "<")))
		case mark == '|' && into == &ours:
			into = &ancestor
		case (into == &ours || into == &ancestor) && strings.TrimSpace(line) == divider:
			into = &theirs
		case mark == '>' && into == &theirs:
			if into = &outside; ours.String() != theirs.String() {
				hunks = append(hunks, hunk{ours.String(), theirs.String()})
			}
		default:
			into.WriteString(line)
		}
	}
	return hunks, outside.String()
}
