package supervisor_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/changes/archive"
	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/sandbox/disk"
	"github.com/sandstile/sandstile/internal/sandbox/relay"
)

const gib = 1 << 30

// A fakeEngine is a container engine in memory. A volume's content is one string: the agent's
// changes in the repos volume, and its conversation in the home volume.
type fakeEngine struct {
	proxyPort    *pipeListener       // the relay's port, which a test dials as the sandbox would
	spaceReports chan disk.FreeSpace // a test sends the changes of the disk's free space here

	mu sync.Mutex
	engineState
}

// engineState is the part of a fakeEngine that a test reads and changes through [fakeEngine.with].
type engineState struct {
	id         string
	containers map[string]string // from a container's name to its installation
	volumes    map[string]*volume
	// events lists the operations that have changed something or have run a helper.
	events []string

	cpuPercent float64
	diskUsed   int64
	leftOut    []archive.LeftOut // files that the collect job reports as not stored
	sizeLimit  string            // the argument of the last collect job
	stopRelay  func()

	down         bool  // every operation fails
	errRelay     error // the relay prints this and exits
	errCollect   error
	errWatch     error
	errMeasure   error
	truncateWork bool // the collect job succeeds, but its output is cut short
}

type volume struct{ installation, content string }

var errEngineDown = errors.New("the engine is not running")

func newFakeEngine() *fakeEngine {
	return &fakeEngine{
		proxyPort:    newPipeListener(),
		spaceReports: make(chan disk.FreeSpace),
		engineState:  engineState{id: "engine-1", containers: map[string]string{}, volumes: map[string]*volume{}},
	}
}

// with calls f with the engine's state locked.
func (e *fakeEngine) with(f func(*engineState)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	f(&e.engineState)
}

// operate is like with for an operation, which fails while the engine is down.
func (e *fakeEngine) operate(f func() error) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.down {
		return errEngineDown
	}
	return f()
}

// build creates a sandbox's volumes and containers, as the launcher would.
func (e *fakeEngine) build(r sandbox.Resources) {
	e.with(func(s *engineState) {
		for _, name := range r.VolumeNames() {
			s.volumes[name] = &volume{installation: r.Installation}
		}
		s.containers[r.Name(sandbox.RoleSandbox)] = r.Installation
		s.containers[r.Name(sandbox.RoleRelay)] = r.Installation
	})
}

func belongsTo(r sandbox.Resources, name, installation string) bool {
	id, _ := sandbox.SessionOf(name)
	return id == r.Session && installation == r.Installation
}

func (e *fakeEngine) ID(context.Context) (id string, err error) {
	err = e.operate(func() error {
		id = e.id
		return nil
	})
	return id, err
}

func (e *fakeEngine) ListSessions(_ context.Context, installation string) (ids []string, err error) {
	err = e.operate(func() error {
		labels := maps.Clone(e.containers)
		for name, v := range e.volumes {
			labels[name] = v.installation
		}
		for name, label := range labels {
			if id, _ := sandbox.SessionOf(name); label == installation && !slices.Contains(ids, id) {
				ids = append(ids, id)
			}
		}
		return nil
	})
	return ids, err
}

func (e *fakeEngine) ListVolumes(_ context.Context, r sandbox.Resources) (names []string, err error) {
	err = e.operate(func() error {
		for name, v := range e.volumes {
			if belongsTo(r, name, v.installation) {
				names = append(names, name)
			}
		}
		return nil
	})
	return names, err
}

func (e *fakeEngine) MissingVolumes(ctx context.Context, r sandbox.Resources) ([]string, error) {
	present, err := e.ListVolumes(ctx, r)
	return slices.DeleteFunc(r.VolumeNames(), func(name string) bool { return slices.Contains(present, name) }), err
}

func (e *fakeEngine) RemoveContainers(_ context.Context, r sandbox.Resources) error {
	return e.operate(func() error {
		before := len(e.containers)
		maps.DeleteFunc(e.containers, func(name, installation string) bool { return belongsTo(r, name, installation) })
		if len(e.containers) < before {
			e.events = append(e.events, "remove containers")
		}
		return nil
	})
}

func (e *fakeEngine) RemoveVolumes(_ context.Context, r sandbox.Resources, keep []string) error {
	return e.operate(func() error {
		before := len(e.volumes)
		maps.DeleteFunc(e.volumes, func(name string, v *volume) bool {
			return belongsTo(r, name, v.installation) && !slices.Contains(keep, name)
		})
		if len(e.volumes) < before {
			e.events = append(e.events, "remove volumes")
		}
		return nil
	})
}

// AttachRelay runs the real relay, on a pipe.
func (e *fakeEngine) AttachRelay(ctx context.Context, _ sandbox.Resources) (io.ReadWriteCloser, func() error, error) {
	serveEnd, relayEnd := net.Pipe()
	ctx, stop := context.WithCancel(ctx)
	var errRelay error
	e.with(func(s *engineState) {
		s.stopRelay = stop
		errRelay = s.errRelay
	})
	var process sync.WaitGroup
	process.Go(func() {
		defer relayEnd.Close()
		if errRelay == nil {
			_ = relay.Forward(ctx, relayEnd, map[filter.Protocol]net.Listener{filter.Proxy: e.proxyPort})
		}
	})
	wait := func() error {
		stop()
		process.Wait()
		return errRelay
	}
	return serveEnd, wait, nil
}

func (e *fakeEngine) ReadVolumes(_ context.Context, r sandbox.Resources, _ sandbox.Plan, job sandbox.Job, stdout io.Writer, jobArgs ...string) error {
	return e.operate(func() error {
		if job == sandbox.JobPackConversation {
			e.events = append(e.events, "store conversation")
			_, err := io.WriteString(stdout, e.volumes[r.Name(sandbox.RoleHome)].content)
			return err
		}
		if e.errCollect != nil {
			return e.errCollect
		}
		e.events = append(e.events, "store changes")
		e.sizeLimit = jobArgs[0]
		output := encodeChanges(e.volumes[r.Name(sandbox.RoleRepos)].content, e.leftOut)
		if e.truncateWork {
			output = strings.TrimSuffix(output, "end\n")
		}
		_, err := io.WriteString(stdout, output)
		return err
	})
}

// encodeChanges returns the stored format of one repository's patch.
func encodeChanges(patch string, leftOut []archive.LeftOut) string {
	files, _ := json.Marshal(leftOut) // These types always marshal.
	header := fmt.Sprintf(`{"name": "shop", "branch": "refs/heads/main", "size": %d, "left_out": %s}`, len(patch), files)
	return "sandstile changes 2\n" + header + "\n" + patch + "end\n"
}

func (e *fakeEngine) CPUPercent(context.Context, sandbox.Resources) (percent float64, err error) {
	err = e.operate(func() error {
		percent = e.cpuPercent
		return nil
	})
	return percent, err
}

const freeAtStart = 100 * gib

func (e *fakeEngine) WatchFreeSpace(ctx context.Context, _ sandbox.Resources, report func(disk.FreeSpace)) error {
	if err := e.operate(func() error { return e.errWatch }); err != nil {
		return err
	}
	report(disk.FreeSpace{freeAtStart})
	for {
		select {
		case free := <-e.spaceReports:
			report(free)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (e *fakeEngine) MeasureDisk(context.Context, sandbox.Resources, sandbox.Plan) (used int64, err error) {
	err = e.operate(func() error {
		used = e.diskUsed
		return e.errMeasure
	})
	return used, err
}

func (e *fakeEngine) Pause(context.Context, sandbox.Resources) {
	e.with(func(s *engineState) { s.events = append(s.events, "pause") })
}

func (e *fakeEngine) Unpause(context.Context, sandbox.Resources) {
	e.with(func(s *engineState) { s.events = append(s.events, "unpause") })
}

// A pipeListener is a listener whose connections are in memory, as testing/synctest needs.
// Closing it only ends one call of Accept, so that it can serve the relay of a resumed run too.
type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
}

func newPipeListener() *pipeListener {
	return &pipeListener{conns: make(chan net.Conn), closed: make(chan struct{}, 1)}
}

func (l *pipeListener) dial() net.Conn {
	client, server := net.Pipe()
	l.conns <- tcpLikePipe{server}
	return client
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	l.closed <- struct{}{}
	return nil
}

func (l *pipeListener) Addr() net.Addr { return &net.TCPAddr{} }

// A tcpLikePipe has the methods of a TCP connection that the relay calls.
type tcpLikePipe struct{ net.Conn }

func (p tcpLikePipe) CloseWrite() error { return p.Close() }
func (tcpLikePipe) SetLinger(int) error { return nil }
