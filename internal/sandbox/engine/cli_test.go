//go:build unix

package engine_test

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/sandbox/disk"
	"github.com/sandstile/sandstile/internal/sandbox/engine"
	"github.com/sandstile/sandstile/internal/sandbox/engine/enginetest"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

var resources = sandbox.Resources{Installation: "inst", Session: "s_aaaaaaaaaaaa"}

// runningSandbox is the script of an engine that has the sandbox of resources with one service.
// The home volume has no labels. Another session has a volume, and somebody else has a container.
const runningSandbox = `case "$*" in
info*) echo '{"ID": "one"}' ;;
"container ls"*) printf 'sandstile-aaaaaaaaaaaa-%s\n' sandbox relay service-db; echo unrelated ;;
"volume ls"*"not .Labels"*) echo sandstile-aaaaaaaaaaaa-home ;;
"volume ls"*) printf 'sandstile-aaaaaaaaaaaa-%s\n' tools repos start temp; echo sandstile-bbbbbbbbbbbb-repos ;;
"container inspect"*) echo '[{"Name": "/sandstile-aaaaaaaaaaaa-sandbox", "State": {"Running": true}, "SizeRw": 5, "HostsPath": "/hosts",
	"GraphDriver": {"Data": {"UpperDir": "'$UPPER_DIR'"}},
	"Mounts": [{"Type": "volume", "Name": "written", "RW": true}, {"Type": "volume", "Name": "read-only"}]}]' ;;
run*measure-disk*) echo 100 ;;
exec*watch-disk) echo '[1, 2, 3, 4]' ;;
stats*CPUPerc*) echo 12.5% ;;
stats*) echo 1000 ;;
start*) cat; echo "the relay failed" >&2 ;;
esac`

func wantPrinted[T any](t *testing.T, got T, want string) {
	t.Helper()
	if text := fmt.Sprint(got); text != want {
		t.Errorf("got %s, want %s", text, want)
	}
}

func TestSupervisorCommandLines(t *testing.T) {
	for _, name := range sandbox.EngineNames {
		t.Run(string(name), func(t *testing.T) {
			calls := enginetest.Install(t, string(name), runningSandbox)
			ctx, e := t.Context(), engine.New(name)
			plan := sandbox.Plan{Engine: name, Settings: sandbox.DefaultSettings}
			plan.Settings.Image = "tools"

			wantPrinted(t, assert.Must(e.ID(ctx))(t), "one")
			wantPrinted(t, assert.Must(e.ListSessions(ctx, "inst"))(t), "[s_aaaaaaaaaaaa s_bbbbbbbbbbbb]")
			assert.Must(e.ListVolumes(ctx, resources))(t)
			wantPrinted(t, assert.Must(e.MissingVolumes(ctx, resources))(t), "[sandstile-aaaaaaaaaaaa-home]")
			assert.NoError(t, e.RemoveContainers(ctx, resources))
			assert.NoError(t, e.RemoveVolumes(ctx, resources, []string{resources.Name(sandbox.RoleRepos)}))

			t.Setenv("UPPER_DIR", "/upper")
			wantPrinted(t, assert.Must(e.MeasureDisk(ctx, resources, plan))(t), "100")
			t.Setenv("UPPER_DIR", "")
			wantPrinted(t, assert.Must(e.MeasureDisk(ctx, resources, plan))(t), "105")

			assert.NoError(t, e.ReadVolumes(ctx, resources, plan, sandbox.JobCollectChanges, io.Discard, "7"))
			assert.NoError(t, e.ReadVolumes(ctx, resources, plan, sandbox.JobPackConversation, io.Discard))
			assert.Must(e.CPUPercent(ctx, resources))(t)

			var reports []disk.FreeSpace
			err := e.WatchFreeSpace(ctx, resources, func(free disk.FreeSpace) { reports = append(reports, free) })
			wantPrinted(t, fmt.Sprint(reports, err), "[[1 2 3 4]] EOF")

			stdio, wait, err := e.AttachRelay(ctx, resources)
			assert.NoError(t, err)
			assert.Must(io.WriteString(stdio, "echo"))(t)
			assert.Must(io.ReadFull(stdio, make([]byte, 4)))(t)
			assert.NoError(t, stdio.Close())
			assert.ErrorContains(t, wait(), "the relay failed")

			enginetest.WantCalls(t, "testdata/"+string(name)+".txt", calls())
		})
	}
}

func TestPauseLeavesTheRelayRunning(t *testing.T) {
	calls := enginetest.Install(t, "docker", runningSandbox)
	engine.New(sandbox.Docker).Pause(t.Context(), resources)
	pauses := slices.DeleteFunc(calls(), func(call string) bool { return !strings.HasPrefix(call, "pause ") })
	slices.Sort(pauses)
	wantPrinted(t, pauses, "[pause sandstile-aaaaaaaaaaaa-sandbox pause sandstile-aaaaaaaaaaaa-service-db]")
}

func TestFailedHelperIsRemoved(t *testing.T) {
	calls := enginetest.Install(t, "docker", `[ "$1" = rm ] || { printf 'sandstile: no\nroom\n' >&2; exit 1; }`)
	err := engine.New(sandbox.Docker).ReadVolumes(t.Context(), resources, sandbox.Plan{}, sandbox.JobCollectChanges, io.Discard)
	wantPrinted(t, err, "no room")
	wantPrinted(t, calls()[1:], "[rm --force --volumes sandstile-aaaaaaaaaaaa-collect]")
}

func TestRemovalListsAgainAfterAFailure(t *testing.T) {
	t.Setenv("GONE", t.TempDir()+"/gone")
	calls := enginetest.Install(t, "docker", `case "$2" in
		ls) [ -e "$GONE" ] || echo sandstile-aaaaaaaaaaaa-collect ;;
		rm) touch "$GONE"; echo "removal is already in progress" >&2; exit 1 ;;
		esac`)
	assert.NoError(t, engine.New(sandbox.Docker).RemoveContainers(t.Context(), resources))
	wantPrinted(t, len(calls()), "3")
}

func TestWriteErrorIsPreferredToTheFailureThatItCauses(t *testing.T) {
	enginetest.Install(t, "docker", `cat >/dev/null; echo "unexpected EOF" >&2; exit 1`)
	cause := errors.New("a file cannot be read")
	err := engine.New(sandbox.Docker).CopyInto(t.Context(), "container", "/", func(io.Writer) error { return cause })
	if !errors.Is(err, cause) {
		t.Errorf("got %v, want %v", err, cause)
	}
}

func TestFindFallsBackToPodman(t *testing.T) {
	enginetest.Install(t, "docker", `echo '{"ServerErrors": ["no daemon"]}'`)
	enginetest.Install(t, "podman", `echo '{"host": {"arch": "arm64", "cpus": 2}, "store": {"graphRoot": "/data"}}'`)
	name, info, err := engine.Find(t.Context())
	assert.NoError(t, err)
	wantPrinted(t, fmt.Sprintf("%s %s %s %d", name, info.ID, info.Arch, info.CPUs), "podman /data arm64 2")

	enginetest.Install(t, "podman", "exit 1")
	_, _, err = engine.Find(t.Context())
	assert.ErrorContains(t, err, "docker is installed, but its engine does not answer (no daemon)")
}
