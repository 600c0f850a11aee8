// Package patch is the only way by which work leaves a sandbox. It checks the sandbox's
// patches on the host, and puts the result in the user's work tree or on a remote.
//
// [Prepare] applies each patch in a scratch repository that has no configuration, works out
// the very trees that would be applied or pushed, and checks those. The [Proposal] that it
// returns can be shown, and then carried out as it was shown.
//
// Package repo names the trees that a sandbox has: its base, its start and its end. Changes
// reach any other tree by a three-way merge, with the start as the ancestor.
package patch
