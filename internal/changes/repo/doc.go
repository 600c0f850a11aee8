// Package repo copies repositories into a sandbox, and collects the work that was done there.
//
// On the host, [Find] and [Send] only read the user's repositories. In a container,
// [Plant] builds the copies, and [Collect] later makes a patch of each. Back on the
// host, [Read] takes those patches as untrusted data.
//
// Three trees matter. The base is the commit that was checked out. The start tree adds
// the user's uncommitted work, and has a submodule's files in place of the submodule.
// The changes lead from there to the sandbox's work tree.
//
// Each branch, stash entry and linked worktree that holds work gets a patch too, for [ReadFrom].
// For a resume, Collect adds the state: the agent's git folder with a pack of its own objects.
// The host passes that from Collect to Plant, and never opens it.
package repo
