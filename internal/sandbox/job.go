package sandbox

// A Job is a subcommand of the hidden command `sandstile inside`, which is what a sandbox's
// containers run. The values must not change: they are part of the containers' names, and serve
// may be of another version than the program in a sandbox's tools volume.
type Job string

// These jobs each run in a helper container, which is short-lived, has no network, and is out
// of the agent's reach.
const (
	// InitVolumes gives the new volumes to the agent's user, and writes the notes from stdin.
	InitVolumes Job = "stock"
	// CopyRepositories writes the repositories from stdin, with the stored changes of a resume.
	CopyRepositories Job = "plant"
	// UnpackConversation restores the agent's conversation from stdin.
	UnpackConversation Job = "unpack"
	// Collect writes the agent's changes to stdout.
	Collect Job = "collect"
	// PackConversation writes the agent's conversation to stdout.
	PackConversation Job = "pack"
	// MeasureDisk prints how many bytes there are under [MeasuredFolder].
	MeasureDisk Job = "measure-disk"
)

// These jobs run in a relay's container.
const (
	// RunRelay is the container's main process.
	RunRelay Job = "relay"
	// WatchDisk reports the free space of the engine's disk on stdout.
	WatchDisk Job = "watch-disk"
)

// These jobs run in the sandbox's own container.
const (
	// Wait is the container's main process. It publishes the services' ports, and then waits.
	Wait Job = "wait"
	// OnTerminal runs a command on a pseudo-terminal.
	OnTerminal Job = "terminal"
	// Review runs an agent as a read-only reviewer.
	Review Job = "review"
)
