//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// newMachineWithSmallDisk returns a stopped machine whose state folder is a file system of its own.
func newMachineWithSmallDisk(t *testing.T) *machine {
	m := newStoppedMachine(t)
	m.run("mkdir -p " + stateFolder + " && mount -t tmpfs -o size=16m,mode=700 tmpfs " + stateFolder)
	t.Cleanup(func() { assert.NoError(t, syscall.Unmount(m.stateFile(""), syscall.MNT_DETACH)) })
	return m
}

// fillDisk leaves so many bytes free, and returns how to make room again.
func (m *machine) fillDisk(free int64) (makeRoom func()) {
	path := m.stateFile("filling")
	if err := os.WriteFile(path, make([]byte, 17<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		m.t.Fatalf("got %v, want a full disk", err)
	}
	assert.NoError(m.t, os.Truncate(path, assert.Must(os.Stat(path))(m.t).Size()-free))
	return func() { assert.NoError(m.t, os.Remove(path)) }
}

// keepDiskFull is a program that takes all room as soon as there is some.
func (m *machine) keepDiskFull() (makeRoom func()) {
	removeFilling := m.fillDisk(0)
	file := assert.Must(os.OpenFile(m.stateFile("filling"), os.O_WRONLY|os.O_APPEND, 0))(m.t)
	ctx, stop := context.WithCancel(m.t.Context())
	var filling sync.WaitGroup
	filling.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			_, _ = file.Write(make([]byte, 1<<20))
		}
	})
	m.t.Cleanup(filling.Wait)
	return func() {
		stop()
		filling.Wait()
		assert.NoError(m.t, file.Close())
		removeFilling()
	}
}

func (m *machine) isReady() bool {
	return statusOf(m.t.Context(), &http.Transport{DisableKeepAlives: true}, "http://127.0.0.1:3129/readyz") == http.StatusOK
}

func (m *machine) freeOnDisk() int64 {
	var volume syscall.Statfs_t
	assert.NoError(m.t, syscall.Statfs(m.stateFile(""), &volume))
	return int64(volume.Bavail) * volume.Bsize
}

// runStored is run for changes that must be on the disk when they are answered.
func (m *machine) runStored(script string, phrases ...string) {
	m.t.Helper()
	if out := m.run(script, phrases...); strings.Contains(out, "not stored") {
		m.t.Errorf("%s:\n%s", script, out)
	}
}

func TestOneSessionCannotFillTheDisk(t *testing.T) {
	m := newMachineWithSmallDisk(t)
	m.host("origin.example.com", testnet.Says("hello"))
	m.host("api.anthropic.com", func(http.ResponseWriter, *http.Request) { t.Error("a model request has left") })
	m.start()
	m.run("sandstile allow origin.example.com --always && sandstile deny '*.example.net' --always && sandstile session new flood && sandstile session new uploads")
	othersGoOn := func() {
		t.Helper()
		m.run(in("default", "curl -sS https://origin.example.com/")+" && sandstile health", "hello")
	}

	// Denied requests of the largest size, three times as many as the volume could keep.
	before, flood := m.freeOnDisk(), m.transportIn("flood")
	var workers sync.WaitGroup
	for worker := range 4 {
		workers.Go(func() {
			for n := range 5000 {
				address := fmt.Sprintf("http://%s%d-%d.example.net/%s", strings.Repeat(strings.Repeat("h", 55)+".", 4), worker, n, strings.Repeat("p", 2000))
				if status := statusOf(t.Context(), flood, address); status != http.StatusForbidden {
					t.Errorf("got %d, want 403", status)
					return
				}
			}
		})
	}
	workers.Wait()
	m.eventually(in("flood", "curl -sS https://origin.example.com/"+strings.Repeat("p", 2000)), "share of the disk", "session delete")
	m.run("sandstile log flood --outcome refused --json", "have no record of their own")
	if left := m.freeOnDisk(); left < before*4/10 {
		t.Errorf("the flood left %d of %d bytes, want about half", left, before)
	}
	othersGoOn()

	// Model requests that are larger than the volume.
	uploads, standIn := m.transportIn("uploads"), m.run(in("uploads", `printf %s "$ANTHROPIC_API_KEY"`))
	for range 3 {
		workers.Go(func() {
			body := strings.NewReader(`{"model":"made-up","system":"` + strings.Repeat("x", 20<<20))
			req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "https://api.anthropic.com/v1/messages", body)
			req.Header.Set("X-Api-Key", standIn)
			if err := wantAnswer(uploads.RoundTrip(req))(http.StatusServiceUnavailable, "no room"); err != nil {
				t.Error(err)
			}
		})
	}
	othersGoOn()
	workers.Wait()

	m.restart()
	othersGoOn()
	m.runStored("sandstile session end flood && sandstile session delete flood", "Deleted")
	if left := m.freeOnDisk(); left < before*8/10 {
		t.Errorf("%d of %d bytes are free after the deletion", left, before)
	}
	if log := m.run("cat serve.log"); strings.Contains(log, "disk is full") {
		t.Errorf("the disk was full:\n%s", log)
	}
}

func TestWhatMustWorkDoesOnADiskThatAnotherProgramKeepsFull(t *testing.T) {
	m := newMachineWithSmallDisk(t)
	m.host("origin.example.com", testnet.Says("hello"))
	m.start()
	m.run("sandstile allow origin.example.com --always && sandstile session new old && sandstile deny '*.example.net' --session old")
	old := m.transportIn("old")
	for n := range 2000 {
		statusOf(t.Context(), old, fmt.Sprintf("http://host%d.example.net/%s", n, strings.Repeat("p", 1000)))
	}
	m.run("sandstile log old --summary") // which waits for those records

	makeRoom := m.keepDiskFull()
	assert.Eventually(t, "/readyz to fail", func() bool { return !m.isReady() })
	m.runStored("sandstile deny bad.example.org --always")
	m.restart()
	m.runStored("sandstile session end old")
	m.kill()
	m.start()
	m.run("sandstile rules; sandstile session list", "bad.example.org", "ended")
	m.runStored("sandstile session delete old", "Deleted 2,000 records")

	makeRoom()
	assert.Eventually(t, "/readyz to pass", m.isReady)
	m.run(in("default", "curl -sS https://origin.example.com/")+" && sandstile backup whole.db", "hello", "Wrote")
}

func TestDeletingRecordsMendsAFullDisk(t *testing.T) {
	m := newMachineWithSmallDisk(t)
	m.host("origin.example.com", testnet.Says("hello"))
	m.start()
	m.run("sandstile allow origin.example.com --always && sandstile deny '*.example.net' --always")
	sandbox := m.transportIn("default")
	for n := range 3000 {
		statusOf(t.Context(), sandbox, fmt.Sprintf("http://host%d.example.net/%s", n, strings.Repeat("p", 1000)))
	}
	m.run("sandstile log --summary") // which waits for those records

	m.fillDisk(0)
	assert.Eventually(t, "/readyz to fail", func() bool { return !m.isReady() })
	m.write(configFile, "retention: 1s")
	m.runStored("sandstile reload")
	assert.Eventually(t, "/readyz to pass", m.isReady)
	m.eventually(in("default", "curl -sS https://origin.example.com/"), "hello")
}

func TestAFullDiskStopsRequestsUntilThereIsRoom(t *testing.T) {
	m := newMachineWithSmallDisk(t)
	var arrived sync.Map
	m.serve("origin.example.com", "http", &http.Server{Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { arrived.Store(r.URL.Path, true) })})
	// The state folder's volume will not do for a backup that fails, since the reserve may free room there.
	m.run("mkdir tiny && mount -t tmpfs -o size=16k tmpfs tiny")
	t.Cleanup(func() { assert.NoError(t, syscall.Unmount(filepath.Join(m.home, "tiny"), syscall.MNT_DETACH)) })
	m.host("secure.example.com", func(http.ResponseWriter, *http.Request) { t.Error("a request has left") })
	m.start()
	m.run("sandstile allow '*.example.com' --always")
	sandbox, want := m.transportIn("default"), map[string]int{}
	get := func() int {
		path := fmt.Sprint("/", len(want))
		want[path] = statusOf(t.Context(), sandbox, "http://origin.example.com"+path)
		return want[path]
	}

	for episode := 1; episode <= 2; episode++ {
		makeRoom := m.fillDisk(0)
		assert.Eventually(t, "/readyz to fail", func() bool { return !m.isReady() })
		for range 50 {
			if status := get(); status != http.StatusServiceUnavailable {
				t.Fatalf("got %d, want 503", status)
			}
		}
		m.run(in("default", "curl -sS -w '%{http_code}' https://secure.example.com/"), "disk is full", "503")
		m.wantFailure("sandstile health", "records cannot be written")
		m.run(fmt.Sprintf("sandstile backup copy-%d.db", episode), "Wrote")
		m.wantFailure("sandstile backup tiny/copy.db", "no space left")
		m.wantFailure("ls tiny/copy.db*")

		makeRoom()
		assert.Eventually(t, "/readyz to pass", m.isReady)
		if status := get(); status != http.StatusOK {
			t.Fatalf("got %d with room again, want 200", status)
		}
		if log := m.run("cat serve.log"); strings.Count(log, "new requests are refused") != episode || strings.Count(log, "has room again") != episode {
			t.Errorf("want the cause and its end once for each time that the disk was full:\n%s", log)
		}
	}

	m.restart()
	for record, err := range m.adminClient().Records(t.Context(), "default", api.Selection{Host: "origin.example.com"}, 0) {
		assert.NoError(t, err)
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

func TestChangesThatGiveAccessLeaveRoomToTakeItAway(t *testing.T) {
	m := newMachineWithSmallDisk(t)
	m.start()
	m.fillDisk(0)
	client, stored := m.adminClient(), 0
	for ; ; stored++ {
		rules := make([]string, 200)
		for i := range rules {
			rules[i] = fmt.Sprintf("GET host%d.example.org/%s", i, strings.Repeat("p", 200))
		}
		if _, err := client.OpenSession(t.Context(), api.SessionSpec{Name: fmt.Sprint("many-", stored), Allow: rules}); err != nil {
			assert.ErrorContains(t, err, "disk is full", "nothing was changed")
			break
		}
	}
	m.runStored("sandstile deny bad.example.org --always && sandstile session end default")
	m.restart()
	if kept := m.run("sandstile session list"); strings.Count(kept, "many-") != stored {
		t.Errorf("want the %d sessions that were acknowledged, and not the one that failed:\n%s", stored, kept)
	}
	m.run("sandstile rules", "bad.example.org")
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

	m.run(recipeIn(t, "reference/state.md", "Restoring"))
	m.start()
	m.run("sandstile rules", "kept.example.com")
}
