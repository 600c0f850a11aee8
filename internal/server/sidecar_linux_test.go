package server_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/sandbox/sidecar"
	"github.com/sandstile/sandstile/internal/server"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// On Linux all of 127/8 is loopback, so a sandbox can have an address of its own there.
const (
	sandboxAddress  = "127.0.0.2"
	sidecarSettings = "sandbox_network: " + sandboxAddress + "\nmetrics: 127.0.0.1:0\ndirect: {http: 127.0.0.1:0, https: 127.0.0.1:0}\n" + withClaude + "\n"
)

func newTestSidecar(t *testing.T) *testServer {
	ts := newTestServer(t)
	ts.sidecar, ts.network = true, strings.Replace(ts.network, "dns: {", "dns: {listen: 127.0.0.1:0, ", 1)
	ts.mockClaude()
	return ts
}

func dialerFrom(source, network string) *net.Dialer {
	if network == "udp" {
		return &net.Dialer{LocalAddr: &net.UDPAddr{IP: net.ParseIP(source)}}
	}
	return &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(source)}}
}

// transportFrom returns a transport that dials from the address source to the address to, whatever the URL.
// It trusts the export's bundle.
func (ts *testServer) transportFrom(source, to string) *http.Transport {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(assert.Must(os.ReadFile(ts.path("export", "bundle.pem")))(ts.t))
	return &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return dialerFrom(source, network).DialContext(ctx, network, to)
	}}
}

func (ts *testServer) readExport() environment.Environment {
	ts.t.Helper()
	return assert.Must(sidecar.Export(ts.path("export")).Read())(ts.t)
}

func (ts *testServer) callClaudeWith(env environment.Environment) response {
	transport := ts.transportFrom(sandboxAddress, ts.server.Proxy)
	transport.Proxy = http.ProxyURL(assert.Must(url.Parse(env.ProxyURL))(ts.t))
	return send(ts.t, transport, "POST https://api.anthropic.com/v1/messages", "", "X-Api-Key: "+env.Env["ANTHROPIC_API_KEY"])
}

func TestEachSidecarPortAdmitsEitherTheSandboxOrOthers(t *testing.T) {
	ts := newTestSidecar(t).start(sidecarSettings)
	s := ts.server
	for _, port := range []struct {
		address, request string
		forSandbox       bool
	}{
		{s.Proxy, "GET http://sandstile.invalid/", true},
		{s.DirectHTTP, "GET http://sandstile.invalid/", true},
		{s.DirectHTTPS, "GET https://sandstile.invalid/", true},
		{s.Admin, "GET http://localhost/healthz", false},
		{s.Metrics, "GET http://localhost/healthz", false},
	} {
		for source, admitted := range map[string]bool{sandboxAddress: port.forSandbox, "127.0.0.3": !port.forSandbox} {
			transport := ts.transportFrom(source, port.address)
			if port.address == s.Proxy {
				transport.Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: s.Proxy})
			}
			if got := send(t, transport, port.request, ""); (got.status == http.StatusOK) != admitted || (got.status == 0) == admitted {
				t.Errorf("%+v from %s: got %d %s", port, source, got.status, got.body)
			}
		}
	}
	send(t, ts.transportFrom(sandboxAddress, s.DirectHTTPS), "POST https://api.anthropic.com/v1/messages", "", "X-Api-Key: "+ts.readExport().Env["ANTHROPIC_API_KEY"]).want(http.StatusOK)
}

func TestDNSListenerAnswersWithItsOwnAddressWithoutLookups(t *testing.T) {
	ts := newTestSidecar(t).start(sidecarSettings + "allow: [example.com]")
	ts.SetAddrs("example.com", "93.184.216.34")
	query := func(source, network, name string, kind uint16, timeout time.Duration) (*dns.Msg, error) {
		client := dns.Client{Net: network, Dialer: dialerFrom(source, network), Timeout: timeout}
		reply, _, err := client.ExchangeContext(t.Context(), new(dns.Msg).SetQuestion(name, kind), ts.server.DNS)
		return reply, err
	}
	for _, network := range []string{"udp", "tcp"} {
		for _, name := range []string{"example.com.", "c2VjcmV0.Evil.test.", ".", strings.Repeat("a.", 127)} {
			for _, kind := range []uint16{dns.TypeA, dns.TypeAAAA, dns.TypeTXT, dns.TypeNS, dns.TypeHTTPS, dns.TypeANY, dns.TypeAXFR} {
				reply := assert.Must(query(sandboxAddress, network, name, kind, assert.Timeout))(t)
				var got, want []string
				for _, record := range slices.Concat(reply.Answer, reply.Ns, reply.Extra) {
					got = append(got, record.String())
				}
				if kind == dns.TypeA {
					want = []string{name + "\t10\tIN\tA\t127.0.0.1"}
				}
				if reply.Rcode != dns.RcodeSuccess || !slices.Equal(got, want) {
					t.Errorf("over %s got %v, want %q", network, reply, want)
				}
			}
		}
		if reply, err := query("127.0.0.3", network, "example.com.", dns.TypeA, 200*time.Millisecond); err == nil {
			t.Errorf("over %s a peer outside sandbox_network got %v", network, reply)
		}
	}
	ts.AssertNoTraffic()
}

func TestExportIsReadableByAllAndHoldsNoSecret(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	ts := newTestSidecar(t).start(sidecarSettings + "default_session: {inspect: true}")
	var names []string
	assert.NoError(t, fs.WalkDir(os.DirFS(ts.path("export")), ".", func(name string, entry fs.DirEntry, err error) error {
		assert.NoError(t, err)
		names = append(names, name+" "+assert.Must(entry.Info())(t).Mode().String())
		content, _ := os.ReadFile(ts.path("export", name))
		for _, secret := range []string{realKey, ts.token, "PRIVATE KEY", ts.path("state")} {
			if name != "sandstile" && strings.Contains(string(content), secret) { // The exported program is this test's binary.
				t.Errorf("%s holds %s", name, secret)
			}
		}
		return nil
	}))
	assert.Contains(t, strings.Join(names, ","), ". drwxr-xr-x", "bundle.pem -rw-r--r--", "ca.pem -rw-r--r--", "env -rw-r--r--",
		"home drwxr-xr-x", "home/.claude.json -rw-r--r--", "sandstile -rwxr-xr-x")
	assert.Contains(t, string(assert.Must(os.ReadFile(ts.path("export", "env")))(t)),
		"export HTTPS_PROXY='http://"+ts.server.Proxy+"'", "export SSL_CERT_FILE='"+ts.path("export", "bundle.pem")+"'", "export APT_CONFIG='"+ts.path("export"))
	if apt := string(assert.Must(os.ReadFile(ts.path("export", "sandstile-apt.conf")))(t)); strings.Contains(apt, `"root"`) {
		t.Errorf("everyone can read the export, but apt is to download as root:\n%s", apt)
	}

	ts.reload(strings.Replace(sidecarSettings, claude, codex, 1)).want(http.StatusOK)
	if files := assert.Must(filepath.Glob(ts.path("export", "home", "*")))(t); len(files) != 2 || filepath.Base(files[0]) != ".codex" || filepath.Base(files[1]) != ".pki" {
		t.Errorf("after a reload the home has %q", files)
	}
}

func TestSidecarRefusesUntilDefaultSessionIsReopened(t *testing.T) {
	ts := newTestSidecar(t).start(sidecarSettings)
	ts.callAPI("POST /v1/sessions", `{"name":"other"}`).wantProblem(http.StatusConflict, `only the session "default"`)
	for _, reopen := range []func(){
		func() { ts.callAPI("POST /v1/sessions", `{"name":"default","hold":"0s"}`).want(http.StatusCreated) },
		func() { ts.start(sidecarSettings) },
	} {
		old := ts.readExport()
		ts.callClaudeWith(old).want(http.StatusOK)
		ts.callAPI("DELETE /v1/sessions/default", "").want(http.StatusNoContent)
		ts.callClaudeWith(old).want(0, "Forbidden")
		_, err := sidecar.Export(ts.path("export")).Read()
		assert.ErrorContains(t, err, "no open session")

		reopen()
		ts.callClaudeWith(old).want(http.StatusForbidden, "stand-in")
		ts.callClaudeWith(ts.readExport()).want(http.StatusOK)
	}
	assert.Eventually(t, "the newest session's records", func() bool { return len(listItems[api.Record](ts, "/v1/sessions/default/requests")) == 2 })
}

func TestSidecarIsNotReadyWhileItsExportIsStale(t *testing.T) {
	ts := newTestSidecar(t).start(sidecarSettings)
	ts.callAPI("DELETE /v1/sessions/default", "").want(http.StatusNoContent)
	assert.NoError(t, os.Rename(ts.path("export"), ts.path("away")))
	ts.callAPI("POST /v1/sessions", `{"name":"default"}`).want(http.StatusCreated, "export is out of date")
	assert.ErrorContains(t, ts.client.Ready(t.Context()), "export")

	assert.NoError(t, os.Rename(ts.path("away"), ts.path("export")))
	ts.reload(sidecarSettings).want(http.StatusOK)
	assert.NoError(t, ts.client.Ready(t.Context()))
	ts.callClaudeWith(ts.readExport()).want(http.StatusOK)
}

func TestSidecarRefusesToExposeStateOrAdminAPI(t *testing.T) {
	ts := newTestSidecar(t)
	assert.NoError(t, os.MkdirAll(ts.path("project", "home"), 0o700))
	assert.NoError(t, os.Symlink(".", ts.path("link")))
	for export, want := range map[string]string{".": "state folder", "link/state/export": "state folder", "project": `holds "home"`} {
		options := ts.options(sidecarSettings)
		options.Export = sidecar.Export(ts.path(export))
		_, err := server.Start(t.Context(), options)
		assert.ErrorContains(t, err, want)
	}
	_, err := server.Start(t.Context(), ts.options("sandbox_network: [127.0.0.0/8]"))
	assert.ErrorContains(t, err, "admin API is reached at 127.0.0.1")
}

func TestServeDoesNotStartWhereNoSandboxCouldReachIt(t *testing.T) {
	for _, ts := range []*testServer{newTestSidecar(t), newTestServer(t)} {
		_, err := server.Start(t.Context(), ts.options("sandbox_network: 93.184.216.0/24"))
		assert.ErrorContains(t, err, "loopback, which sandbox_network [93.184.216.0/24] cannot reach")
	}
}

func TestSandboxNetworkWithoutSidecarStillNeedsPasswords(t *testing.T) {
	ts := newTestServer(t).start("sandbox_network: [" + sandboxAddress + ", 93.184.216.0/24]")
	transport := &http.Transport{Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: ts.server.Proxy}), DialContext: dialerFrom(sandboxAddress, "tcp").DialContext}
	send(t, transport, "GET http://sandstile.invalid/", "").want(http.StatusProxyAuthRequired)
	ts.sandbox("default").request("GET http://sandstile.invalid/").want(0)
	ts.callAPI("POST /v1/rules", `{"rule":"93.184.216.9","action":"allow","scope":"always"}`).wantProblem(http.StatusUnprocessableEntity, "sandbox's network")
}
