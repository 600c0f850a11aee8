package supervisor

import (
	"context"
	"io"
	"net"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/duration"
	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/sandbox/disk"
)

// An Engine is what the supervisor needs from a container engine. The real one is engine.CLI,
// whose methods have the details. It must be safe for concurrent use.
type Engine interface {
	// ID returns the engine's id. It fails if the engine is not installed or not running.
	ID(ctx context.Context) (string, error)

	// ListSessions returns the ids of the installation's sessions that have a container or a volume.
	ListSessions(ctx context.Context, installation string) ([]string, error)
	// ListVolumes returns the names of all of a session's volumes, of every generation.
	ListVolumes(ctx context.Context, r sandbox.Resources) ([]string, error)
	// MissingVolumes returns the names among r.VolumeNames that the engine does not have.
	MissingVolumes(ctx context.Context, r sandbox.Resources) ([]string, error)
	// RemoveContainers removes all of a session's containers, whether they are running or not.
	RemoveContainers(ctx context.Context, r sandbox.Resources) error
	// RemoveVolumes removes all of a session's volumes, except for those named in keep.
	RemoveVolumes(ctx context.Context, r sandbox.Resources, keep []string) error

	// AttachRelay starts the sandbox's relay and returns its stdout and stdin. The caller closes
	// them and then calls wait, which returns the relay's own error message if it has one.
	AttachRelay(ctx context.Context, r sandbox.Resources) (stdio io.ReadWriteCloser, wait func() error, err error)
	// ReadVolumes runs a job in a helper container that has the sandbox's volumes read-only.
	ReadVolumes(ctx context.Context, r sandbox.Resources, plan sandbox.Plan, job sandbox.Job, stdout io.Writer, jobArgs ...string) error

	// CPUPercent returns the sandbox's CPU use, as a percentage of one processor.
	CPUPercent(ctx context.Context, r sandbox.Resources) (float64, error)
	// WatchFreeSpace reports the disk's free space, at once and then at each change, until ctx
	// ends or the watch fails.
	WatchFreeSpace(ctx context.Context, r sandbox.Resources, report func(disk.FreeSpace)) error
	// MeasureDisk returns how many bytes of the disk the sandbox and its services use.
	MeasureDisk(ctx context.Context, r sandbox.Resources, plan sandbox.Plan) (int64, error)
	// Pause freezes the sandbox and its services, as far as the engine can.
	Pause(ctx context.Context, r sandbox.Resources)
	// Unpause undoes Pause.
	Unpause(ctx context.Context, r sandbox.Resources)
}

// Sessions is the part of session.Registry that the supervisor uses.
type Sessions interface {
	OpenSandbox(ctx context.Context, spec api.SessionSpec, kind api.SessionKind) (_ api.Session, warnings []string, _ error)
	Resume(ctx context.Context, id string, hold *duration.Duration) (api.Session, error)
	Find(ctx context.Context, nameOrID string) (api.Session, error)
	Live(ctx context.Context, nameOrID string) (filter.Session, error)
	Finder(id string) func() (filter.Session, bool)
	SetKept(ctx context.Context, id string, kept bool) error
	End(ctx context.Context, nameOrID string, ending api.Ending) error
}

// Filter is the part of [filter.Filter] that the supervisor uses.
type Filter interface {
	ServeSession(listener net.Listener, protocol filter.Protocol, session func() (filter.Session, bool)) error
}
