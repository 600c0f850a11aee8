//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// podMemoryLimit is the memory limit in deploy/kubernetes, in MiB.
const podMemoryLimit = 1024

// stallDownloads opens 16 sessions, each of which starts the given number of endless HTTP/2 downloads
// and accepts only their first window. It returns the sessions' names, and how many downloads reached
// the origin.
func (f *floodFixture) stallDownloads(downloads int) (sessions []string, reached int) {
	var sent, started atomic.Int64
	f.serveHTTPS("origin.test", func(w http.ResponseWriter, _ *http.Request) {
		started.Add(1)
		writeUntilError(w, &sent)
	})
	for i := range 16 {
		name := fmt.Sprint("stalled-", i)
		sessions = append(sessions, name)
		f.run("sandstile session new " + name + " --allow origin.test")
		f.useSession(f.sessionTransport(name))
		for left := downloads; left > 0; left -= 200 {
			h, err := f.connectH2("origin.test") // This fails once the session has used its share of memory.
			for j := 0; j < min(left, 200) && err == nil; j++ {
				_, err = h.get("origin.test")
			}
		}
	}
	f.waitUntilStalled(&sent)
	return sessions, int(started.Load())
}

// socketMemory returns the size of the data in serve's socket buffers, in MiB. A container's memory
// limit counts that too.
func (m *machine) socketMemory() int {
	sockets := regexp.MustCompile(`pid=` + strconv.Itoa(m.serveCmd.Process.Pid) + `,.*skmem:\(r(\d+),.*,w(\d+),`)
	var sum int
	for _, match := range sockets.FindAllStringSubmatch(m.run("ss -HOtnmp"), -1) {
		sum += assert.Must(strconv.Atoi(match[1]))(m.t) + assert.Must(strconv.Atoi(match[2]))(m.t)
	}
	return sum >> 20
}

func TestAFloodOfSessionsThatStopReading(t *testing.T) {
	for name, test := range map[string]struct{ downloads, total int }{
		"sixteen downloads each": {16, filter.DefaultTotalMemory},
		"more than fit":          {shortOrFull(40, 400), shortOrFull(128<<20, filter.DefaultTotalMemory)},
	} {
		t.Run(name, func(t *testing.T) {
			var config string
			if test.total != filter.DefaultTotalMemory {
				config = fmt.Sprintf("limits: {total_memory: %d}", test.total)
			}
			f := newFloodFixture(t, "", config)
			f.maxMemory = test.total >> 20
			f.runFlood(func() {
				sessions, reached := f.stallDownloads(test.downloads)
				resident, sockets := f.serveMemory("VmHWM"), f.socketMemory()
				t.Logf("%d downloads reached the origin, and %d MiB wait in sockets", reached, sockets)
				if sockets == 0 || resident+sockets >= podMemoryLimit {
					t.Errorf("serve took %d MiB and its sockets %d, want under %d together", resident, sockets, podMemoryLimit)
				}
				if test.downloads == 16 && reached != 16*16 {
					t.Errorf("%d downloads reached the origin, want all", reached)
				}
				for _, session := range sessions {
					f.run("sandstile session end " + session)
				}
			})
		})
	}
}

func TestContainerLimitLowersTotalMemory(t *testing.T) {
	m := newStoppedMachine(t)
	m.startEngine(sandbox.Docker)
	m.importImage("filter", []string{"sandstile"}, "")
	m.run(`docker run -d --name filter --network host --memory 160m --memory-swap 160m -v "$HOME:$HOME" -w "$HOME" \
		-e HOME -e SSL_CERT_FILE=system-roots.pem filter sandstile serve`)
	m.eventually("sandstile session list", "default")
	f := m.floodFixture()
	f.stallDownloads(40)
	assert.NoError(t, f.probeCalmSession())
	// The sessions above may always have found room by cutting each other's connections. One session
	// alone cannot, so it is refused in the end.
	for range 1000 {
		if _, err := f.connectH2("origin.test"); err != nil {
			break
		}
	}
	m.run("docker inspect -f '{{.State.Status}} {{.State.OOMKilled}}' filter", "running false")
	m.eventually(`for i in $(seq 0 15); do sandstile log stalled-$i --json; done`, "the proxy's 120 MiB of memory")
}
