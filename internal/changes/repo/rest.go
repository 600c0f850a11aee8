package repo

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// Rest is the work that a work tree's changes do not have. Its names are the sandbox's text.
type Rest struct {
	Others  []Other   `json:"others,omitempty" doc:"Work that is stored, but is not in the work tree's changes"`
	LeftOut []LeftOut `json:"left_out,omitempty" doc:"Files that could not be stored"`
}

// IsEmpty reports whether the work tree's changes are all that there is.
func (r Rest) IsEmpty() bool { return len(r.Others) == 0 && len(r.LeftOut) == 0 }

// Add takes in the rest of another repository.
func (r *Rest) Add(more Rest) {
	r.Others, r.LeftOut = append(r.Others, more.Others...), append(r.LeftOut, more.LeftOut...)
}

// A Kind is the kind of place that holds work.
type Kind string

// The kinds.
const (
	Branch   Kind = "branch"   // with the uncommitted work of the worktree that has it checked out
	Worktree Kind = "worktree" // a linked one that is on no branch
	Stash    Kind = "stash"
	Tag      Kind = "tag"     // of commits that no branch has
	Commits  Kind = "commits" // that were left behind on a detached HEAD; with no name, any that hold no other work
	Folder   Kind = "folder"  // or a file, which belongs to none of the session's repositories
	Index    Kind = "index"   // with content that is neither committed nor in the work tree
)

var kinds = []Kind{Branch, Worktree, Stash, Tag, Commits, Folder, Index}

// An Other is a place, other than the work tree, that holds work.
type Other struct {
	Repository string `json:"repository"`
	Kind       Kind   `json:"kind" enum:"branch,worktree,stash,tag,commits,folder,index"`
	Name       string `json:"name,omitempty"`
	From       string `json:"from,omitempty" doc:"What a proposal takes as from. Without it, only a resume brings this work back"`
	ID         string `json:"id" doc:"The same whenever this work is"`
	Files      int    `json:"files" doc:"How many it changes"`
	Commits    int    `json:"commits" doc:"How many the agent has made there"`
	Text       string `json:"text" doc:"All of that, as a phrase"`
}

func (v version) describe() string {
	var facts []string
	if v.Files > 0 {
		facts = append(facts, english.Plural(v.Files, "file", ""))
	}
	if v.Commits > 0 {
		facts = append(facts, english.Plural(v.Commits, "commit", ""))
	}
	if v.Operation != "" {
		facts = append(facts, v.Operation.describe())
	} else if v.Rebased {
		facts = append(facts, "as it was before the unfinished rebase")
	}
	text := map[Kind]string{
		Branch: "the branch " + v.Name, Worktree: "the worktree " + v.Name, Stash: "the stash entry " + v.Name, Tag: "the tag " + v.Name,
		Commits: "the commit " + v.Name, Folder: v.Name, Index: "the index of " + v.Name,
	}[v.Kind]
	if v.Name == "" {
		text = "git's history"
	}
	if len(facts) > 0 {
		text += " (" + strings.Join(facts, ", ") + ")"
	}
	return text
}

// A Reason says why a file is not stored.
type Reason string

// The reasons.
const (
	TooLarge      Reason = "too_large"
	TooLargeInGit Reason = "too_large_in_git" // as it is committed, staged or stashed
	Unreadable    Reason = "unreadable"
	Unreachable   Reason = "unreachable" // a worktree that is in none of the sandbox's volumes
)

var reasons = []Reason{TooLarge, TooLargeInGit, Unreadable, Unreachable}

// A LeftOut is a file or a folder that could not be stored.
type LeftOut struct {
	Path   string `json:"path" doc:"In the sandbox"`
	Size   int64  `json:"size,omitempty" doc:"In bytes"`
	More   int    `json:"more,omitempty" doc:"How many further files are left out, and not named"`
	Why    Reason `json:"why" enum:"too_large,too_large_in_git,unreadable,unreachable"`
	Volume string `json:"volume,omitempty" doc:"The engine's volume that has it until the session is discarded, once the sandbox has ended"`
	Text   string `json:"text" doc:"Its path and the reason, as a sentence"`
}

func (l LeftOut) describe() string {
	text := l.Path + " is not stored, since it cannot be read."
	switch l.Why {
	case TooLarge:
		text = fmt.Sprintf("%s (%s) is not stored, since the changes are too large with it.", l.Path, humanize.IBytes(uint64(l.Size)))
	case TooLargeInGit:
		text = fmt.Sprintf("Git's copy of %s (%s) is not stored, since the commits are too large with it.", l.Path, humanize.IBytes(uint64(l.Size)))
	case Unreachable:
		text = fmt.Sprintf("Of the worktree %s only the commits and the index are stored, since the rest of it ends with the sandbox.", l.Path)
	case Unreadable:
	}
	if l.More > 0 {
		text += fmt.Sprintf(" That goes for %s too.", english.Plural(l.More, "more file", ""))
	}
	return text
}

func (l LeftOut) isValid() bool { return slices.Contains(reasons, l.Why) && l.Size >= 0 && l.More >= 0 }
