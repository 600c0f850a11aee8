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

func TestAHeldCurlFinishesAfterTheDecisionAndARestartKeepsIt(t *testing.T) {
	m := newMachine(t)
	m.host("new.example.com", testnet.Says("hello"))
	var out strings.Builder
	held := m.command(in("default", "curl -sS https://new.example.com/"))
	held.Stdout = &out
	assert.NoError(t, held.Start())
	m.eventually("sandstile pending", "new.example.com")
	m.WantSilence()

	m.run("sandstile allow new.example.com --session default")
	if err := held.Wait(); err != nil || out.String() != "hello" {
		t.Errorf("curl gave %q, %v", out.String(), err)
	}
	if looked := slices.Compact(m.Lookups()); !slices.Equal(looked, []string{"new.example.com"}) {
		t.Errorf("looked up %q, want no search domain", looked)
	}

	m.run("sandstile session new other --hold 0s")
	m.run(in("other", "curl -sSi https://new.example.com/"), "403", "sandstile allow 'READ new.example.com' --session other")
	m.run(in("other", "curl -sS -d x http://new.example.com/"), "sandstile allow new.example.com --session other")
	m.run("sandstile session new unseen --hold 0s --inspect=false")
	m.run(in("unseen", "! curl -sSv https://new.example.com/"), "403", "sandstile allow new.example.com --session unseen")
	m.run("sandstile allow new.example.com --always && sandstile env other >before")

	m.restart()
	m.run(". ./before && curl -sS https://new.example.com/", "hello")
	m.run("sandstile log other", "blocked  not_allowed", "allowed")
}

func TestCurlStreamsFromAProviderThatSeesTheRealKey(t *testing.T) {
	m := newMachine(t)
	proof := make(chan struct{})
	m.host("api.anthropic.com", func(w http.ResponseWriter, r *http.Request) {
		for i := range 3 {
			fmt.Fprintf(w, "data: %d %t %s\n\n", i, r.Header.Get("X-Api-Key") == realKey, r.Header.Get("X-Api-Key"))
			_ = http.NewResponseController(w).Flush()
			select {
			case <-proof:
			case <-r.Context().Done():
			}
		}
	})

	for _, version := range []string{"--http1.1", "--http2"} {
		curl := m.command(in("default", `exec curl -sSN -m 20 `+version+` -d '{}' -H "x-api-key: $ANTHROPIC_API_KEY" https://api.anthropic.com/v1/messages`))
		events := bufio.NewReader(assert.Must(curl.StdoutPipe())(t))
		assert.NoError(t, curl.Start())
		for i := range 3 {
			want := fmt.Sprintf("data: %d true %s\n\n", i, strings.Repeat("*", len(realKey)))
			got := make([]byte, len(want))
			if _, err := io.ReadFull(events, got); err != nil || string(got) != want {
				t.Fatalf("with %s got %q, %v, want %q", version, got, err, want)
			}
			proof <- struct{}{}
		}
		assert.NoError(t, curl.Wait())
	}

	m.eventually(`curl -sS -H "Authorization: Bearer $(cat .local/state/sandstile/admin-token)" http://127.0.0.1:3129/metrics`,
		`sandstile_requests_total{kind="intercepted",outcome="allowed",reason=""} 2`)
	m.run("sandstile log --json && ! grep -rF "+realKey+" .", `"credential":"claude"`)
}

func TestOneCurlTrustsAnInterceptedAndATunnelledHostThroughTheBundle(t *testing.T) {
	m := newMachine(t)
	m.host("api.anthropic.com", testnet.Says("intercepted "))
	m.host("example.com", testnet.Says("tunnelled"))
	m.run("sandstile allow 'TUNNEL example.com' --always")
	m.run(in("default", "unset CURL_CA_BUNDLE && curl -sS https://api.anthropic.com/api/web/domain_info https://example.com/"), "intercepted tunnelled")

	m.run(in("default", "! curl -sS --cacert system-roots.pem https://api.anthropic.com/"), "certificate")
	m.eventually("cat serve.log", "does not trust Sandstile's CA")
	m.run("sandstile log", "failed   tls_error")
}

func TestAMintedChainPassesStrictVerification(t *testing.T) {
	newMachine(t).run(in("default", `
		password=${HTTPS_PROXY##*default:} &&
		openssl s_client -proxy 127.0.0.1:3128 -proxy_user default -proxy_pass "pass:${password%@*}" \
			-connect api.anthropic.com:443 -servername api.anthropic.com </dev/null >leaf.pem &&
		openssl verify -x509_strict -check_ss_sig -purpose sslserver -verify_hostname api.anthropic.com -CAfile "$CODEX_CA_CERTIFICATE" leaf.pem`),
		"leaf.pem: OK")
}

func TestNoReservedAddressIsDialled(t *testing.T) {
	m := newMachine(t)
	// Every address in this namespace leads here.
	trap := assert.Must(new(net.ListenConfig).Listen(t.Context(), "tcp", ":8080"))(t)
	server := &http.Server{Handler: testnet.Says("reached")}
	go func() { _ = server.Serve(trap) }()
	defer server.Close()

	m.run("sandstile allow '*:*' --always && sandstile allow 93.184.217.5:8080 --always")
	m.Answer("own.example.com", "93.184.217.5")
	m.Answer("neighbour.example.com", "93.184.217.6")
	m.Answer("loopback.example.com", "127.0.0.1", "::1")
	m.Answer("metadata.example.com", "169.254.169.254")
	curl := func(host string) string { return in("default", "curl -sSi --noproxy '' http://"+host+":8080/") }
	m.run(curl("93.184.217.5"), "reached") // while it is not this machine's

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

func TestNoProxyGoesPastAnUpstreamProxyThatIsDown(t *testing.T) {
	m := newStoppedMachine(t)
	m.write(".config/sandstile/config.yaml", "allow: ['*.example.com']\nupstream: {proxy: 'http://127.0.0.1:1', no_proxy: near.example.com}")
	m.start()
	m.host("near.example.com", testnet.Says("near"))
	m.host("far.example.com", testnet.Says("far"))
	m.run(in("default", "curl -sS https://near.example.com/ && ! curl -fsS https://far.example.com/"), "near", "502")
}
