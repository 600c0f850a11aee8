package archive

import (
	"fmt"
	"io"
	"iter"
	"path"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/internal/changes/git"
)

// Changes are the work that was done in one repository.
type Changes struct {
	Name      string
	From      string    // canonical name of the branch, stash entry or worktree; "" for the main work tree
	Branch    string    // full name of the user's branch that the work started on; "" if HEAD was detached
	Base      string    // commit that the work started from; "" if there was no commit yet
	Parents   []string  // the user's commits that the agent has merged
	Size      int64     // size of Patch; 0 if nothing changed
	Remainder Remainder // work that the main work tree's changes lack, regardless of From

	Operation Operation // unfinished git command; "" if there is none
	Conflicts []string  // files that still have conflict markers; "" stands for more files than are listed

	// Start is the patch from the base to the start tree, and Patch is the one from there to the agent's
	// files. Both are untrusted, and are valid only until the iteration moves on. Reading Patch skips
	// whatever is left of Start.
	Start, Patch io.Reader
}

// Warning returns a sentence for the user if a merge or a similar command is unfinished, or else "".
func (c Changes) Warning() string {
	if c.Operation == "" {
		return ""
	}
	return "The sandbox's work tree is " + c.Operation.describe() + ", so these changes may be incomplete. A resume can finish it."
}

// Read yields the changes of each repository's main work tree. It trusts nothing in r. The last value
// is an error if r is malformed or incomplete, so do not act on any changes before the loop has ended.
func Read(r io.Reader) iter.Seq2[Changes, error] { return ReadFrom(r, "") }

// maxSuggestions is how many valid names the error for an unknown name lists.
const maxSuggestions = 20

// ReadFrom is like [Read], but yields the work on a branch, in a stash entry or in a linked worktree.
// From is the From field of an [OtherWork], or a worktree's path, or "" for the main work tree. A repository that
// does not know the name yields empty changes. It is an error if no repository knows it.
func ReadFrom(r io.Reader, from string) iter.Seq2[Changes, error] {
	return func(yield func(Changes, error) bool) {
		found := from == ""
		var suggestions []string
		for record, err := range Records(r) {
			if err != nil {
				yield(Changes{}, err)
				return
			}
			if record.State != nil {
				continue
			}
			changes, known := record.changesFrom(from)
			found = found || known
			if !yield(changes, nil) {
				return
			}
			for _, v := range record.Versions {
				if v.HasPatch && len(suggestions) < maxSuggestions && !slices.Contains(suggestions, v.Name) {
					suggestions = append(suggestions, v.Name)
				}
			}
		}
		if !found {
			yield(Changes{}, unknownNameError(from, suggestions))
		}
	}
}

// unknownNameError does not claim that there is no work at from, which may be an alias of a listed name.
func unknownNameError(from string, suggestions []string) error {
	if len(suggestions) == 0 {
		return fmt.Errorf("%q is not a name that the sandbox's work can be taken by; only the work tree can be taken, which needs no name", from)
	}
	return fmt.Errorf("%q is not a name that the sandbox's work can be taken by; the names are %.200q", from, suggestions)
}

// changesFrom returns the changes that from names. If the repository does not know the name, they are empty.
func (r Record) changesFrom(from string) (_ Changes, known bool) {
	dir := path.Clean(from)
	if !path.IsAbs(dir) {
		dir = path.Join(r.Path, dir)
	}
	if i := r.findVersion(from, dir); i >= 0 {
		v := r.Versions[i]
		if v.Same {
			return r.newChanges(v.Name, r.Origin, v.Progress, r.Patches[0], r.Patches[1]), true
		}
		return r.newChanges(v.Name, v.Origin, v.Progress, r.Patches[2+2*i], r.Patches[3+2*i]), true
	}
	if from == "" || dir == r.Path {
		return r.newChanges("", r.Origin, r.Progress, r.Patches[0], r.Patches[1]), true
	}
	empty := strings.NewReader("")
	return r.newChanges("", Origin{Branch: r.Branch, Base: r.Base}, Progress{}, empty, empty), slices.Contains(r.Unchanged, dir)
}

// findVersion returns the index of the version that has the name from or is checked out in dir, or -1.
func (r Record) findVersion(from, dir string) int {
	if from == "" {
		return -1
	}
	// As in git, a branch may be given by its full name, and the latest stash entry needs no number.
	for _, name := range []string{from, strings.TrimPrefix(from, git.BranchPrefix), from + "@{0}"} {
		if i := slices.IndexFunc(r.Versions, func(v Version) bool { return v.HasPatch && v.Name == name }); i >= 0 {
			return i
		}
	}
	return slices.IndexFunc(r.Versions, func(v Version) bool { return v.HasPatch && v.Path == dir })
}

func (h Header) newChanges(from string, origin Origin, progress Progress, start, patch io.Reader) Changes {
	c := Changes{
		Name: h.Name, From: from, Branch: origin.Branch, Base: origin.Base, Parents: origin.Parents, Size: origin.Size,
		Remainder: h.remainder(), Operation: progress.Operation, Start: start, Patch: patch,
	}
	for _, name := range progress.Conflicts {
		c.Conflicts = append(c.Conflicts, string(name))
	}
	return c
}
