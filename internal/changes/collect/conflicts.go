package collect

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/archive"
	"github.com/sandstile/sandstile/internal/changes/git"
)

// A file may contain conflict markers on purpose, as a test or a manual does. So markers count
// as a conflict only if git's index or its history shows that a conflict has produced them.

const (
	// markerPattern does not match the row of equals signs, because that also underlines headings.
	markerPattern = `^(<{7,}|>{7,}|\|{7,})([[:space:]]|$)`
	// maxConflictNameBytes limits the space that the names of conflicted files take in one header.
	maxConflictNameBytes = 512 << 10
	// maxTracedFiles is how many files of one repository are looked up in the history.
	maxTracedFiles = 200
	// maxTracedBlobs is how many earlier contents of one file are compared.
	maxTracedBlobs = 100
)

var conflictMarker = regexp.MustCompile(markerPattern)

// conflictStages are the index entries of an unmerged file: the common ancestor, ours and theirs.
type conflictStages [3]git.Entry

// findProgress returns what is unfinished in the changes between two trees. If the second tree is
// checked out, w is its worktree, and otherwise w is nil. After an error, the result is what was found so far.
func (h *history) findProgress(ctx context.Context, from, to string, w *worktree) (archive.Progress, error) {
	var progress archive.Progress
	var unmerged map[string]conflictStages
	var err error
	if w != nil {
		progress.Operation = h.operationIn(w)
		unmerged, err = listUnmerged(ctx, w, progress.Operation != "")
		if err != nil {
			return progress, err
		}
		if progress.Operation == "" && len(unmerged) > 0 {
			progress.Operation = archive.Conflict
		}
	}
	if from == to {
		return progress, nil
	}

	// Lock files often have the attribute -diff, which would keep git from searching them.
	if err := git.WriteLines(h.gitDir, git.AttributesFile, "* !diff"); err != nil {
		return progress, err
	}
	withMarkers, err := h.git.RawDiff(ctx, "diff-tree", "-z", "-r", "--no-renames", "--no-textconv", "--diff-filter=AM", "-G"+markerPattern, from, to, "--")
	if err != nil {
		return progress, err
	}
	for _, c := range withMarkers {
		var inConflict bool
		if stages, ok := unmerged[c.Path]; ok {
			inConflict, err = h.hasExtraMarkers(ctx, c.New, stages)
		} else {
			inConflict, err = h.traceConflict(ctx, c)
		}
		if err != nil {
			return progress, err
		}
		if !inConflict {
			continue
		}
		h.conflictNameBytes += len(c.Path) + len(`"",`)
		if h.conflictNameBytes > maxConflictNameBytes {
			progress.Conflicts = append(progress.Conflicts, []byte{})
			break
		}
		progress.Conflicts = append(progress.Conflicts, []byte(c.Path))
	}
	return progress, nil
}

// listUnmerged returns the unmerged files in a worktree's index. With includeResolved, it also returns those
// that git add has marked as resolved, because that command does not check for markers.
func listUnmerged(ctx context.Context, w *worktree, includeResolved bool) (map[string]conflictStages, error) {
	options := []string{"--unmerged"}
	if includeResolved {
		options = []string{"--resolve-undo", "--unmerged"} // The later option's entries take precedence.
	}
	all := map[string]conflictStages{}
	for _, option := range options {
		records, err := w.git.OutputRecords(ctx, "ls-files", "-z", option)
		if err != nil {
			return nil, err
		}
		maps.Copy(all, parseStages(records))
	}
	return all, nil
}

func parseStages(records []string) map[string]conflictStages {
	byPath := map[string]conflictStages{}
	for _, record := range records {
		info, name, _ := strings.Cut(record, "\t")
		fields := strings.Fields(info) // mode, ID and stage
		if len(fields) != 3 {
			continue
		}
		if i := slices.Index([]string{"1", "2", "3"}, fields[2]); i >= 0 {
			stages := byPath[name]
			stages[i] = git.Entry{Mode: git.Mode(fields[0]), ID: fields[1]}
			byPath[name] = stages
		}
	}
	return byPath
}

// hasExtraMarkers reports whether a file has some marker more often than a clean merge of its stages would.
func (h *history) hasExtraMarkers(ctx context.Context, file git.Entry, stages conflictStages) (bool, error) {
	var counts []map[string]int
	for _, entry := range append(stages[:], file) {
		text, _, err := h.readText(ctx, entry)
		if err != nil {
			return false, err
		}
		if entry == file && text == "" {
			// The file is too large to count in, but git has found that its markers have changed.
			return true, nil
		}
		counts = append(counts, countMarkers(text))
	}
	ancestor, ours, theirs, merged := counts[0], counts[1], counts[2], counts[3]
	for marker, n := range merged {
		if n > max(ours[marker], theirs[marker], ours[marker]+theirs[marker]-ancestor[marker]) {
			return true, nil
		}
	}
	return false, nil
}

func countMarkers(text string) map[string]int {
	counts := map[string]int{}
	for line := range strings.Lines(text) {
		if conflictMarker.MatchString(line) {
			counts[strings.TrimSpace(line)]++
		}
	}
	return counts
}

// traceConflict recognises a conflict that the index no longer knows of, as after a commit. Such a
// conflict is new in the file, and each of its two sides comes from some earlier content of the file.
func (h *history) traceConflict(ctx context.Context, c git.Change) (bool, error) {
	if found, ok := h.tracedChanges[c]; ok || len(h.tracedChanges) == maxTracedFiles {
		return found, nil
	}
	newText, _, errNew := h.readText(ctx, c.New)
	oldText, _, errOld := h.readText(ctx, c.Old)
	if err := cmp.Or(errNew, errOld); err != nil {
		return false, err
	}
	hunks, _ := splitConflicts(newText)
	oldHunks, _ := splitConflicts(oldText)
	hunks = slices.DeleteFunc(hunks, func(hunk conflictHunk) bool { return slices.Contains(oldHunks, hunk) })
	if len(hunks) == 0 {
		return false, nil
	}
	found, err := h.hasBothSides(ctx, c, hunks)
	if err != nil {
		return false, err
	}
	h.tracedChanges[c] = found
	return found, nil
}

// hasBothSides reports whether the history of a changed file has both sides of one of the hunks.
func (h *history) hasBothSides(ctx context.Context, c git.Change, hunks []conflictHunk) (bool, error) {
	blobs, err := h.blobsAt(ctx, c.Path)
	if err != nil {
		return false, err
	}
	hasOurs, hasTheirs := make([]bool, len(hunks)), make([]bool, len(hunks))
	for _, id := range blobs {
		text, isText, err := h.readText(ctx, git.Entry{Mode: git.Regular, ID: id})
		if err != nil {
			return false, err
		}
		if !isText || id == c.New.ID {
			continue
		}
		_, text = splitConflicts(text)
		for i, hunk := range hunks {
			hasOurs[i] = hasOurs[i] || hasOnlySide(text, hunk.ours, hunk.theirs)
			hasTheirs[i] = hasTheirs[i] || hasOnlySide(text, hunk.theirs, hunk.ours)
			if hasOurs[i] && hasTheirs[i] {
				return true, nil
			}
		}
	}
	return false, nil
}

// hasOnlySide reports whether text has the lines of side, but not those of otherSide. Either side may be empty.
func hasOnlySide(text, side, otherSide string) bool {
	text = "\n" + text + "\n"
	return strings.Contains(text, "\n"+side) && (otherSide == "" || !strings.Contains(text, "\n"+otherSide))
}

// blobsAt returns the blobs at a path in the start tree, in the commits that the agent's refs and
// reflogs name, and in the user's branches.
func (h *history) blobsAt(ctx context.Context, name string) ([]string, error) {
	if strings.ContainsAny(name, "\r\n") { // A line break would end the query to git.
		return nil, nil
	}
	trees := append([]string{h.start.Tree}, slices.Sorted(maps.Values(h.commitByID))...)
	for _, ref := range slices.Sorted(maps.Keys(h.start.Given)) {
		if id := h.start.Given[ref]; git.IsID(id) && !strings.HasPrefix(ref, git.TagPrefix) {
			trees = append(trees, id)
		}
	}
	var queries []string
	for _, tree := range trees {
		queries = append(queries, tree+":"+name)
	}
	objects, err := h.git.Objects(ctx, queries)
	var ids []string
	for _, object := range objects {
		if object.Type == "blob" && len(ids) < maxTracedBlobs && !slices.Contains(ids, object.ID) {
			ids = append(ids, object.ID)
		}
	}
	return ids, err
}

// A conflictHunk has the lines on the two sides of one conflict.
type conflictHunk struct{ ours, theirs string }

// splitConflicts returns the conflicts in text, and the text that is outside of them.
func splitConflicts(text string) (hunks []conflictHunk, remainder string) {
	var outside, ours, ancestor, theirs strings.Builder
	current, divider := &outside, ""
	for line := range strings.Lines(text) {
		var marker byte
		if conflictMarker.MatchString(line) {
			marker = line[0]
		}
		switch {
		case marker == '<':
			ours.Reset()
			theirs.Reset()
			current = &ours
			divider = strings.Repeat("=", len(line)-len(strings.TrimLeft(line, "<")))
		case marker == '|' && current == &ours:
			current = &ancestor
		case (current == &ours || current == &ancestor) && strings.TrimSpace(line) == divider:
			current = &theirs
		case marker == '>' && current == &theirs:
			current = &outside
			if ours.String() != theirs.String() {
				hunks = append(hunks, conflictHunk{ours.String(), theirs.String()})
			}
		default:
			current.WriteString(line)
		}
	}
	return hunks, outside.String()
}
