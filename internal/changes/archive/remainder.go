package archive

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// Remainder is the work that the changes of the main work tree do not include. The names in it come
// from the sandbox, so they are untrusted.
type Remainder struct {
	Others  []OtherWork `json:"others,omitempty" doc:"Work that is stored, but is not in the work tree's changes"`
	LeftOut []LeftOut   `json:"left_out,omitempty" doc:"Files that could not be stored"`
}

// IsEmpty reports whether the work tree's changes include all of the agent's work.
func (r Remainder) IsEmpty() bool { return len(r.Others) == 0 && len(r.LeftOut) == 0 }

// Add appends the remainder of another repository.
func (r *Remainder) Add(more Remainder) {
	r.Others = append(r.Others, more.Others...)
	r.LeftOut = append(r.LeftOut, more.LeftOut...)
}

func (h Header) remainder() Remainder {
	var remainder Remainder
	for _, v := range h.Versions {
		if v.Included {
			continue
		}
		other := OtherWork{Repository: h.Name, Kind: v.Kind, Name: v.Name, ID: v.ID, Files: v.Files, Commits: v.Commits, Text: v.describe()}
		if v.HasPatch {
			other.From = v.Name
		}
		remainder.Others = append(remainder.Others, other)
	}
	for _, l := range h.LeftOut {
		// Only the host may set these two fields, so whatever the sandbox has put there is replaced.
		l.Volume, l.Text = "", l.describe()
		remainder.LeftOut = append(remainder.LeftOut, l)
	}
	return remainder
}

// A Kind says where work is held, when that is not the main work tree.
type Kind string

// These are the kinds of place that can hold work.
const (
	Branch   Kind = "branch"   // a branch, including uncommitted work in the worktree that has it checked out
	Worktree Kind = "worktree" // a linked worktree that is on no branch
	Stash    Kind = "stash"    // a stash entry
	Tag      Kind = "tag"      // a tag of commits that are on no branch
	Commits  Kind = "commits"  // commits left behind on a detached HEAD, or, without a name, commits that hold no other work
	Folder   Kind = "folder"   // a folder or file that belongs to none of the session's repositories
	Index    Kind = "index"    // staged content that is neither committed nor in the work tree
)

var kinds = []Kind{Branch, Worktree, Stash, Tag, Commits, Folder, Index}

// An OtherWork describes work that is stored, but is held somewhere other than the main work tree.
type OtherWork struct {
	Repository string `json:"repository"`
	Kind       Kind   `json:"kind" enum:"branch,worktree,stash,tag,commits,folder,index"`
	Name       string `json:"name,omitempty"`
	From       string `json:"from,omitempty" doc:"The value to give a proposal as from. If it is missing, only a resume brings this work back"`
	ID         string `json:"id" doc:"An identifier that stays the same as long as this work does"`
	Files      int    `json:"files" doc:"The number of files that this work changes"`
	Commits    int    `json:"commits" doc:"The number of commits that the agent has made there"`
	Text       string `json:"text" doc:"A phrase that describes this work"`
}

// describe returns a phrase such as "the branch fix (2 files, 1 commit)".
func (v Version) describe() string {
	var details []string
	if v.Files > 0 {
		details = append(details, english.Plural(v.Files, "file", ""))
	}
	if v.Commits > 0 {
		details = append(details, english.Plural(v.Commits, "commit", ""))
	}
	if v.Operation != "" {
		details = append(details, v.Operation.describe())
	} else if v.Rebased {
		details = append(details, "as it was before the unfinished rebase")
	}
	text := kindPrefixes[v.Kind] + v.Name
	if v.Name == "" {
		text = "git's history"
	}
	if len(details) > 0 {
		text += " (" + strings.Join(details, ", ") + ")"
	}
	return text
}

// kindPrefixes has the words that introduce a version's name. A folder is described by its path alone.
var kindPrefixes = map[Kind]string{
	Branch:   "the branch ",
	Worktree: "the worktree ",
	Stash:    "the stash entry ",
	Tag:      "the tag ",
	Commits:  "the commit ",
	Index:    "the index of ",
}

// A Reason says why a file is not stored.
type Reason string

// These are the reasons for leaving a file out.
const (
	TooLarge      Reason = "too_large"
	TooLargeInGit Reason = "too_large_in_git" // the committed, staged or stashed copy is too large
	Unreadable    Reason = "unreadable"
	Unreachable   Reason = "unreachable" // the worktree is in none of the sandbox's volumes
)

var reasons = []Reason{TooLarge, TooLargeInGit, Unreadable, Unreachable}

// A LeftOut is a file or a folder that could not be stored.
type LeftOut struct {
	Path   string `json:"path" doc:"The path in the sandbox"`
	Size   int64  `json:"size,omitempty" doc:"The size in bytes"`
	More   int    `json:"more,omitempty" doc:"The number of further files that are left out for the same reason, and not listed"`
	Why    Reason `json:"why" enum:"too_large,too_large_in_git,unreadable,unreachable"`
	Volume string `json:"volume,omitempty" doc:"Once the sandbox has ended, the engine's volume that keeps the file until the session is discarded"`
	Text   string `json:"text" doc:"A sentence with the path and the reason"`
}

func (l LeftOut) describe() string {
	var text string
	switch size := humanize.IBytes(uint64(l.Size)); l.Why {
	case TooLarge:
		text = fmt.Sprintf("%s (%s) is not stored, since the changes are too large with it.", l.Path, size)
	case TooLargeInGit:
		text = fmt.Sprintf("Git's copy of %s (%s) is not stored, since the commits are too large with it.", l.Path, size)
	case Unreachable:
		text = fmt.Sprintf("Of the worktree %s only the commits and the index are stored, since the rest of it ends with the sandbox.", l.Path)
	case Unreadable:
		text = l.Path + " is not stored, since it cannot be read."
	}
	if l.More > 0 {
		text += fmt.Sprintf(" That goes for %s too.", english.Plural(l.More, "more file", ""))
	}
	return text
}

func (l LeftOut) isValid() bool { return slices.Contains(reasons, l.Why) && l.Size >= 0 && l.More >= 0 }
