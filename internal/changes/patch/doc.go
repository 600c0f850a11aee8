// Package patch is the only way by which work leaves a sandbox. It checks the sandbox's patches on the
// host, and then puts the result in the user's work tree or on a remote.
//
// Start with [Prepare] and repoProposal.prepare in prepare.go, which shows the steps for one repository:
//
//  1. Rebuild the sandbox's start and end trees in a scratch repository that has no configuration.
//  2. Work out the exact tree that would be applied (apply.go) or pushed (push.go), by a three-way merge
//     with the start tree as the ancestor.
//  3. Check that tree (check.go).
//
// The resulting [Proposal] can be shown to the user. [Proposal.Execute] then applies or pushes exactly what was
// shown, if [Proposal.Allows] finds the user's consent sufficient. Package repo defines the base, start and end trees.
//
// The rules and mechanisms are in the packages below this one: pathcheck judges paths and symlinks, manifest judges
// package manifests, secretscan searches for secrets, diffview renders diffs, scratch provides the scratch
// repository, and swap replaces files in the work tree.
package patch
