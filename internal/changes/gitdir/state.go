package gitdir

import "github.com/sandstile/sandstile/internal/changes/volume"

// The resume state in an archive is a gzipped tar (see package tarstream). Each repository whose git folder
// is stored has a StateEntry followed by a PackEntry. The loose files come after all of those. Package collect
// writes the state, and package repo restores it.
//
// Hosts keep the state across upgrades, so neither these names nor the field names of the types below may change.
const (
	StateEntry   = "git"            // a State, as gob
	PackEntry    = "pack"           // a stream with the agent's objects
	LoosePrefix  = "plain/"         // followed by a loose file's path in its volume
	VolumeRecord = "SANDSTILE.root" // the PAX record that has the root of a loose file's volume
)

// A State is what a resume needs to restore one git folder, apart from its objects.
type State struct {
	Name       string // repository
	Refs       []SavedRef
	Files      Files
	Shallow    []string // shallow commits that the agent has added to the user's
	Staged     []string // as in volume.StartInfo
	Worktrees  []SavedWorktree
	Incomplete bool // the pack lacks some objects
}

// A SavedRef is a ref that a resume restores. Its values have the same form as in [Snapshot].
type SavedRef struct {
	Name string
	Was  string // the value that the agent got; "" if the agent has created the ref
	Now  string // "" if the agent has deleted the ref
}

// A SavedWorktree is a linked worktree that a resume checks out again.
type SavedWorktree struct {
	Dir    string          // its folder in the git folder, such as "worktrees/fix"
	At     volume.Location // the zero value if it was in none of the volumes
	Tree   string          // its files
	Sparse []string        // paths in Tree that a sparse checkout leaves out
}
