//go:build e2e

package e2e

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// maxFloodMemory is the resident memory that serve may use while one session floods it, in MiB.
const maxFloodMemory = 300

// A floodFixture is a machine whose default session floods serve, while the session "calm" must
// keep working.
type floodFixture struct {
	*machine
	flooding, calm *http.Transport // the transports of the two sessions
	authorization  string          // the flooding session's Proxy-Authorization header line
	adminToken     string
	maxMemory      int // in MiB

	mu    sync.Mutex
	conns []net.Conn // the connections that dial has opened
}

// newFloodFixture starts serve with a configuration, under the given arguments of ulimit.
func newFloodFixture(t *testing.T, ulimit, config string) *floodFixture {
	m := newStoppedMachine(t)
	m.ulimit = ulimit
	m.writeFile(configFile, config)
	m.startServe()
	return m.floodFixture()
}

// floodFixture returns a fixture for a machine on which serve is already running.
func (m *machine) floodFixture() *floodFixture {
	f := &floodFixture{machine: m, maxMemory: maxFloodMemory}
	f.serveHTTPS("calm.test", testnet.TextHandler("calm"))
	f.run("sandstile session new calm --allow calm.test")
	f.flooding, f.calm = f.sessionTransport("default"), f.sessionTransport("calm")
	f.calm.DisableKeepAlives = true
	f.useSession(f.flooding)
	f.adminToken = strings.TrimSpace(f.run("cat .local/state/sandstile/admin-token"))
	f.t.Cleanup(f.closeConns)
	return f
}

// useSession makes later raw connections authenticate as the session of a transport.
func (f *floodFixture) useSession(transport *http.Transport) {
	user := assert.Must(transport.Proxy(nil))(f.t).User
	f.authorization = "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(user.String())) + "\r\n"
}

// runFlood calls flood, during which the calm session and the admin API must keep answering.
// Afterwards it checks that serve stayed within maxMemory, and that serve releases its descriptors.
func (f *floodFixture) runFlood(flood func()) {
	f.t.Helper()
	before := f.serveDescriptors()
	ctx, stop := context.WithCancel(f.t.Context())
	var probes sync.WaitGroup
	defer probes.Wait()
	defer stop()
	var calm, admin []time.Duration
	probes.Go(func() { calm = f.probeUntilDone(ctx, f.probeCalmSession) })
	probes.Go(func() { admin = f.probeUntilDone(ctx, f.probeAdminAPI) })
	flood()
	stop()
	probes.Wait()

	peak := f.serveMemory("VmHWM")
	f.t.Logf("peak %d MiB; calm session: median %s, slowest %s; admin API: median %s, slowest %s",
		peak, calm[len(calm)/2], slices.Max(calm), admin[len(admin)/2], slices.Max(admin))
	if peak >= f.maxMemory {
		f.t.Errorf("serve took %d MiB, want under %d", peak, f.maxMemory)
	}
	f.closeConns()
	f.run("sandstile session end default") // This also closes the session's idle connections to origins.
	const databaseConns = 16               // The database's connection pool may have grown.
	assert.Eventually(f.t, "the descriptors to be closed", func() bool { return f.serveDescriptors() <= before+databaseConns })
}

// probeUntilDone repeats probe until ctx ends and then once more, and returns the sorted latencies.
func (f *floodFixture) probeUntilDone(ctx context.Context, probe func() error) (latencies []time.Duration) {
	for last := false; !last; time.Sleep(20 * time.Millisecond) {
		last = ctx.Err() != nil
		start := time.Now()
		if err := probe(); err != nil {
			f.t.Errorf("a request beside the flood failed: %v", err)
			last = true
		}
		latencies = append(latencies, time.Since(start).Round(time.Millisecond))
	}
	slices.Sort(latencies)
	return latencies
}

func (f *floodFixture) probeCalmSession() error {
	return checkResponse(f.request(f.calm, "GET https://calm.test/", nil))(http.StatusOK, "calm")
}

func (f *floodFixture) probeAdminAPI() error {
	res, err := f.request(&http.Transport{DisableKeepAlives: true}, "GET http://127.0.0.1:3129/v1/sessions/calm/requests?limit=1", nil, "Authorization", "Bearer "+f.adminToken)
	return checkResponse(res, err)(http.StatusOK, "items")
}

// concurrently calls work with each number below count, up to 32 at once. An error ends the test.
func (f *floodFixture) concurrently(count int, work func(i int) error) {
	f.t.Helper()
	group, ctx := errgroup.WithContext(f.t.Context())
	group.SetLimit(32)
	for i := 0; i < count && ctx.Err() == nil; i++ {
		group.Go(func() error { return work(i) })
	}
	assert.NoError(f.t, group.Wait())
}

// serveTCP calls handle for each connection to a port of origin.test.
func (f *floodFixture) serveTCP(port string, handle func(net.Conn)) {
	listener := assert.Must(new(net.ListenConfig).Listen(f.t.Context(), "tcp", f.Addr("origin.test").String()+":"+port))(f.t)
	f.t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				handle(conn)
			}()
		}
	}()
}

// echoBytes sends back all that it reads. The wrappers keep io.CopyBuffer from splicing, which
// would take a pipe for each connection.
func echoBytes(conn net.Conn) {
	_, _ = io.CopyBuffer(struct{ io.Writer }{conn}, struct{ io.Reader }{conn}, make([]byte, 16<<10))
}

// waitUntilIdle returns once serve has accepted every connection, and its memory has stopped growing.
func (f *floodFixture) waitUntilIdle() {
	assert.NoError(f.t, f.probeCalmSession()) // This connection queues behind the flood's.
	assert.NoError(f.t, f.probeAdminAPI())
	for last := 0; last != f.serveMemory("VmHWM"); time.Sleep(300 * time.Millisecond) {
		last = f.serveMemory("VmHWM")
	}
}

// waitUntilStalled returns once the counter has started to rise and then stopped.
func (f *floodFixture) waitUntilStalled(progress *atomic.Int64) {
	assert.Eventually(f.t, "the flood to begin", func() bool { return progress.Load() > 0 })
	for last := int64(0); last != progress.Load(); time.Sleep(500 * time.Millisecond) {
		last = progress.Load()
	}
}

// manyHeaders is 60 KiB of short header lines, which take far more memory once they are parsed.
var manyHeaders = func() string {
	var lines strings.Builder
	for i := 0; lines.Len() < 60<<10; i++ {
		fmt.Fprintf(&lines, "h%x: x\r\n", i)
	}
	return lines.String()
}()

// writeUntilError writes blocks of zeros until a write fails, and counts the writes.
func writeUntilError(w io.Writer, writes *atomic.Int64) {
	block := make([]byte, 32<<10)
	for {
		_, err := w.Write(block)
		writes.Add(1)
		if err != nil {
			return
		}
	}
}
