package filter_test

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

const (
	// mirror is a test host with a private address.
	mirror    = "nexus.corp.test"
	mirrorURL = "https://" + mirror + "/repo"
)

// withBackends gives mirror its private address, and configures backends, each written as "host url".
func withBackends(backends ...string) fixtureOption {
	return func(f *fixture, c *filter.Config) {
		f.SetAddrs(mirror, "10.213.7.1")
		c.Backends = nil
		for _, text := range backends {
			host, url, _ := strings.Cut(text, " ")
			c.Backends = append(c.Backends, assert.Must(allowlist.ParseBackend(host, url))(f.t))
		}
	}
}

// reload gives the running filter its first configuration with these changes.
func (f *fixture) reload(options ...fixtureOption) {
	config := f.config
	for _, option := range options {
		option(f, &config)
	}
	assert.NoError(f.t, f.filter.Reconfigure(config, nil))
}

func echoURL(w http.ResponseWriter, req *http.Request) {
	fmt.Fprintf(w, "<%s%s>", req.Host, req.RequestURI)
}

func TestBackendServesItsHostInspectedInEverySession(t *testing.T) {
	for kind, newSandbox := range sandboxKinds {
		t.Run(kind, func(t *testing.T) {
			f := newFixture(t, withBackends("npm.corp.internal "+mirrorURL, "git.test:3000 http://"+mirror))
			f.HTTPS(mirror, echoURL)
			f.HTTP(mirror, echoURL)
			s := newSandbox(f, "npm.corp.internal", "git.test:3000", "TUNNEL git.test:3000")

			s.get("https://npm.corp.internal/@a%2fb?x=%7c&").wantStatus(t, http.StatusOK, "<nexus.corp.test/repo/@a%2fb?x=%7c&>")
			s.get("http://npm.corp.internal//a").wantStatus(t, http.StatusOK, "<nexus.corp.test/repo//a>")
			s.get("https://git.test:3000/a/../b").wantStatus(t, http.StatusOK, "<nexus.corp.test/a/../b>")
			s.connect("git.test:3000").send("GET /c HTTP/1.1\r\nHost: git.test:3000\r\n\r\n").response().wantStatus(t, http.StatusOK, "<nexus.corp.test/c>")
			socks := s.newClient()
			transportOf(socks).Proxy = http.ProxyURL(s.proxyURL("socks5"))
			readResponse(socks.Do(s.newRequest(http.MethodGet, "https://npm.corp.internal/", nil))).wantStatus(t, http.StatusOK, "<nexus.corp.test/repo/>")
			readResponse(s.newDirectClient().Do(s.newRequest(http.MethodGet, "https://npm.corp.internal/d", nil))).wantStatus(t, http.StatusOK, "/repo/d>")

			first := f.wantRecords(repeatReason(allowed, 6)...)[0]
			if first.Backend != mirrorURL || first.Host != "npm.corp.internal" || first.Path != "/@a%2fb" || first.Address.String() != "10.213.7.1:443" {
				t.Errorf("recorded %+v", first)
			}
			if got := f.filter.Explain(t.Context(), s.Session, http.MethodGet, "https://npm.corp.internal/a"); got.Backend != mirrorURL || got.Outcome != filter.Allowed {
				t.Errorf("explained %+v", got)
			}
		})
	}
}

func TestWebSocketReachesABackend(t *testing.T) {
	f := newFixture(t, withBackends("npm.test "+mirrorURL))
	f.HTTPS(mirror, hijackHandler(func(conn net.Conn, in *bufio.Reader) {
		_, _ = io.WriteString(conn, switchingProtocols+"\r\n")
		_, _ = io.Copy(conn, in)
	}))
	conn := f.newSandbox("npm.test").connectTLS("npm.test").send("GET / HTTP/1.1\r\nHost: npm.test\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
	conn.wantBytes(switchingProtocols + "\r\n")
	conn.send("a frame").wantBytes("a frame")
}

func TestBackendNeedsAnExactRuleAndHasNoOtherPort(t *testing.T) {
	for kind, newSandbox := range sandboxKinds {
		t.Run(kind, func(t *testing.T) {
			f := newFixture(t, withBackends("npm.test "+mirrorURL, "denied.test "+mirrorURL, "git.test:3000 "+mirrorURL))
			s := newSandbox(f, "*:*", "*.test", "TUNNEL npm.test", "npm.test:22", "git.test", "denied.test", "!denied.test")
			s.doRaw("CONNECT npm.test:22").wantRefusal(t, http.StatusForbidden, filter.ReservedAddress, "`host: npm.test:22`", "upstream.backends")
			s.get("http://git.test/").wantRefusal(t, http.StatusForbidden, filter.ReservedAddress, "another port")
			s.get("https://denied.test/").wantRefusal(t, http.StatusForbidden, filter.Denied)
			s.wantNothingPending()
			s.get("https://npm.test/a").wantRefusal(t, http.StatusForbidden, filter.NotAllowed)
			s.wantPending("READ npm.test: GET /a")
			f.AssertNoTraffic()
		})
	}
}

func TestBackendsConnectionServesNoOtherName(t *testing.T) {
	for _, http1Only := range []bool{true, false} {
		f := newFixture(t, withBackends("npm.test "+mirrorURL, "plain.test http://"+mirror))
		f.HTTPS(mirror, echoURL)
		f.HTTP(mirror, echoURL)
		s := f.newInspectingSandbox("npm.test", "plain.test", mirror)
		get := func(url string) response {
			return readResponse(s.newClientFor(http1Only).Do(s.newRequest(http.MethodGet, url, nil)))
		}
		get("https://npm.test/").wantStatus(t, http.StatusOK)
		get("http://plain.test/").wantStatus(t, http.StatusOK)
		get("https://"+mirror+"/admin").wantRefusal(t, http.StatusForbidden, filter.ReservedAddress, "upstream.backends")
		get("http://"+mirror+"/admin").wantRefusal(t, http.StatusForbidden, filter.ReservedAddress, "upstream.backends")
	}
}

func TestBackendIsVettedOnEveryDial(t *testing.T) {
	f := newFixture(t, withBackends("npm.test "+mirrorURL), func(_ *fixture, c *filter.Config) {
		c.Guard = c.Guard.With("the sandbox's network", netip.MustParsePrefix("10.214.0.0/24"))
	})
	s := f.newSandbox("npm.test")
	for _, addr := range []string{"127.0.0.1", "::ffff:127.0.0.1", "169.254.169.254", "100.100.100.200", "fd00:ec2::254", "10.214.0.2"} {
		f.SetAddrs(mirror, addr)
		res := s.get("https://npm.test/").wantRefusal(t, http.StatusForbidden, filter.ReservedAddress, "no backend may have")
		if strings.Contains(res.body, mirror) {
			t.Errorf("the sandbox is told the backend's name: %s", res.body)
		}
	}
}

func TestRefusalNamesBackendsOnlyWhereOneCouldHelp(t *testing.T) {
	f := newFixture(t)
	f.SetAddrs("private.test", "192.168.213.1")
	f.SetAddrs("loopback.test", "127.0.0.1")
	s := f.newSandbox("*")
	for host, want := range map[string]bool{
		"private.test": true, "10.213.7.1": true, "git.internal": true, "printer.local": true,
		"loopback.test": false, "100.100.100.200": false, "localhost": false, "metadata.google.internal": false,
	} {
		res := s.doRaw("GET http://"+host+"/").wantRefusal(t, http.StatusForbidden, filter.ReservedAddress)
		if strings.Contains(res.body, "upstream.backends") != want {
			t.Errorf("%s: got %s", host, res.body)
		}
	}
}

func TestSandboxCannotLeaveBasePathOrPoseAsAProxy(t *testing.T) {
	f := newFixture(t, withBackends("npm.test "+mirrorURL))
	f.HTTPS(mirror, func(w http.ResponseWriter, req *http.Request) { fmt.Fprint(w, req.Header) })
	s := f.newSandbox("npm.test")
	for _, path := range []string{"/../admin", "/%2e%2e/admin", "/..;/admin", "/..%2fadmin", `/..\admin`} {
		s.doRaw("GET http://npm.test"+path).wantRefusal(t, http.StatusBadRequest, filter.Malformed)
	}
	s.doRaw("GET http://npm.test/", "X-Original-URL: /admin").wantRefusal(t, http.StatusBadRequest, filter.Malformed)
	f.AssertNoTraffic()

	res := s.doRaw("GET http://npm.test/", "Forwarded: for=forged", "X-Forwarded-For: forged", "X_Forwarded_User: forged", "X-Real-IP: forged",
		"X-Original-URI: /forged", "Connection: Upgrade", "Upgrade: forged", "X-Other: kept").wantStatus(t, http.StatusOK, "kept")
	if strings.Contains(res.body, "forged") {
		t.Errorf("the backend got %s", res.body)
	}
}

func TestRedirectUnderBackendsURLPointsBackToItsHost(t *testing.T) {
	f := newFixture(t, withBackends("npm.test "+mirrorURL))
	f.HTTPS(mirror, func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Location", req.Header.Get("X-Location"))
		w.WriteHeader(http.StatusFound)
	})
	s := f.newSandbox("npm.test")
	for location, want := range map[string]string{ // An empty want means that it stays as it is.
		mirrorURL + "/a%2fb?c=%7c#d":         "http://npm.test/a%2fb?c=%7c#d",
		"https://NEXUS.corp.test:443/repo?a": "http://npm.test/?a",
		"//" + mirror + "/repo":              "http://npm.test/",
		"/repo//other.test/a":                "http://npm.test//other.test/a",
		mirrorURL + "sitory":                 "",
		"https://" + mirror + ":8443/repo/a": "",
		"https://other.test/repo/a":          "",
		"/login":                             "",
		"repo/a":                             "",
	} {
		if got := s.doRaw("GET http://npm.test/", "X-Location: "+location).Header.Get("Location"); got != cmp.Or(want, location) {
			t.Errorf("%s became %s, want %q", location, got, want)
		}
	}
}

func TestCredentialReachesABackendOnlyOverVerifiedTLS(t *testing.T) {
	f := newFixture(t, withBackends(anthropicHost+" "+mirrorURL))
	f.HTTPS(mirror, func(w http.ResponseWriter, req *http.Request) {
		echoURL(w, req)
		echoAPIKey(w, req)
	})
	f.HTTP(mirror, failIfReached(t))
	s := f.newCredentialSandbox(f.claude, "files.internal")
	post := func(body string) response {
		return s.upload(messagesURL, strings.NewReader(body), "X-Api-Key: "+s.standIn(), "Content-Type: application/json")
	}
	post("{}").wantStatus(t, http.StatusOK, "<nexus.corp.test/repo/v1/messages>"+maskedKey)

	f.reload(withBackends(anthropicHost+" "+mirrorURL, "files.internal "+mirrorURL))
	post(`{"messages":[{"role":"user","content":[{"type":"image","source":{"type":"url","url":"https://files.internal/a"}}]}]}`).
		wantRefusal(t, http.StatusForbidden, filter.ReservedAddress, "for the provider to fetch")

	f.reload(withBackends(anthropicHost + " https://10.213.7.1")) // The certificate is only for the name.
	assert.Contains(t, post("{}").body, "No verified TLS connection")
	f.reload(withBackends(anthropicHost + " http://" + mirror))
	assert.Contains(t, post("{}").body, "only over TLS")
}

func TestReloadCutsOnlyConnectionsWhoseBackendChanges(t *testing.T) {
	for name, test := range map[string]struct {
		change fixtureOption
		cause  string
	}{
		"removed": {withBackends(), "backend has been"},
		"changed": {withBackends("npm.test " + mirrorURL + "2"), "backend has been"},
		"reserved": {func(f *fixture, c *filter.Config) {
			c.Guard = c.Guard.With("a test", netip.PrefixFrom(f.Addr(mirror), 32))
		}, "has been reserved"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, withBackends("npm.test "+mirrorURL))
			next := make(chan struct{}, 1)
			f.HTTPS(mirror, func(w http.ResponseWriter, req *http.Request) {
				writeAndFlush(w, sseEvent)
				<-next
				endlessStream(w, req)
			})
			s := f.newSandbox("npm.test")
			res, err := s.newClient().Do(s.newRequest(http.MethodGet, "https://npm.test/", nil))
			assert.NoError(t, err)
			f.reload(withBackends("other.test "+mirrorURL, "npm.test "+mirrorURL))
			close(next)
			wantNext(t, res.Body, sseEvent+sseEvent)

			f.reload(test.change)
			assert.ErrorContains(t, readResponse(res, nil).err)
			assert.Contains(t, f.wantRecords(filter.Cut)[0].Detail, test.cause)
		})
	}
}

func TestTunnelIsCutWhenItsHostBecomesABackend(t *testing.T) {
	f := newFixture(t)
	f.HTTPS(openAIHost, testnet.TextHandler("hello")) // An AI host needs the same rule before and after.
	conn := f.newSandbox(openAIHost).connectTLS(openAIHost)
	f.reload(withBackends(openAIHost + " " + mirrorURL))
	_ = conn.wantClosed()
	assert.Contains(t, f.wantRecords(filter.Cut)[0].Detail, "backend has been added")
}

func TestBackendUsesUpstreamProxyUnlessNoProxyListsItsURL(t *testing.T) {
	f := newFixture(t, withUpstreamProxy("http", upstreamPassword), withBackends("npm.test "+mirrorURL))
	f.HTTPS(mirror, echoURL)
	s := f.newSandbox("npm.test")
	s.get("https://npm.test/").wantStatus(t, http.StatusOK)

	for listed, want := range map[string]string{"npm.test": "upstream.no_proxy", mirror: "/repo/", "10.0.0.0/8": "/repo/"} {
		f.reload(withRefusingProxy, func(f *fixture, c *filter.Config) { c.Dial, c.NoProxy = f.Dial, []string{listed} })
		assert.Contains(t, s.get("https://npm.test/").body, want)
	}
}
