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
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// On Linux all of 127/8 is loopback, so a sandbox can have an address of its own there.
const (
	sandboxAddress = "127.0.0.2"
	asSidecar      = "sandbox_network: " + sandboxAddress + "\nmetrics: 127.0.0.1:0\ndirect: {http: 127.0.0.1:0, https: 127.0.0.1:0}\n" + withClaude + "\n"
)

func newSidecar(t *testing.T) *rig {
	r := newRig(t)
	r.sidecar, r.network = true, strings.Replace(r.network, "dns: {", "dns: {listen: 127.0.0.1:0, ", 1)
	r.serveClaude()
	return r
}

func dialerAt(source, network string) *net.Dialer {
	if network == "udp" {
		return &net.Dialer{LocalAddr: &net.UDPAddr{IP: net.ParseIP(source)}}
	}
	return &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(source)}}
}

// from sends every connection of a client at source to one address, and trusts the export's bundle.
func (r *rig) from(source, to string) *http.Transport {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(testnet.Must(os.ReadFile(r.path("export", "bundle.pem")))(r.t))
	return &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return dialerAt(source, network).DialContext(ctx, network, to)
	}}
}

func (r *rig) exported() environment.Environment {
	r.t.Helper()
	return testnet.Must(sidecar.Export(r.path("export")).Read())(r.t)
}

func (r *rig) askClaudeWith(environment environment.Environment) answer {
	transport := r.from(sandboxAddress, r.daemon.Proxy)
	transport.Proxy = http.ProxyURL(testnet.Must(url.Parse(environment.ProxyURL))(r.t))
	return send(r.t, transport, "POST https://api.anthropic.com/v1/messages", "", "X-Api-Key: "+environment.Env["ANTHROPIC_API_KEY"])
}

func TestEachPortOfASidecarIsForTheSandboxOrForAllOthers(t *testing.T) {
	r := newSidecar(t).start(asSidecar)
	d := r.daemon
	for _, port := range []struct {
		address, request string
		forSandbox       bool
	}{
		{d.Proxy, "GET http://sandstile.invalid/", true},
		{d.DirectHTTP, "GET http://sandstile.invalid/", true},
		{d.DirectHTTPS, "GET https://sandstile.invalid/", true},
		{d.Admin, "GET http://localhost/healthz", false},
		{d.Metrics, "GET http://localhost/healthz", false},
	} {
		for source, admitted := range map[string]bool{sandboxAddress: port.forSandbox, "127.0.0.3": !port.forSandbox} {
			transport := r.from(source, port.address)
			if port.address == d.Proxy {
				transport.Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: d.Proxy})
			}
			if got := send(t, transport, port.request, ""); (got.status == http.StatusOK) != admitted || (got.status == 0) == admitted {
				t.Errorf("%+v from %s: got %d %s", port, source, got.status, got.body)
			}
		}
	}
	send(t, r.from(sandboxAddress, d.DirectHTTPS), "POST https://api.anthropic.com/v1/messages", "", "X-Api-Key: "+r.exported().Env["ANTHROPIC_API_KEY"]).want(http.StatusOK)
}

func TestTheDNSListenerAnswersWithItsOwnAddressAndAsksNobody(t *testing.T) {
	r := newSidecar(t).start(asSidecar + "allow: [example.com]")
	r.Answer("example.com", "93.184.216.34")
	ask := func(source, network, name string, kind uint16, patience time.Duration) (*dns.Msg, error) {
		client := dns.Client{Net: network, Dialer: dialerAt(source, network), Timeout: patience}
		reply, _, err := client.ExchangeContext(t.Context(), new(dns.Msg).SetQuestion(name, kind), r.daemon.DNS)
		return reply, err
	}
	for _, network := range []string{"udp", "tcp"} {
		for _, name := range []string{"example.com.", "c2VjcmV0.Evil.test.", ".", strings.Repeat("a.", 127)} {
			for _, kind := range []uint16{dns.TypeA, dns.TypeAAAA, dns.TypeTXT, dns.TypeNS, dns.TypeHTTPS, dns.TypeANY, dns.TypeAXFR} {
				reply := testnet.Must(ask(sandboxAddress, network, name, kind, testnet.Patience))(t)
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
		if reply, err := ask("127.0.0.3", network, "example.com.", dns.TypeA, 200*time.Millisecond); err == nil {
			t.Errorf("over %s a stranger got %v", network, reply)
		}
	}
	r.WantSilence()
}

func TestTheExportIsReadableByAllAndHoldsNoSecret(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	r := newSidecar(t).start(asSidecar + "default_session: {inspect: true}")
	var names []string
	testnet.Check(t, fs.WalkDir(os.DirFS(r.path("export")), ".", func(name string, entry fs.DirEntry, err error) error {
		testnet.Check(t, err)
		names = append(names, name+" "+testnet.Must(entry.Info())(t).Mode().String())
		content, _ := os.ReadFile(r.path("export", name))
		for _, secret := range []string{realKey, r.token, "PRIVATE KEY", r.path("state")} {
			if name != "sandstile" && strings.Contains(string(content), secret) { // the program is this test
				t.Errorf("%s holds %s", name, secret)
			}
		}
		return nil
	}))
	testnet.WantText(t, strings.Join(names, ","), ". drwxr-xr-x", "bundle.pem -rw-r--r--", "ca.pem -rw-r--r--", "env -rw-r--r--",
		"home drwxr-xr-x", "home/.claude.json -rw-r--r--", "sandstile -rwxr-xr-x")
	testnet.WantText(t, string(testnet.Must(os.ReadFile(r.path("export", "env")))(t)),
		"export HTTPS_PROXY='http://"+r.daemon.Proxy+"'", "export SSL_CERT_FILE='"+r.path("export", "bundle.pem")+"'", "export APT_CONFIG='"+r.path("export"))
	if apt := string(testnet.Must(os.ReadFile(r.path("export", "sandstile-apt.conf")))(t)); strings.Contains(apt, `"root"`) {
		t.Errorf("everyone can read the export, but apt is to download as root:\n%s", apt)
	}

	r.reload(strings.Replace(asSidecar, claude, codex, 1)).want(http.StatusOK)
	if files := testnet.Must(filepath.Glob(r.path("export", "home", "*")))(t); len(files) != 2 || filepath.Base(files[0]) != ".codex" || filepath.Base(files[1]) != ".pki" {
		t.Errorf("after a reload the home has %q", files)
	}
}

func TestAnEndedDefaultRefusesUntilANewOneIsOpenedAndExported(t *testing.T) {
	r := newSidecar(t).start(asSidecar)
	r.call("POST /v1/sessions", `{"name":"other"}`).wantProblem(http.StatusConflict, `only the session "default"`)
	for _, reopen := range []func(){
		func() { r.call("POST /v1/sessions", `{"name":"default","hold":"0s"}`).want(http.StatusCreated) },
		func() { r.start(asSidecar) },
	} {
		old := r.exported()
		r.askClaudeWith(old).want(http.StatusOK)
		r.call("DELETE /v1/sessions/default", "").want(http.StatusNoContent)
		r.askClaudeWith(old).want(0, "Forbidden")
		_, err := sidecar.Export(r.path("export")).Read()
		testnet.WantError(t, err, "no open session")

		reopen()
		r.askClaudeWith(old).want(http.StatusForbidden, "stand-in")
		r.askClaudeWith(r.exported()).want(http.StatusOK)
	}
	testnet.Eventually(t, "the newest session's records", func() bool { return len(list[api.Record](r, "/v1/sessions/default/requests")) == 2 })
}

func TestASidecarIsNotReadyWhileItsExportIsStale(t *testing.T) {
	r := newSidecar(t).start(asSidecar)
	r.call("DELETE /v1/sessions/default", "").want(http.StatusNoContent)
	testnet.Check(t, os.Rename(r.path("export"), r.path("away")))
	r.call("POST /v1/sessions", `{"name":"default"}`).want(http.StatusCreated, "export is out of date")
	testnet.WantError(t, r.client.Ready(t.Context()), "export")

	testnet.Check(t, os.Rename(r.path("away"), r.path("export")))
	r.reload(asSidecar).want(http.StatusOK)
	testnet.Check(t, r.client.Ready(t.Context()))
	r.askClaudeWith(r.exported()).want(http.StatusOK)
}

func TestASidecarDoesNotStartWhereItWouldShowTooMuch(t *testing.T) {
	r := newSidecar(t)
	testnet.Check(t, os.MkdirAll(r.path("project", "home"), 0o700))
	testnet.Check(t, os.Symlink(".", r.path("link")))
	for export, want := range map[string]string{".": "state folder", "link/state/export": "state folder", "project": `holds "home"`} {
		options := r.options(asSidecar)
		options.Export = sidecar.Export(r.path(export))
		_, err := server.Start(t.Context(), options)
		testnet.WantError(t, err, want)
	}
	_, err := server.Start(t.Context(), r.options("sandbox_network: [127.0.0.0/8]"))
	testnet.WantError(t, err, "admin API is reached at 127.0.0.1")
}

func TestServeDoesNotStartWhereNoSandboxCouldReachIt(t *testing.T) {
	for _, r := range []*rig{newSidecar(t), newRig(t)} {
		_, err := server.Start(t.Context(), r.options("sandbox_network: 93.184.216.0/24"))
		testnet.WantError(t, err, "loopback, which sandbox_network [93.184.216.0/24] cannot reach")
	}
}

func TestWithoutSidecarASandboxNetworkKeepsPasswords(t *testing.T) {
	r := newRig(t).start("sandbox_network: [" + sandboxAddress + ", 93.184.216.0/24]")
	transport := &http.Transport{Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: r.daemon.Proxy}), DialContext: dialerAt(sandboxAddress, "tcp").DialContext}
	send(t, transport, "GET http://sandstile.invalid/", "").want(http.StatusProxyAuthRequired)
	r.sandbox("default").do("GET http://sandstile.invalid/").want(0)
	r.call("POST /v1/rules", `{"rule":"93.184.216.9","action":"allow","scope":"always"}`).wantProblem(http.StatusUnprocessableEntity, "sandbox's network")
}
