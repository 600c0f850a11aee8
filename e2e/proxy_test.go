//go:build e2e

package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestHeldRequestFinishesAfterDecisionThatSurvivesRestart(t *testing.T) {
	m := newMachine(t)
	m.serveHTTPS("new.example.com", testnet.TextHandler("hello"))
	var out strings.Builder
	held := m.command(inSession("default", "curl -sS https://new.example.com/"))
	held.Stdout = &out
	assert.NoError(t, held.Start())
	m.eventually("sandstile pending", "new.example.com")
	m.AssertNoTraffic()

	m.run("sandstile allow new.example.com --session default")
	if err := held.Wait(); err != nil || out.String() != "hello" {
		t.Errorf("curl gave %q, %v", out.String(), err)
	}
	if lookups := slices.Compact(m.Lookups()); !slices.Equal(lookups, []string{"new.example.com"}) {
		t.Errorf("looked up %q, want no search domain", lookups)
	}

	m.run("sandstile session new other --hold 0s")
	m.run(inSession("other", "curl -sSi https://new.example.com/"), "403", "sandstile allow 'READ new.example.com' --session other")
	m.run(inSession("other", "curl -sS -d x http://new.example.com/"), "sandstile allow new.example.com --session other")
	m.run("sandstile session new unseen --hold 0s --inspect=false")
	m.run(inSession("unseen", "! curl -sSv https://new.example.com/"), "403", "sandstile allow new.example.com --session unseen")
	m.run("sandstile allow new.example.com --always && sandstile env other >before")

	m.restartServe()
	m.run(". ./before && curl -sS https://new.example.com/", "hello")
	m.run("sandstile log other", "blocked  not_allowed", "allowed")
}

func TestCurlStreamsMaskedEventsFromProvider(t *testing.T) {
	m := newMachine(t)
	// The provider sends the next event only after curl has received the last, so buffering would hang.
	received := make(chan struct{})
	m.serveHTTPS("api.anthropic.com", func(w http.ResponseWriter, r *http.Request) {
		for i := range 3 {
			fmt.Fprintf(w, "data: %d %t %s\n\n", i, r.Header.Get("X-Api-Key") == realKey, r.Header.Get("X-Api-Key"))
			_ = http.NewResponseController(w).Flush()
			select {
			case <-received:
			case <-r.Context().Done():
			}
		}
	})

	for _, version := range []string{"--http1.1", "--http2"} {
		curl := m.command(inSession("default", `exec curl -sSN -m 20 `+version+` -d '{}' -H "x-api-key: $ANTHROPIC_API_KEY" https://api.anthropic.com/v1/messages`))
		events := bufio.NewReader(assert.Must(curl.StdoutPipe())(t))
		assert.NoError(t, curl.Start())
		for i := range 3 {
			want := fmt.Sprintf("data: %d true %s\n\n", i, strings.Repeat("*", len(realKey)))
			got := make([]byte, len(want))
			if _, err := io.ReadFull(events, got); err != nil || string(got) != want {
				t.Fatalf("with %s got %q, %v, want %q", version, got, err, want)
			}
			received <- struct{}{}
		}
		assert.NoError(t, curl.Wait())
	}

	m.eventually(`curl -sS -H "Authorization: Bearer $(cat .local/state/sandstile/admin-token)" http://127.0.0.1:3129/metrics`,
		`sandstile_requests_total{kind="intercepted",outcome="allowed",reason=""} 2`)
	m.run("sandstile log --json && ! grep -rF "+realKey+" .", `"credential":"claude"`)
}

func TestNoReservedAddressIsDialled(t *testing.T) {
	m := newMachine(t)
	// Every address in this namespace leads to this listener.
	listener := assert.Must(new(net.ListenConfig).Listen(t.Context(), "tcp", ":8080"))(t)
	server := &http.Server{Handler: testnet.TextHandler("reached")}
	go func() { _ = server.Serve(listener) }()
	defer server.Close()

	m.run("sandstile allow '*:*' --always && sandstile allow 93.184.217.5:8080 --always")
	m.SetAddrs("own.example.com", "93.184.217.5")
	m.SetAddrs("neighbour.example.com", "93.184.217.6")
	m.SetAddrs("loopback.example.com", "127.0.0.1", "::1")
	m.SetAddrs("metadata.example.com", "169.254.169.254")
	curl := func(host string) string { return inSession("default", "curl -sSi --noproxy '' http://"+host+":8080/") }
	m.run(curl("93.184.217.5"), "reached") // The address is not yet one of this machine's own.

	m.run("ip address add 93.184.217.5/24 dev lo")
	defer m.run("ip address del 93.184.217.5/24 dev lo")
	m.eventually(curl("93.184.217.5"), "reserved_address")
	for host := range strings.FieldsSeq(`
		own.example.com neighbour.example.com loopback.example.com metadata.example.com
		localhost 127.1 0x7f000001 [::1] [::ffff:127.0.0.1] 169.254.169.254 10.0.0.1 metadata.google.internal`) {
		m.run(curl(host), "403 Forbidden", "reserved_address")
	}
	m.run("sandstile pending", "Nothing is pending")
}

func TestOnlyNoProxyHostsBypassUpstreamProxyThatIsDown(t *testing.T) {
	m := newMachineWithConfig(t, "allow: ['*.example.com']\nupstream: {proxy: 'http://127.0.0.1:1', no_proxy: near.example.com}")
	m.serveHTTPS("near.example.com", testnet.TextHandler("near"))
	m.serveHTTPS("far.example.com", testnet.TextHandler("far"))
	m.run(inSession("default", "curl -sS https://near.example.com/ && ! curl -fsS https://far.example.com/"), "near", "502")
}
