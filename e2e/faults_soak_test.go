//go:build e2e

package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// A soakTraffic is one kind of request in the soak test. Each request has a unique number in its path,
// unless it is sent through a tunnel of its own.
type soakTraffic struct {
	transport   *http.Transport
	method, url string
	body        string
}

func TestSoakKeepsMemoryFlatAndRecordsEachRequestOnce(t *testing.T) {
	const workers, samples = 8, 10
	duration := shortOrFull(5*time.Second, 10*time.Minute)
	m := newStoppedMachine(t)
	m.writeFile(configFile, `{hold: 20ms, allow: [plain.test, secure.test, TUNNEL tunnel.test, "GET paths.test/*"], deny: [denied.test],
		credentials: [{name: claude, profile: claude-api-key, env: ANTHROPIC_API_KEY, routes: ["POST api.anthropic.com/v1/messages/*"]}]}`)
	m.startServe()
	reply := func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = io.WriteString(w, `{"usage":{"input_tokens":1},"text":"`+strings.Repeat("x ", 1<<(len(r.URL.Path)%14))+`"}`)
	}
	for name, scheme := range map[string]string{"plain.test": "http", "changing.test": "http", "secure.test": "https", "tunnel.test": "https", "paths.test": "https", "api.anthropic.com": "https"} {
		m.serveHost(name, scheme, &http.Server{Handler: http.HandlerFunc(reply)})
	}

	keepAlive := m.sessionTransport("default")
	oneShot := m.sessionTransport("default")
	socks := m.sessionTransport("default")
	proxy := *assert.Must(socks.Proxy(nil))(t)
	proxy.Scheme = "socks5h"
	socks.Proxy = http.ProxyURL(&proxy)
	for _, transport := range []*http.Transport{oneShot, socks} {
		transport.ForceAttemptHTTP2 = false // With HTTP/2, a transport opens spare tunnels.
		transport.DisableKeepAlives = true
	}
	kinds := []soakTraffic{
		{keepAlive, "GET", "http://plain.test/", ""},
		{keepAlive, "POST", "http://changing.test/", "x"},
		{keepAlive, "GET", "http://denied.test/", ""},
		{keepAlive, "GET", "http://10.0.0.1/", ""},
		{keepAlive, "GET", "https://paths.test/", ""},
		{keepAlive, "POST", "http://paths.test/", "x"},
		{keepAlive, "POST", "https://api.anthropic.com/v1/messages/", `{"system":"` + strings.Repeat("x", 100_000) + `"}`},
		{keepAlive, "POST", "https://secure.test/", strings.Repeat("x", 100_000)},
		{oneShot, "GET", "https://tunnel.test/", ""},
		{socks, "GET", "https://tunnel.test/", ""},
	}
	standIn := m.sessionVariable("default", "ANTHROPIC_API_KEY")

	var sent, tunnels atomic.Int64
	oneShot.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		tunnels.Add(1)
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	socks.DialContext = oneShot.DialContext
	var done atomic.Bool
	var running sync.WaitGroup
	for seed := range uint64(workers) {
		random := rand.New(rand.NewPCG(seed, 0))
		running.Go(func() {
			for ; !done.Load(); time.Sleep(5 * time.Millisecond) {
				if kind := kinds[random.IntN(len(kinds))]; kind.transport == keepAlive {
					kind.send(t, sent.Add(1), standIn)
				} else {
					kind.send(t, 0, standIn)
				}
			}
		})
	}
	running.Go(func() {
		for !done.Load() {
			const change = `id=$(sandstile allow changing.test --always --json | cut -d'"' -f4) && sleep 0.3 && sandstile rules remove $id && sandstile reload && sleep 0.3`
			if out, err := m.command(change).CombinedOutput(); err != nil {
				t.Errorf("%v: %s", err, out)
				return
			}
		}
	})
	var memory []int
	for range samples {
		time.Sleep(duration / samples)
		memory = append(memory, m.serveMemory("VmRSS"))
	}
	done.Store(true)
	running.Wait()

	t.Logf("%d requests and %d tunnels in %v; memory in MiB: %v", sent.Load(), tunnels.Load(), duration, memory)
	if early, late := slices.Max(memory[:samples/2]), slices.Min(memory[samples*4/5:]); late > early+shortOrFull(50, 10) {
		t.Errorf("memory rose from %d to %d MiB", early, late)
	}
	m.restartServe() // A graceful stop completes every record.
	m.assertOneRecordEach(sent.Load(), tunnels.Load())
}

// send makes one request. It hides the body's length, so that the transport never retries it.
func (kind soakTraffic) send(t *testing.T, number int64, standIn string) {
	req, _ := http.NewRequestWithContext(t.Context(), kind.method, fmt.Sprint(kind.url, number), io.MultiReader(strings.NewReader(kind.body)))
	req.Header.Set("X-Api-Key", standIn)
	res, err := kind.transport.RoundTrip(req)
	if err == nil {
		_, err = io.Copy(io.Discard, res.Body)
		_ = res.Body.Close()
	}
	// Requests to changing.test may fail, because its rule is removed while they are in progress.
	if err != nil && req.URL.Host != "changing.test" {
		t.Errorf("%s %s: %v", kind.method, req.URL, err)
	}
}

// assertOneRecordEach checks that the default session has exactly one finished record for each
// numbered request and each tunnel.
func (m *machine) assertOneRecordEach(requests, tunnels int64) {
	log := m.command("sandstile log --json")
	lines := bufio.NewScanner(assert.Must(log.StdoutPipe())(m.t))
	assert.NoError(m.t, log.Start())
	seen, outcomes := map[string]bool{}, map[string]int{}
	for lines.Scan() {
		var record api.Record
		assert.NoError(m.t, json.Unmarshal(lines.Bytes(), &record))
		outcomes[string(record.Outcome)]++
		switch number := record.Path[strings.LastIndexByte(record.Path, '/')+1:]; {
		case record.Open, seen[number]:
			m.t.Fatalf("this record is open, or the second for its request: %+v", record)
		case record.Host == "tunnel.test" && record.Kind == filter.KindTunnel:
			tunnels--
		default:
			seen[number] = true
		}
	}
	assert.NoError(m.t, log.Wait())
	m.t.Log(outcomes)
	if int64(len(seen)) != requests || tunnels != 0 || len(outcomes) < 3 {
		m.t.Errorf("%d of %d requests are recorded, and %d tunnels are not", len(seen), requests, tunnels)
	}
}
