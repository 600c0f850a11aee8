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

// newMachineWithSmallDisk returns a stopped machine whose state folder is a file system of 16 MiB.
func newMachineWithSmallDisk(t *testing.T) *machine {
	m := newStoppedMachine(t)
	m.run("mkdir -p " + stateFolder + " && mount -t tmpfs -o size=16m,mode=700 tmpfs " + stateFolder)
	t.Cleanup(func() { assert.NoError(t, syscall.Unmount(m.stateFile(""), syscall.MNT_DETACH)) })
	return m
}

// fillDisk fills the state folder's file system until only the given number of bytes is free. The
// returned function frees the space again.
func (m *machine) fillDisk(free int64) (makeRoom func()) {
	path := m.stateFile("filling")
	if err := os.WriteFile(path, make([]byte, 17<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		m.t.Fatalf("got %v, want a full disk", err)
	}
	assert.NoError(m.t, os.Truncate(path, assert.Must(os.Stat(path))(m.t).Size()-free))
	return func() { assert.NoError(m.t, os.Remove(path)) }
}

// keepDiskFull imitates another program that takes all space as soon as there is any. The returned
// function stops it, and frees the space.
func (m *machine) keepDiskFull() (makeRoom func()) {
	removeFiller := m.fillDisk(0)
	file := assert.Must(os.OpenFile(m.stateFile("filling"), os.O_WRONLY|os.O_APPEND, 0))(m.t)
	ctx, stop := context.WithCancel(m.t.Context())
	var writer sync.WaitGroup
	writer.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			_, _ = file.Write(make([]byte, 1<<20))
		}
	})
	m.t.Cleanup(writer.Wait)
	return func() {
		stop()
		writer.Wait()
		assert.NoError(m.t, file.Close())
		removeFiller()
	}
}

func (m *machine) isReady() bool {
	return getStatus(m.t.Context(), &http.Transport{DisableKeepAlives: true}, "http://127.0.0.1:3129/readyz") == http.StatusOK
}

func (m *machine) freeDiskSpace() int64 {
	var volume syscall.Statfs_t
	assert.NoError(m.t, syscall.Statfs(m.stateFile(""), &volume))
	return int64(volume.Bavail) * volume.Bsize
}

// runAndAssertStored is like run, for changes that must be on the disk when the command returns.
func (m *machine) runAndAssertStored(script string, phrases ...string) {
	m.t.Helper()
	if out := m.run(script, phrases...); strings.Contains(out, "not stored") {
		m.t.Errorf("%s:\n%s", script, out)
	}
}

func TestOneSessionCannotFillDisk(t *testing.T) {
	m := newMachineWithSmallDisk(t)
	m.serveHTTPS("origin.example.com", testnet.TextHandler("hello"))
	m.serveHTTPS("api.anthropic.com", func(http.ResponseWriter, *http.Request) { t.Error("a model request was forwarded") })
	m.startServe()
	m.run("sandstile allow origin.example.com --always && sandstile deny '*.example.net' --always && sandstile session new flood && sandstile session new uploads")
	assertOthersWork := func() {
		t.Helper()
		m.run(inSession("default", "curl -sS https://origin.example.com/")+" && sandstile health", "hello")
	}

	// One session sends denied requests of the largest size, three times as many as the disk can hold.
	before := m.freeDiskSpace()
	flood := m.sessionTransport("flood")
	var workers sync.WaitGroup
	for worker := range 4 {
		workers.Go(func() {
			for n := range 5000 {
				address := fmt.Sprintf("http://%s%d-%d.example.net/%s", strings.Repeat(strings.Repeat("h", 55)+".", 4), worker, n, strings.Repeat("p", 2000))
				if status := getStatus(t.Context(), flood, address); status != http.StatusForbidden {
					t.Errorf("got %d, want 403", status)
					return
				}
			}
		})
	}
	workers.Wait()
	m.eventually(inSession("flood", "curl -sS https://origin.example.com/"+strings.Repeat("p", 2000)), "share of the disk", "session delete")
	m.run("sandstile log flood --outcome refused --json", "have no record of their own")
	if left := m.freeDiskSpace(); left < before*4/10 {
		t.Errorf("the flood left %d of %d bytes, want about half", left, before)
	}
	assertOthersWork()

	// Another session sends model requests that are larger than the disk.
	uploads := m.sessionTransport("uploads")
	standIn := m.sessionVariable("uploads", "ANTHROPIC_API_KEY")
	for range 3 {
		workers.Go(func() {
			body := strings.NewReader(`{"model":"made-up","system":"` + strings.Repeat("x", 20<<20))
			req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "https://api.anthropic.com/v1/messages", body)
			req.Header.Set("X-Api-Key", standIn)
			if err := checkResponse(uploads.RoundTrip(req))(http.StatusServiceUnavailable, "no room"); err != nil {
				t.Error(err)
			}
		})
	}
	assertOthersWork()
	workers.Wait()

	m.restartServe()
	assertOthersWork()
	m.runAndAssertStored("sandstile session end flood && sandstile session delete flood", "Deleted")
	if left := m.freeDiskSpace(); left < before*8/10 {
		t.Errorf("%d of %d bytes are free after the deletion", left, before)
	}
	if log := m.run("cat serve.log"); strings.Contains(log, "disk is full") {
		t.Errorf("the disk was full:\n%s", log)
	}
}

func TestRevokingAndDeletingWorkWhileDiskStaysFull(t *testing.T) {
	m := newMachineWithSmallDisk(t)
	m.serveHTTPS("origin.example.com", testnet.TextHandler("hello"))
	m.startServe()
	m.run("sandstile allow origin.example.com --always && sandstile session new old && sandstile deny '*.example.net' --session old")
	old := m.sessionTransport("old")
	for n := range 2000 {
		getStatus(t.Context(), old, fmt.Sprintf("http://host%d.example.net/%s", n, strings.Repeat("p", 1000)))
	}
	m.run("sandstile log old --summary") // This waits until those records are stored.

	makeRoom := m.keepDiskFull()
	assert.Eventually(t, "/readyz to fail", func() bool { return !m.isReady() })
	m.runAndAssertStored("sandstile deny bad.example.org --always")
	m.restartServe()
	m.runAndAssertStored("sandstile session end old")
	m.killServe()
	m.startServe()
	m.run("sandstile rules; sandstile session list", "bad.example.org", "ended")
	m.runAndAssertStored("sandstile session delete old", "Deleted 2,000 records")

	makeRoom()
	assert.Eventually(t, "/readyz to pass", m.isReady)
	m.run(inSession("default", "curl -sS https://origin.example.com/")+" && sandstile backup whole.db", "hello", "Wrote")
}

func TestShorterRetentionFreesFullDisk(t *testing.T) {
	m := newMachineWithSmallDisk(t)
	m.serveHTTPS("origin.example.com", testnet.TextHandler("hello"))
	m.startServe()
	m.run("sandstile allow origin.example.com --always && sandstile deny '*.example.net' --always")
	transport := m.sessionTransport("default")
	for n := range 3000 {
		getStatus(t.Context(), transport, fmt.Sprintf("http://host%d.example.net/%s", n, strings.Repeat("p", 1000)))
	}
	m.run("sandstile log --summary") // This waits until those records are stored.

	m.fillDisk(0)
	assert.Eventually(t, "/readyz to fail", func() bool { return !m.isReady() })
	m.writeFile(configFile, "retention: 1s")
	m.runAndAssertStored("sandstile reload")
	assert.Eventually(t, "/readyz to pass", m.isReady)
	m.eventually(inSession("default", "curl -sS https://origin.example.com/"), "hello")
}

func TestFullDiskStopsRequestsUntilSpaceIsFree(t *testing.T) {
	m := newMachineWithSmallDisk(t)
	var arrived sync.Map
	m.serveHost("origin.example.com", "http", &http.Server{Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { arrived.Store(r.URL.Path, true) })})
	// The backup that must fail gets a disk of its own. On the state folder's disk it could succeed,
	// because serve may release the space that it has reserved there.
	m.run("mkdir tiny && mount -t tmpfs -o size=16k tmpfs tiny")
	t.Cleanup(func() { assert.NoError(t, syscall.Unmount(filepath.Join(m.home, "tiny"), syscall.MNT_DETACH)) })
	m.serveHTTPS("secure.example.com", func(http.ResponseWriter, *http.Request) { t.Error("a request was forwarded") })
	m.startServe()
	m.run("sandstile allow '*.example.com' --always")
	transport := m.sessionTransport("default")
	want := map[string]int{} // the status of each request, by its path
	get := func() int {
		path := fmt.Sprint("/", len(want))
		want[path] = getStatus(t.Context(), transport, "http://origin.example.com"+path)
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
		m.run(inSession("default", "curl -sS -w '%{http_code}' https://secure.example.com/"), "disk is full", "503")
		m.runFailing("sandstile health", "records cannot be written")
		m.run(fmt.Sprintf("sandstile backup copy-%d.db", episode), "Wrote")
		m.runFailing("sandstile backup tiny/copy.db", "no space left")
		m.runFailing("ls tiny/copy.db*")

		makeRoom()
		assert.Eventually(t, "/readyz to pass", m.isReady)
		if status := get(); status != http.StatusOK {
			t.Fatalf("got %d with room again, want 200", status)
		}
		if log := m.run("cat serve.log"); strings.Count(log, "new requests are refused") != episode || strings.Count(log, "has room again") != episode {
			t.Errorf("want the cause and its end once for each time that the disk was full:\n%s", log)
		}
	}

	m.restartServe()
	for record, err := range m.adminClient().Records(t.Context(), "default", api.RecordFilter{Host: "origin.example.com"}, 0) {
		assert.NoError(t, err)
		if _, forwarded := arrived.Load(record.Path); record.Status != want[record.Path] || forwarded != (record.Status == http.StatusOK) {
			t.Errorf("got %+v for a request that got %d; it was forwarded: %t", record, want[record.Path], forwarded)
		}
		delete(want, record.Path)
	}
	if len(want) > 0 {
		t.Errorf("these requests have no record: %v", want)
	}
	m.run("sandstile backup whole.db", "Wrote")
}

func TestGrantingAccessLeavesDiskSpaceToRevokeIt(t *testing.T) {
	m := newMachineWithSmallDisk(t)
	m.startServe()
	m.fillDisk(0)
	admin := m.adminClient()
	var stored int
	for ; ; stored++ {
		rules := make([]string, 200)
		for i := range rules {
			rules[i] = fmt.Sprintf("GET host%d.example.org/%s", i, strings.Repeat("p", 200))
		}
		if _, err := admin.OpenSession(t.Context(), api.SessionSpec{Name: fmt.Sprint("many-", stored), Allow: rules}); err != nil {
			assert.ErrorContains(t, err, "disk is full", "nothing was changed")
			break
		}
	}
	m.runAndAssertStored("sandstile deny bad.example.org --always && sandstile session end default")
	m.restartServe()
	if list := m.run("sandstile session list"); strings.Count(list, "many-") != stored {
		t.Errorf("want the %d sessions that were acknowledged, and not the one that failed:\n%s", stored, list)
	}
	m.run("sandstile rules", "bad.example.org")
}

func TestFirstStartOnFullDiskLeavesUsableState(t *testing.T) {
	m := newMachineWithSmallDisk(t)
	for free := int64(0); free <= 64<<10; free += shortOrFull[int64](32<<10, 4<<10) {
		m.run("rm -f " + stateFolder + "/*")
		makeRoom := m.fillDisk(free)
		m.runFailing("timeout 20 sandstile serve", "sandstile.db", "disk")
		makeRoom()
		m.startServe()
		m.stopServe()
	}
}

func TestDamagedDatabaseStopsStartUntilBackupIsRestored(t *testing.T) {
	m := newMachine(t)
	m.run("sandstile allow kept.example.com --always && sandstile backup backup.db")
	m.killServe()
	const checksums = "cd " + stateFolder + " && sha256sum sandstile.db sandstile.db-wal"
	m.run("truncate -s 0 " + stateFolder + "/sandstile.db")
	before := m.run(checksums)
	m.runFailing("timeout 20 sandstile serve", "sandstile.db: it is damaged", "restore a backup")
	m.run(checksums, before)

	m.run(manualSnippet(t, "reference/state.md", "Restoring"))
	m.startServe()
	m.run("sandstile rules", "kept.example.com")
}
