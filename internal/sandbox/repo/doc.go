// Package repo copies repositories into a sandbox, and collects what changed there.
//
// On the host, [Find] and [Send] only read the user's repositories. In a container,
// [Plant] builds the copies, and [Collect] later makes a patch of each. Back on the
// host, [Read] takes those patches as untrusted data.
//
// Three trees matter. The base is the commit that was checked out. The start tree adds
// the user's uncommitted work, and has a submodule's files in place of the submodule.
// The changes lead from there to the sandbox's work tree.
package repo
