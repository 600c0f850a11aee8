// Package archive reads and writes the stream in which a sandbox's work is stored on the host.
//
// Start with this file, which describes the format. [Read] returns each repository's [Changes] and treats
// the stream as untrusted. [Write] is used by package collect, inside a container.
//
// An archive consists of:
//
//  1. the line "sandstile changes 2";
//  2. for each repository, a [Header] as one line of JSON, followed by the start patch and the
//     changes patch of the work tree, and then the same two patches for each [Version];
//  3. the resume state, in chunks that each follow a line "state SIZE";
//  4. the line "end".
//
// The resume state holds the agent's git folders (see package gitdir), and is only ever opened in a container.
// Format 1 has neither versions nor a resume state. Hosts keep archives across upgrades, so every
// released format must stay readable.
package archive

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"

	"github.com/sandstile/sandstile/internal/changes/git"
)

const (
	format1Line = "sandstile changes 1\n"
	format2Line = "sandstile changes 2\n"
	statePrefix = "state "
	endLine     = "end\n"
)

// A reader refuses an archive that exceeds these limits.
const (
	MaxParents = 64   // merged commits of one patch
	MaxListed  = 1000 // versions, or left-out files, of one repository

	maxRepositories = 1000
	maxLineBytes    = 4 << 20
	maxHeaderBytes  = 32 << 20 // all headers together
)

var (
	errTruncated = fmt.Errorf("the sandbox's changes were cut short: %w", io.ErrUnexpectedEOF)
	errMalformed = errors.New("the sandbox's changes are malformed")
)

// A Header describes the work in one repository.
type Header struct {
	Name string `json:"name"`
	Path string `json:"path,omitempty"` // the work tree's path in the sandbox
	Origin
	Progress
	Versions  []Version `json:"versions,omitempty"`
	Unchanged []string  `json:"unchanged,omitempty"` // paths of the linked worktrees that hold no work
	LeftOut   []LeftOut `json:"left_out,omitempty"`

	// HasState is set if the resume state contains the agent's git folder. That folder refers to commits
	// of the user's repository without storing their history. A resume fails if one of Needs is missing,
	// and copies those of Wants that still exist.
	HasState bool     `json:"has_state,omitempty"`
	Needs    []string `json:"needs,omitempty"`
	Wants    []string `json:"wants,omitempty"`
}

// An Origin says which commits a pair of patches builds on, and how large the two patches are.
type Origin struct {
	Branch    string   `json:"branch,omitempty"`
	Base      string   `json:"base,omitempty"`
	Parents   []string `json:"parents,omitempty"`
	StartSize int64    `json:"start_size"`
	Size      int64    `json:"size"`
}

// Progress says what is unfinished in a work tree or on a branch.
type Progress struct {
	Operation Operation `json:"operation,omitempty"`
	// Conflicts lists the files that still contain conflict markers. The names are bytes because they
	// need not be UTF-8. An empty name means that more files are affected than the list could hold.
	Conflicts [][]byte `json:"conflicts,omitempty"`
}

// A Version is work outside the main work tree, such as a branch or a stash entry. Readers see it as an [OtherWork].
type Version struct {
	Kind    Kind   `json:"kind"`
	Name    string `json:"name,omitempty"`
	Path    string `json:"path,omitempty"` // the linked worktree that has it checked out
	ID      string `json:"id"`
	Files   int    `json:"files,omitempty"`
	Commits int    `json:"commits,omitempty"`

	Included bool `json:"included,omitempty"`  // the main work tree has this work too
	HasPatch bool `json:"has_patch,omitempty"` // ReadFrom can return it by name
	Same     bool `json:"same,omitempty"`      // its patches equal the work tree's, and are not stored again
	Rebased  bool `json:"rebased,omitempty"`   // a rebase of this branch has begun, but has not moved it yet
	Origin
	Progress
}

// patchSizes returns the sizes of the patches that follow the header, in order.
func (h Header) patchSizes() []int64 {
	sizes := []int64{h.StartSize, h.Size}
	for _, v := range h.Versions {
		sizes = append(sizes, v.StartSize, v.Size)
	}
	return sizes
}

var repositoryName = regexp.MustCompile(`^\w[\w.-]{0,99}$`)

// IsRepositoryName reports whether name is safe to use as the folder of a repository.
func IsRepositoryName(name string) bool { return repositoryName.MatchString(name) }

// parseHeader parses and validates a header. Its errors quote nothing from line, which could
// contain escape sequences aimed at the user's terminal.
func parseHeader(line string) (Header, error) {
	var h Header
	invalid := "header"
	if json.Unmarshal([]byte(line), &h) == nil {
		invalid = h.invalidField()
	}
	if invalid != "" {
		return Header{}, fmt.Errorf("%w: a repository's %s is not valid", errMalformed, invalid)
	}
	return h, nil
}

// invalidField names the first field that is not valid, or returns "".
func (h Header) invalidField() string {
	if !IsRepositoryName(h.Name) {
		return "name"
	}
	if field := h.Origin.invalidField(); field != "" {
		return field
	}
	switch {
	case !h.Operation.isValid():
		return "operation"
	case len(h.Versions) > MaxListed || !all(h.Versions, Version.isValid):
		return "list of branches"
	case len(h.LeftOut) > MaxListed || !all(h.LeftOut, LeftOut.isValid):
		return "list of files"
	case !all(h.Needs, git.IsID) || !all(h.Wants, git.IsID):
		return "list of commits"
	}
	return ""
}

// invalidField names the first field that is not valid, or returns "".
func (o Origin) invalidField() string {
	switch {
	case o.Base != "" && !git.IsID(o.Base):
		return "base"
	case (o.Branch != "" || o.Base == "") && !git.IsFullRefName(o.Branch):
		return "branch"
	case len(o.Parents) > MaxParents || !all(o.Parents, git.IsID):
		return "list of parents"
	case o.StartSize < 0 || o.Size < 0:
		return "size"
	}
	return ""
}

func (v Version) isValid() bool {
	if !slices.Contains(kinds, v.Kind) || v.Files < 0 || v.Commits < 0 || !v.Operation.isValid() {
		return false
	}
	if v.HasPatch && !v.Same {
		return v.invalidField() == ""
	}
	return v.StartSize == 0 && v.Size == 0
}

func all[T any](items []T, isValid func(T) bool) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !isValid(item) })
}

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
