// Package repo copies the user's repositories into a sandbox. Package collect gathers the work that is done there.
//
// Start with [Find] in source.go, which turns the user's arguments into sources. [Send] runs on the host, only reads
// those repositories, and writes them as a tar stream. [Receive] runs in a helper container and builds the copies
// from that stream. For a resume, Send also passes on the archive of the earlier sandbox's work. The host never
// opens the agent's git folders in that archive; restore.go does so in the container.
//
// All packages below internal/changes speak of three trees. The base is the commit that was checked out. The start
// tree is the base plus the user's uncommitted work, with each submodule's files in place of the submodule.
// The end tree has the agent's files, and the changes are the difference between the start and the end.
package repo
