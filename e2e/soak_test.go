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
	"net/url"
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

// A soakWay is one kind of traffic. Each request has a number in its path, unless it is
// in a tunnel of its own.
type soakWay struct {
	transport   *http.Transport
	method, url string
	body        string
}

func TestASoakOfMixedTrafficHasFlatMemoryAndOneRecordForEachRequest(t *testing.T) {
	const workers, samples = 8, 10
	length := sized(5*time.Second, 10*time.Minute)
	m := newStoppedMachine(t)
	m.write(configFile, `{hold: 20ms, allow: [plain.test, secure.test, TUNNEL tunnel.test, "GET paths.test/*"], deny: [denied.test],
		credentials: [{name: claude, profile: claude-api-key, env: ANTHROPIC_API_KEY, routes: ["POST api.anthropic.com/v1/messages/*"]}]}`)
	m.start()
	reply := func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = io.WriteString(w, `{"usage":{"input_tokens":1},"text":"`+strings.Repeat("x ", 1<<(len(r.URL.Path)%14))+`"}`)
	}
	for name, scheme := range map[string]string{"plain.test": "http", "changing.test": "http", "secure.test": "https", "tunnel.test": "https", "paths.test": "https", "api.anthropic.com": "https"} {
		m.serve(name, scheme, &http.Server{Handler: http.HandlerFunc(reply)})
	}

	kept, single, socks := m.transportIn("default"), m.transportIn("default"), m.transportIn("default")
	proxy := *assert.Must(socks.Proxy(nil))(t)
	proxy.Scheme = "socks5h"
	single.ForceAttemptHTTP2, socks.ForceAttemptHTTP2 = false, false // which would open tunnels to spare
	single.DisableKeepAlives, socks.DisableKeepAlives, socks.Proxy = true, true, http.ProxyURL(&proxy)
	ways := []soakWay{
		{kept, "GET", "http://plain.test/", ""}, {kept, "POST", "http://changing.test/", "x"}, {kept, "GET", "http://denied.test/", ""},
		{kept, "GET", "http://10.0.0.1/", ""}, {kept, "GET", "https://paths.test/", ""}, {kept, "POST", "http://paths.test/", "x"},
		{kept, "POST", "https://api.anthropic.com/v1/messages/", `{"system":"` + strings.Repeat("x", 100_000) + `"}`},
		{kept, "POST", "https://secure.test/", strings.Repeat("x", 100_000)},
		{single, "GET", "https://tunnel.test/", ""}, {socks, "GET", "https://tunnel.test/", ""},
	}
	standIn := m.run(in("default", `printf %s "$ANTHROPIC_API_KEY"`))

	var sent, tunnels atomic.Int64
	single.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		tunnels.Add(1)
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	socks.DialContext = single.DialContext
	var done atomic.Bool
	var running sync.WaitGroup
	for seed := range uint64(workers) {
		random := rand.New(rand.NewPCG(seed, 0))
		running.Go(func() {
			for ; !done.Load(); time.Sleep(5 * time.Millisecond) {
				if way := ways[random.IntN(len(ways))]; way.transport == kept {
					way.send(t, sent.Add(1), standIn)
				} else {
					way.send(t, 0, standIn)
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
		time.Sleep(length / samples)
		memory = append(memory, m.memory("VmRSS"))
	}
	done.Store(true)
	running.Wait()

	t.Logf("%d requests and %d tunnels in %v; memory in MiB: %v", sent.Load(), tunnels.Load(), length, memory)
	if early, late := slices.Max(memory[:samples/2]), slices.Min(memory[samples*4/5:]); late > early+sized(50, 10) {
		t.Errorf("memory rose from %d to %d MiB", early, late)
	}
	m.restart() // which completes every record
	m.wantOneRecordEach(sent.Load(), tunnels.Load())
}

// send hides the body's length, so that the transport never sends a request twice.
func (way soakWay) send(t *testing.T, number int64, standIn string) {
	req, _ := http.NewRequestWithContext(t.Context(), way.method, fmt.Sprint(way.url, number), io.MultiReader(strings.NewReader(way.body)))
	req.Header.Set("X-Api-Key", standIn)
	res, err := way.transport.RoundTrip(req)
	if err == nil {
		_, err = io.Copy(io.Discard, res.Body)
		_ = res.Body.Close()
	}
	if address, _ := url.Parse(way.url); err != nil && address.Host != "changing.test" { // whose rule goes while requests are under way
		t.Errorf("%s %s: %v", way.method, req.URL, err)
	}
}

func (m *machine) wantOneRecordEach(requests, tunnels int64) {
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
	if m.t.Log(outcomes); int64(len(seen)) != requests || tunnels != 0 || len(outcomes) < 3 {
		m.t.Errorf("%d of %d requests are recorded, and %d tunnels are not", len(seen), requests, tunnels)
	}
}
