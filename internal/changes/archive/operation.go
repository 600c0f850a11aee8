package archive

import "slices"

// An Operation is a git command that has stopped halfway in a work tree.
type Operation string

// These are the operations that can be unfinished.
const (
	Merge      Operation = "merge"
	Rebase     Operation = "rebase"
	CherryPick Operation = "cherry-pick"
	Revert     Operation = "revert"
	ApplyMail  Operation = "git am"
	Conflict   Operation = "conflict" // unmerged files without any of the above, as after git stash pop
)

func (o Operation) isValid() bool {
	return slices.Contains([]Operation{"", Merge, Rebase, CherryPick, Revert, ApplyMail, Conflict}, o)
}

// MayHaveMoreCommits reports whether git may still have commits to apply, which the work tree lacks so far.
func (o Operation) MayHaveMoreCommits() bool { return o != "" && o != Merge && o != Conflict }

func (o Operation) describe() string { return "in the middle of a " + string(o) }
