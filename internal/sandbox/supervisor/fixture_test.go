package supervisor_test

import (
	"errors"
	"io"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/duration"
	"github.com/sandstile/sandstile/internal/changes/archive"
	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/sandbox/disk"
	"github.com/sandstile/sandstile/internal/sandbox/supervisor"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// These are the settings of the tests' sandboxes.
const (
	idleLimit     = 2 * time.Minute
	turnLimit     = 10 * time.Minute
	storeInterval = 3 * time.Minute
	diskLimit     = gib
)

// reapInterval is a little more than the time between two rounds of the reaper.
const reapInterval = 3*time.Minute + time.Second

// The heartbeats of a sandbox that is silent, of one that prints, and of one whose user types.
var (
	silent   = api.Heartbeat{}
	printing = api.Heartbeat{Output: true}
	typing   = api.Heartbeat{Input: true}
)

// A fixture is a supervisor with fake dependencies and a fake clock. Its methods play the part of
// the command, for one session named "shop".
type fixture struct {
	*supervisor.Supervisor
	t        *testing.T
	folder   string
	engine   *fakeEngine
	sessions *fakeSessions
	plan     sandbox.Plan
	run      api.SandboxRun // the latest
}

// runFixture runs test with a new fixture, in fake time.
func runFixture(t *testing.T, test func(f *fixture)) {
	// yamux keeps timers in a sync.Pool, and a timer of one synctest bubble must not be used in
	// another. Two collections empty the pool.
	runtime.GC()
	runtime.GC()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t: t, folder: filepath.Join(t.TempDir(), "sandboxes"), engine: newFakeEngine(), sessions: new(fakeSessions)}
		f.plan = sandbox.Plan{Engine: sandbox.Docker, EngineID: "engine-1", Settings: sandbox.Settings{
			Image: "tools", Disk: diskLimit,
			Idle: duration.Duration(idleLimit), Turn: duration.Duration(turnLimit), StoreEvery: duration.Duration(storeInterval),
		}}
		f.startSupervisor()
		defer func() { f.Shutdown() }()
		test(f)
	})
}

// startSupervisor returns once the reaper has made its first round. Podman is not running.
func (f *fixture) startSupervisor() {
	podman := newFakeEngine()
	podman.down = true
	engines := map[sandbox.EngineName]*fakeEngine{sandbox.Docker: f.engine, sandbox.Podman: podman}
	f.Supervisor = supervisor.New(supervisor.Options{
		Folder:   f.folder,
		Sessions: f.sessions,
		Filter:   fakeFilter{},
		Settings: sandbox.DefaultSettings,
		Logger:   zap.NewNop(),
		Engine:   func(name sandbox.EngineName) supervisor.Engine { return engines[name] },
	})
	synctest.Wait()
}

// crash stops the supervisor while it cannot reach the engine. Like a real crash, that leaves the
// containers, the volumes and the metadata as they were.
func (f *fixture) crash() {
	f.engine.with(func(s *engineState) { s.down = true })
	f.Shutdown()
	f.engine.with(func(s *engineState) { s.down = false })
}

// open opens the session, without building its sandbox.
func (f *fixture) open() {
	f.t.Helper()
	f.run = assert.Must(f.Open(f.t.Context(), api.SessionSpec{Name: "shop"}, f.plan))(f.t)
}

func (f *fixture) start() error { return f.Start(f.t.Context(), "shop", f.run.ID) }

// launch opens the session, and builds and starts its sandbox. The agent then makes changes.
func (f *fixture) launch(changes string) {
	f.t.Helper()
	f.open()
	f.buildAndStart(changes)
}

// resume is like launch for a session that has ended.
func (f *fixture) resume(changes string) {
	f.t.Helper()
	f.run = assert.Must(f.Resume(f.t.Context(), "shop", f.plan, nil))(f.t)
	f.buildAndStart(changes)
}

func (f *fixture) buildAndStart(changes string) {
	f.t.Helper()
	f.engine.build(f.run.Resources)
	assert.NoError(f.t, f.start())
	f.writeVolume(sandbox.RoleRepos, changes)
	synctest.Wait()
}

func (f *fixture) finish() (api.Session, error) {
	return f.Finish(f.t.Context(), "shop", f.run.ID, api.EndingExited)
}

func (f *fixture) writeVolume(role sandbox.Role, content string) {
	f.engine.with(func(s *engineState) { s.volumes[f.run.Resources.Name(role)].content = content })
}

func (f *fixture) removeVolume(role sandbox.Role) {
	f.engine.with(func(s *engineState) { delete(s.volumes, f.run.Resources.Name(role)) })
}

// fillDisk sets how many bytes the sandbox and somebody else have written to the engine's disk.
func (f *fixture) fillDisk(bySandbox, byOthers int64) {
	f.engine.with(func(s *engineState) { s.diskUsed = bySandbox })
	f.engine.spaceReports <- disk.FreeSpace{freeAtStart - bySandbox - byOthers}
	synctest.Wait()
}

// sendHeartbeats sends beat every second, for d or until the run has ended. It returns the last status.
func (f *fixture) sendHeartbeats(d time.Duration, beat api.Heartbeat) (status api.SandboxStatus) {
	f.t.Helper()
	for ; d > 0 && status.Ending == ""; d -= time.Second {
		sleep(time.Second)
		status = assert.Must(f.Heartbeat(f.t.Context(), "shop", f.run.ID, beat))(f.t)
	}
	return status
}

// sleep advances the fake time, and lets the supervisor do all that is due.
func sleep(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// wantEnding checks how the session has ended. An empty ending means that it is still open.
func (f *fixture) wantEnding(want api.Ending) {
	f.t.Helper()
	synctest.Wait()
	if got := assert.Must(f.sessions.Find(f.t.Context(), "shop"))(f.t).Ending; got != want {
		f.t.Errorf("the session has the ending %q, want %q", got, want)
	}
}

// wantEvents checks the engine's events since the last call.
func (f *fixture) wantEvents(want ...string) {
	f.t.Helper()
	synctest.Wait()
	var got []string
	f.engine.with(func(s *engineState) { got, s.events = s.events, nil })
	if !slices.Equal(got, want) {
		f.t.Errorf("got the events %q, want %q", got, want)
	}
}

// wantResources checks the containers and volumes that the engine has, by the sorted ends of their names.
func (f *fixture) wantResources(want ...string) {
	f.t.Helper()
	synctest.Wait()
	var got []string
	f.engine.with(func(s *engineState) {
		got = slices.AppendSeq(slices.Collect(maps.Keys(s.containers)), maps.Keys(s.volumes))
	})
	for i, name := range got {
		got[i] = strings.TrimPrefix(name, f.run.Resources.Name(""))
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		f.t.Errorf("the engine has %q, want %q", got, want)
	}
}

// changes returns the session's patch, and the reason if that is not the latest.
func (f *fixture) changes() (patch string, stale error) {
	f.t.Helper()
	file, stale, err := f.Changes(f.t.Context(), "shop")
	assert.NoError(f.t, err)
	defer file.Close()
	return readPatch(f.t, file), stale
}

func (f *fixture) wantChanges(want string) {
	f.t.Helper()
	if got, stale := f.changes(); got != want || stale != nil {
		f.t.Errorf("got the changes %q (stale: %v), want %q", got, stale, want)
	}
}

func (f *fixture) wantStaleChanges(want, reason string) {
	f.t.Helper()
	got, stale := f.changes()
	if got != want {
		f.t.Errorf("got the changes %q, want %q", got, want)
	}
	assert.ErrorContains(f.t, stale, reason)
}

func readPatch(t *testing.T, r io.Reader) (patch string) {
	t.Helper()
	for changes, err := range archive.Read(r) {
		assert.NoError(t, err)
		patch += string(assert.Must(io.ReadAll(changes.Patch))(t))
	}
	return patch
}

// wantError checks an error's kind, which decides the API's status code, and its text.
func (f *fixture) wantError(err, kind error, phrases ...string) {
	f.t.Helper()
	if !errors.Is(err, kind) {
		f.t.Errorf("got the error %v, want one of the kind %q", err, kind)
	}
	assert.ErrorContains(f.t, err, phrases...)
}
