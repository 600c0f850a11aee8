package sandbox

// A Job is a subcommand of the hidden command `sandstile inside`, which is what a sandbox's
// containers run. The values must not change: they are part of the containers' names, and serve
// may be of another version than the program in a sandbox's tools volume.
type Job string

// These jobs each run in a helper container, which is short-lived, has no network, and is out
// of the agent's reach.
const (
	// JobInitVolumes gives the new volumes to the agent's user, and writes the notes from stdin.
	JobInitVolumes Job = "stock"
	// JobCopyRepositories writes the repositories from stdin, with the stored changes of a resume.
	JobCopyRepositories Job = "plant"
	// JobUnpackConversation restores the agent's conversation from stdin.
	JobUnpackConversation Job = "unpack"
	// JobCollectChanges writes the agent's changes to stdout.
	JobCollectChanges Job = "collect"
	// JobPackConversation writes the agent's conversation to stdout.
	JobPackConversation Job = "pack"
	// JobMeasureDisk prints how many bytes there are under [MeasuredFolder].
	JobMeasureDisk Job = "measure-disk"
)

// These jobs run in a relay's container.
const (
	// JobRelay is the container's main process.
	JobRelay Job = "relay"
	// JobWatchDisk reports the free space of the engine's disk on stdout.
	JobWatchDisk Job = "watch-disk"
)

// These jobs run in the sandbox's own container.
const (
	// JobWait is the container's main process. It publishes the services' ports, and then waits.
	JobWait Job = "wait"
	// JobTerminal runs a command on a pseudo-terminal.
	JobTerminal Job = "terminal"
	// JobReview runs an agent as a read-only reviewer.
	JobReview Job = "review"
)
