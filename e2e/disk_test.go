//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/admin"
	"github.com/sandstile/sandstile/internal/session"
	"github.com/sandstile/sandstile/internal/testnet"
)

// newMachineWithSmallDisk returns a stopped machine whose state folder is a file system of its own.
func newMachineWithSmallDisk(t *testing.T) *machine {
	m := newStoppedMachine(t)
	m.run("mkdir -p " + stateFolder + " && mount -t tmpfs -o size=16m,mode=700 tmpfs " + stateFolder)
	t.Cleanup(func() { testnet.Check(t, syscall.Unmount(m.stateFile(""), syscall.MNT_DETACH)) })
	return m
}

// fillDisk leaves so many bytes free, and returns how to make room again.
func (m *machine) fillDisk(free int64) (makeRoom func()) {
	path := m.stateFile("filling")
	if err := os.WriteFile(path, make([]byte, 17<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		m.t.Fatalf("got %v, want a full disk", err)
	}
	testnet.Check(m.t, os.Truncate(path, testnet.Must(os.Stat(path))(m.t).Size()-free))
	return func() { testnet.Check(m.t, os.Remove(path)) }
}

func TestAFullDiskStopsRequestsUntilThereIsRoom(t *testing.T) {
	m := newMachineWithSmallDisk(t)
	var arrived sync.Map
	m.serve("origin.example.com", "http", &http.Server{Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { arrived.Store(r.URL.Path, true) })})
	m.host("secure.example.com", func(http.ResponseWriter, *http.Request) { t.Error("a tunnel was opened") })
	m.start()
	m.run("sandstile allow '*.example.com' --always")
	sandbox, want := m.transportIn("default"), map[string]int{}
	get := func() int {
		path := fmt.Sprint("/", len(want))
		want[path] = statusOf(t.Context(), sandbox, "http://origin.example.com"+path)
		return want[path]
	}
	ready := func() bool {
		return statusOf(t.Context(), &http.Transport{DisableKeepAlives: true}, "http://127.0.0.1:3129/readyz") == http.StatusOK
	}

	client, changes := m.adminClient(), 0
	always := session.Decision{Action: allowlist.Allow, Scope: session.Always}
	for episode := 1; episode <= 2; episode++ {
		makeRoom := m.fillDisk(0)
		// The database's log first uses up the room that it has.
		testnet.Eventually(t, "a change to fail", func() bool {
			changes++
			_, err := client.AddRule(t.Context(), session.RuleSpec{Rule: fmt.Sprintf("host%d.example.org", changes), Decision: always})
			return err != nil
		})
		get()
		testnet.Eventually(t, "/readyz to fail", func() bool { return !ready() })
		for range 50 {
			if status := get(); status != http.StatusServiceUnavailable {
				t.Fatalf("got %d, want 503", status)
			}
		}
		m.wantFailure(in("default", "curl -sS https://secure.example.com/"), "503")
		m.wantFailure("sandstile allow never.example.org --always", "nothing was changed", "disk is full")
		m.wantFailure("sandstile session new never", "disk is full")
		m.wantFailure("sandstile health", "records cannot be written")
		m.run(fmt.Sprintf("sandstile backup copy-%d.db", episode), "Wrote")
		m.wantFailure("sandstile backup "+stateFolder+"/copy.db", "no space left")
		m.wantFailure("ls " + stateFolder + "/copy.db*")

		makeRoom()
		testnet.Eventually(t, "/readyz to pass", ready)
		if status := get(); status != http.StatusOK {
			t.Fatalf("got %d with room again, want 200", status)
		}
		m.run("sandstile log") // which waits for that record
		m.eventually("grep -c 'records are written again' serve.log", fmt.Sprint(episode))
		if log := m.run("cat serve.log"); strings.Count(log, "disk is full") != episode {
			t.Errorf("want the cause once for each time that the disk was full:\n%s", log)
		}
	}

	m.restart()
	if kept := m.run("sandstile rules; sandstile session list"); strings.Contains(kept, "never") || strings.Count(kept, ".example.org") != changes-2 {
		t.Errorf("want the %d rules that were acknowledged, and no change that failed:\n%s", changes-2, kept)
	}
	for record, err := range m.adminClient().Records(t.Context(), "default", admin.Selection{Host: "origin.example.com"}, 0) {
		testnet.Check(t, err)
		if _, left := arrived.Load(record.Path); record.Status != want[record.Path] || left != (record.Status == http.StatusOK) {
			t.Errorf("got %+v for a request that got %d; it left: %t", record, want[record.Path], left)
		}
		delete(want, record.Path)
	}
	if len(want) > 0 {
		t.Errorf("these requests have no record: %v", want)
	}
	m.run("sandstile backup whole.db", "Wrote")
}

func TestAFirstStartOnAFullDiskLeavesAFolderThatStarts(t *testing.T) {
	m := newMachineWithSmallDisk(t)
	for free := int64(0); free <= 64<<10; free += sized[int64](32<<10, 4<<10) {
		m.run("rm -f " + stateFolder + "/*")
		makeRoom := m.fillDisk(free)
		m.wantFailure("timeout 20 sandstile serve", "sandstile.db", "disk")
		makeRoom()
		m.start()
		m.stop()
		m.stop = func() {}
	}
}

func TestADamagedDatabaseStopsTheStartAndABackupMendsIt(t *testing.T) {
	m := newMachine(t)
	m.run("sandstile allow kept.example.com --always && sandstile backup backup.db")
	m.kill()
	const fingerprints = "cd " + stateFolder + " && sha256sum sandstile.db sandstile.db-wal"
	m.run("truncate -s 0 " + stateFolder + "/sandstile.db")
	before := m.run(fingerprints)
	m.wantFailure("timeout 20 sandstile serve", "sandstile.db: it is damaged", "restore a backup")
	m.run(fingerprints, before)

	m.run(recipeIn(t, "state.md", "Restoring"))
	m.start()
	m.run("sandstile rules", "kept.example.com")
}
