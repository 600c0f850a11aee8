package gitdir

import (
	"path"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/git"
	"github.com/sandstile/sandstile/internal/changes/volume"
)

// SymbolicPrefix starts the value of a symbolic ref.
const SymbolicPrefix = "ref: "

// maxSymbolicDepth is how many symbolic refs git follows in a row.
const maxSymbolicDepth = 5

// IsRefName reports whether name is a full ref name that is also safe to use as a path in a git folder.
func IsRefName(name string) bool { return git.IsFullRefName(name) && path.Clean(name) == name }

func isRefValue(value string) bool {
	target, isSymbolic := strings.CutPrefix(value, SymbolicPrefix)
	return isSymbolic && IsRefName(target) || git.IsID(value)
}

// extractRefs moves the refs from s.Files to s.Refs. It drops those that git would not understand.
func (s *Snapshot) extractRefs() {
	for line := range strings.Lines(s.Files.Text("packed-refs")) {
		if id, name, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " "); git.IsID(id) && IsRefName(name) {
			s.Refs[name] = id
		}
	}
	delete(s.Files, "packed-refs")
	for name := range s.Files {
		if !volume.IsWithin(name, "refs") {
			continue
		}
		if value := s.Files.Text(name); IsRefName(name) && isRefValue(value) {
			s.Refs[name] = value
		}
		delete(s.Files, name)
	}
}

// Head returns the full branch name and the commit of the worktree whose files are in dir, which is "."
// for the main one. The branch is "" if HEAD is detached, and the commit is "" if there is none yet.
func (s *Snapshot) Head(dir string) (branch, commit string) {
	value := s.Files.Text(path.Join(dir, "HEAD"))
	for range maxSymbolicDepth {
		target, isSymbolic := strings.CutPrefix(value, SymbolicPrefix)
		if !isSymbolic {
			break
		}
		branch, value = target, s.Refs[target]
	}
	if !git.IsID(value) {
		return branch, ""
	}
	return branch, value
}

// Stash returns the commit of each stash entry, latest first.
func (s *Snapshot) Stash() []string {
	latest := s.Refs["refs/stash"]
	if !git.IsID(latest) {
		return nil
	}
	var ids []string
	for _, entry := range slices.Backward(s.Files.Reflog("logs/refs/stash")) {
		ids = append(ids, entry.New)
	}
	if len(ids) == 0 {
		return []string{latest}
	}
	return ids
}

// A ReflogEntry is one line of a reflog.
type ReflogEntry struct{ Old, New, Message string }

// IsReflog reports whether a path in a git folder belongs to the reflogs.
func IsReflog(name string) bool {
	parts := strings.Split(name, "/")
	return parts[0] == "logs" || len(parts) > 2 && parts[0] == "worktrees" && parts[2] == "logs"
}

// Reflog parses the reflog with the given path, oldest entry first. It skips malformed lines.
func (files Files) Reflog(name string) []ReflogEntry {
	var entries []ReflogEntry
	for line := range strings.Lines(files.Text(name)) {
		info, message, _ := strings.Cut(line, "\t")
		if fields := strings.Fields(info); len(fields) > 2 && git.IsID(fields[0]) && git.IsID(fields[1]) {
			entries = append(entries, ReflogEntry{fields[0], fields[1], message})
		}
	}
	return entries
}
