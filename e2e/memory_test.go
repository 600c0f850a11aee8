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

// podLimit is the memory limit in deploy/kubernetes, in MiB.
const podLimit = 1024

// stopReadingInSixteenSessions has each start that many endless h2 downloads, and take only their
// first window. It returns the sessions' names, and how many downloads reached the origin.
func (s *siege) stopReadingInSixteenSessions(downloads int) (sessions []string, reached int) {
	var sent, started atomic.Int64
	block := make([]byte, 32<<10)
	s.host("origin.test", func(w http.ResponseWriter, _ *http.Request) {
		started.Add(1)
		for err := error(nil); err == nil; sent.Add(1) {
			_, err = w.Write(block)
		}
	})
	for i := range 16 {
		name := fmt.Sprint("stalled-", i)
		sessions = append(sessions, name)
		s.run("sandstile session new " + name + " --allow origin.test")
		s.actAs(s.transportIn(name))
		for left := downloads; left > 0; left -= 200 {
			h, err := s.h2("origin.test") // which is refused once the session has its share
			for j := 0; j < min(left, 200) && err == nil; j++ {
				_, err = h.get("origin.test")
			}
		}
	}
	s.awaitStandstill(&sent)
	return sessions, int(started.Load())
}

// socketMemory returns what waits in serve's sockets, in MiB. A container's limit counts that too.
func (m *machine) socketMemory() int {
	sockets := regexp.MustCompile(`pid=` + strconv.Itoa(m.server.Process.Pid) + `,.*skmem:\(r(\d+),.*,w(\d+),`)
	var sum int
	for _, match := range sockets.FindAllStringSubmatch(m.run("ss -HOtnmp"), -1) {
		sum += assert.Must(strconv.Atoi(match[1]))(m.t) + assert.Must(strconv.Atoi(match[2]))(m.t)
	}
	return sum >> 20
}

func TestAFloodOfSessionsThatStopReading(t *testing.T) {
	for name, c := range map[string]struct{ downloads, total int }{
		"sixteen downloads each": {16, filter.DefaultTotalMemory},
		"more than fit":          {sized(40, 400), sized(128<<20, filter.DefaultTotalMemory)},
	} {
		t.Run(name, func(t *testing.T) {
			var config string
			if c.total != filter.DefaultTotalMemory {
				config = fmt.Sprintf("limits: {total_memory: %d}", c.total)
			}
			s := newSiege(t, "", config)
			s.maxMemory = c.total >> 20
			s.withstand(func() {
				sessions, reached := s.stopReadingInSixteenSessions(c.downloads)
				resident, sockets := s.memory("VmHWM"), s.socketMemory()
				t.Logf("%d downloads reached the origin, and %d MiB wait in sockets", reached, sockets)
				if sockets == 0 || resident+sockets >= podLimit {
					t.Errorf("serve took %d MiB and its sockets %d, want under %d together", resident, sockets, podLimit)
				}
				if c.downloads == 16 && reached != 16*16 {
					t.Errorf("%d downloads reached the origin, want all", reached)
				}
				for _, session := range sessions {
					s.run("sandstile session end " + session)
				}
			})
		})
	}
}

func TestAContainersLimitLowersTheTotalOfMemory(t *testing.T) {
	m := newStoppedMachine(t)
	m.startEngine(sandbox.Docker)
	m.importImage("filter", []string{"sandstile"}, "")
	m.run(`docker run -d --name filter --network host --memory 160m --memory-swap 160m -v "$HOME:$HOME" -w "$HOME" \
		-e HOME -e SSL_CERT_FILE=system-roots.pem filter sandstile serve`)
	m.eventually("sandstile session list", "default")
	s := m.besiege()
	s.stopReadingInSixteenSessions(40)
	assert.NoError(t, s.askCalm())
	m.run("docker inspect -f '{{.State.Status}} {{.State.OOMKilled}}' filter", "running false")
	m.eventually(`for i in $(seq 0 15); do sandstile log stalled-$i --json; done`, "the proxy's 120 MiB of memory")
}
