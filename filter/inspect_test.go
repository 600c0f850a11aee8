package filter_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// wantPending waits for the session's entries to be just these, each as its rule and its first request.
func (s *sandbox) wantPending(want ...string) {
	s.rig.t.Helper()
	var got []string
	defer func() {
		if !slices.Equal(got, want) {
			s.rig.t.Errorf("pending: %q", got)
		}
	}()
	testnet.Eventually(s.rig.t, fmt.Sprintf("the entries %q", want), func() bool {
		got = nil
		for _, p := range s.Rules.Pending() {
			got = append(got, strings.TrimSpace(fmt.Sprintf("%s: %s %s", p.Rule, p.Method, p.Path)))
		}
		return slices.Equal(got, want)
	})
}

func TestAnUnknownHostIsHeldInsideTLSWithNoLookup(t *testing.T) {
	for _, http1Only := range []bool{false, true} {
		r := newRig(t)
		r.HTTPS("example.com", saysRequest)
		s := r.inspected()
		s.Rules.SetLimits(time.Hour, 0)
		answered := make(chan answer)
		send := func(method string) {
			go func() {
				answered <- read(s.client(http1Only).Do(s.request(method, "https://example.com/a?secret", nil)))
			}()
		}

		send(http.MethodGet)
		s.wantPending("READ example.com: GET /a")
		r.WantSilence()
		s.add("READ example.com")
		testnet.Receive(t, "the read", answered).want(t, http.StatusOK, "got GET /a?secret")

		send(http.MethodPut)
		s.wantPending("example.com: PUT /a")
		s.Rules.Dismiss(s.Rules.Pending()[0].ID)
		testnet.Receive(t, "the write", answered).wantRefusal(t, http.StatusForbidden, filter.NotAllowed, "Writing to example.com:443", "sandstile allow example.com --session")
		if records := r.wantRecords("", filter.NotAllowed); !records[0].Read || records[0].NeededRule != "READ example.com" || records[1].Read {
			t.Errorf("recorded %+v", records)
		}
	}
}

func TestInAnInspectingSessionARefusalIsAnAnswerWithARecordOfItsOwn(t *testing.T) {
	r := newRig(t)
	s := r.inspected("!denied.test")
	w := s.connectTLS("denied.test")
	for _, path := range []string{"/a", "/b"} {
		w.send("GET "+path+" HTTP/1.1\r\nHost: denied.test\r\n\r\n").answer().wantRefusal(t, http.StatusForbidden, filter.Denied)
	}
	s.get("https://new.test/c").wantRefusal(t, http.StatusForbidden, filter.NotAllowed, "sandstile allow 'READ new.test' --session")
	s.connect("new.test:80").send("GET /d HTTP/1.1\r\nHost: new.test\r\n\r\n").answer().wantRefusal(t, http.StatusForbidden, filter.NotAllowed, "'READ new.test'")
	s.get("https://ab.chatgpt.com/").wantRefusal(t, http.StatusForbidden, filter.NotAllowed, "nobody is asked")
	for i, record := range r.wantRecords(filter.Denied, filter.Denied, filter.NotAllowed, filter.NotAllowed, filter.NotAllowed)[:4] {
		if record.Path != "/"+string(rune('a'+i)) {
			t.Errorf("recorded %+v", record)
		}
	}
	s.wantPending("READ new.test: GET /c")
	r.WantSilence()
}

func TestAConnectionForAHostThatIsNotAllowedIsRecordedEvenIfItStaysEmpty(t *testing.T) {
	for authority, want := range map[string]filter.Reason{"new.test:443": filter.NotAllowed, "new.test:80": filter.NotAllowed, "denied.test:443": filter.Denied} {
		r := newRig(t)
		s := r.inspected("!denied.test")
		testnet.Check(t, s.connect(authority).Close())
		r.wantRecords(want)
		s.wantNothingPending()
		r.WantSilence()
	}
}

func TestAReadRuleLetsNothingBeWritten(t *testing.T) {
	const lfs, batch = "Content-Type: application/vnd.git-lfs+json", "/r.git/info/lfs/objects/batch"
	download := `{"operation":"download","objects":[` + strings.Repeat(`{"oid":"a"},`, 10_000) + `{}]}`
	for name, open := range map[string]func(*rig, ...string) *sandbox{"ordinary": (*rig).sandbox, "inspected": (*rig).inspected} {
		for _, http1Only := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", HTTP/1 ", http1Only), func(t *testing.T) {
				r := newRig(t)
				r.HTTPS("git.example.com", echoBody)
				s := open(r, "READ *.example.com")
				send := func(method, path, body string, headers ...string) answer {
					return read(s.client(http1Only).Do(s.request(method, "https://git.example.com"+path, strings.NewReader(body), headers...)))
				}
				refused := func(a answer) {
					t.Helper()
					a.wantRefusal(t, http.StatusForbidden, filter.NotAllowed, "allow git.example.com ")
				}

				refused(send(http.MethodGet, "/r.git/info/refs?service=git-receive-pack", ""))
				refused(send(http.MethodPost, "/r.git/git-receive-pack", "0000"))
				refused(send(http.MethodPut, "/a-package", "{}"))
				refused(send(http.MethodGet, "/", "a body"))
				refused(send(http.MethodGet, "/", "", "X-HTTP-Method-Override: DELETE"))
				refused(send(http.MethodPost, batch, `{"operation":"upload"}`, lfs))
				refused(s.ask("GET https://git.example.com/", "Connection: Upgrade", "Upgrade: websocket"))
				refused(s.ask("GET https://git.example.com/", "Connection: Upgrade", "Upgrade: other"))
				s.ask("CONNECT git.example.com:22").want(t, http.StatusForbidden)
				r.WantSilence()

				send(http.MethodGet, "/r.git/info/refs?service=git-upload-pack", "").want(t, http.StatusOK)
				send(http.MethodPost, "/r.git/git-upload-pack", "0000", "Content-Type: application/x-git-upload-pack-request").want(t, http.StatusOK, "0000")
				send(http.MethodPost, batch, download, lfs).want(t, http.StatusOK, download)
				send(http.MethodPost, batch, download, lfs, "Expect: 100-continue").want(t, http.StatusOK, download)
			})
		}
	}
}

func TestABodyThatWasLookedAtArrivesWholeOnceItIsAllowed(t *testing.T) {
	for _, size := range []int{10, 9 << 20} {
		r := newRig(t)
		r.HTTPS("example.com", echoBody)
		s := r.inspected()
		s.Rules.SetLimits(time.Hour, 0)
		body, answered := strings.Repeat("0123456789", size/10), make(chan answer)
		go func() {
			answered <- read(s.client(true).Do(s.request(http.MethodPost, "https://example.com/objects/batch", strings.NewReader(body), "Content-Type: application/vnd.git-lfs+json")))
		}()
		s.wantPending("example.com: POST /objects/batch")
		s.add("example.com")
		if got := testnet.Receive(t, "the answer", answered).want(t, http.StatusOK).body; got != body {
			t.Errorf("%d of %d bytes came back, and they differ", len(got), len(body))
		}
	}
}

func TestToolsThatDropAPlainBodyAreToldTheirOwnWay(t *testing.T) {
	s := newRig(t).inspected()
	testnet.WantText(t, s.do(http.MethodGet, "https://a.test/", "User-Agent: npm/11 node/v24").Header.Get("Npm-Notice"), "'READ a.test'")
	s.do(http.MethodGet, "https://a.test/", "Accept: application/vnd.git-lfs+json").want(t, http.StatusForbidden, `{"message":"Sandstile: `)
}

func TestAClientThatRejectsOurCertificateIsOfferedATunnel(t *testing.T) {
	rejections := map[string]func(*wire, *tls.Config){
		"with an alert": func(w *wire, config *tls.Config) { _, _ = w.secure(config) },
		"by hanging up after the handshake": func(w *wire, config *tls.Config) {
			_ = testnet.Must(w.secure(&tls.Config{ServerName: config.ServerName, InsecureSkipVerify: true}))(t).Close()
		},
	}
	for name, reject := range rejections {
		for _, rules := range [][]string{nil, {"example.com"}} {
			t.Run(fmt.Sprint(name, rules), func(t *testing.T) {
				r := newRig(t)
				r.HTTPS("example.com", saysRequest)
				s := r.inspected(rules...)
				pinned := &tls.Config{ServerName: "example.com", RootCAs: r.CA.Pool()}
				reject(s.connect("example.com:443"), pinned)
				s.wantPending("TUNNEL example.com:")
				testnet.WantText(t, r.wantRecords(filter.TLSError)[0].Detail, "sandstile allow 'TUNNEL example.com'")
				r.WantSilence()

				s.add("TUNNEL example.com", "example.com")
				s.wantNothingPending()
				w := testnet.Must(s.connect("example.com:443").secure(pinned))(t)
				w.send("PUT /a HTTP/1.1\r\nHost: example.com\r\n\r\n").answer().want(t, http.StatusOK, "got PUT /a")
				s.Rules.Remove(allowlist.Allow, testnet.Must(allowlist.ParseRule("TUNNEL example.com"))(t))
				_ = w.wantClosed()
				if got := r.wantRecords(filter.TLSError, filter.Cut)[1]; got.Kind != filter.KindTunnel || got.Rule != "TUNNEL example.com" {
					t.Errorf("recorded %+v", got)
				}
			})
		}
	}
}

func TestASpareConnectionIsNoRejection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, inMemory)
		r.HTTPS("example.com", saysRequest)
		s := r.inspected("example.com")
		spare, used := s.connectTLS("example.com"), s.connectTLS("example.com")
		testnet.Check(t, spare.Close())
		halfway, config := s.connect("example.com:443"), s.tlsConfig("example.com")
		config.VerifyConnection = func(tls.ConnectionState) error { return halfway.Close() }
		if _, err := halfway.secure(config); err == nil {
			t.Fatal("the handshake was completed")
		}
		used.send("GET / HTTP/1.1\r\nHost: example.com\r\n\r\n").answer().want(t, http.StatusOK)
		testnet.Check(t, used.Close())
		time.Sleep(time.Second)
		s.connectTLS("example.com") // opened in advance, and never used
		time.Sleep(time.Minute)
		s.wantNothingPending()
		r.wantRecords("")
	})
}

func TestACredentialsHostIsNeverTunnelled(t *testing.T) {
	r := newRig(t)
	for _, host := range []string{"api.example.com", anthropic} {
		for _, s := range []*sandbox{r.inspected("TUNNEL "+host, host), r.sandboxWith(map[bool]*inject.Credential{true: r.claude, false: r.search}[host == anthropic], "TUNNEL "+host)} {
			before := len(r.all())
			_, err := s.connect(host + ":443").secure(&tls.Config{ServerName: host, RootCAs: r.CA.Pool()})
			if _, ours := errors.AsType[x509.UnknownAuthorityError](err); !ours {
				t.Errorf("%s: got %v, want our certificate", host, err)
			}
			r.complete(before + 1)
			s.wantNothingPending()
		}
	}
	r.WantSilence()
}

func TestAnOriginThatAsksForAClientCertificateIsOfferedATunnel(t *testing.T) {
	for _, c := range []struct {
		version uint16
		asks    tls.ClientAuthType
		want    int
	}{
		{tls.VersionTLS12, tls.RequireAnyClientCert, http.StatusBadGateway},
		{tls.VersionTLS13, tls.RequireAnyClientCert, http.StatusBadGateway},
		{tls.VersionTLS13, tls.RequestClientCert, http.StatusUnauthorized},
	} {
		for _, http1Only := range []bool{false, true} {
			t.Run(fmt.Sprint(tls.VersionName(c.version), " ", c.asks, ", HTTP/1 ", http1Only), func(t *testing.T) {
				r := newRig(t)
				config := &tls.Config{Certificates: []tls.Certificate{r.CA.Issue("example.com")}, NextProtos: []string{"h2", "http/1.1"}, MaxVersion: c.version, ClientAuth: c.asks}
				r.TLS("example.com", config, func(w http.ResponseWriter, req *http.Request) {
					if len(req.TLS.PeerCertificates) == 0 {
						w.WriteHeader(http.StatusUnauthorized)
					}
				})
				s := r.inspected("example.com")
				client := s.client(http1Only)
				transport := client.Transport.(*http.Transport)
				transport.TLSClientConfig.Certificates, transport.DisableKeepAlives = []tls.Certificate{r.CA.Issue("client.test")}, false

				read(client.Do(s.request(http.MethodGet, "https://example.com/", nil))).want(t, c.want)
				s.wantPending("TUNNEL example.com:")
				if got := r.complete(1)[0]; got.NeededRule != "TUNNEL example.com" || !strings.Contains(got.Detail, "client certificate") {
					t.Errorf("recorded %+v", got)
				}
				s.add("TUNNEL example.com")
				testnet.Eventually(t, "the client's next connection", func() bool {
					return read(client.Do(s.request(http.MethodGet, "https://example.com/", nil))).StatusCode == http.StatusOK
				})
			})
		}
	}
}

// serveOn answers each request to a port of example.com, over TLS if there is a configuration.
func (r *rig) serveOn(port uint16, config *tls.Config) {
	r.TCP("example.com", port, func(raw *net.TCPConn) {
		var conn net.Conn = raw
		if config != nil {
			conn = tls.Server(raw, config)
		}

		if req, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
			_, _ = io.WriteString(conn, "HTTP/1.0 200 OK\r\n\r\nserved "+req.Host)
		}
	})
}

func TestTLSAndHTTPOnAnotherPortAreInspectedToo(t *testing.T) {
	r := newRig(t)
	r.serveOn(8080, nil)
	r.serveOn(8443, &tls.Config{Certificates: []tls.Certificate{r.CA.Issue("example.com")}})
	s := r.inspected("example.com:*", "!denied.test")

	s.get("https://example.com:8443/a").want(t, http.StatusOK, "served example.com:8443")
	s.do(http.MethodGet, "https://example.com:8443/b", "Host: denied.test").wantRefusal(t, http.StatusForbidden, filter.NameMismatch)
	s.connect("example.com:8080").send("GET /c HTTP/1.1\r\nHost: example.com:8080\r\n\r\n").answer().want(t, http.StatusOK, "served example.com:8080")
	inParts := s.connect("example.com:8080").send("GET /d")
	time.Sleep(10 * time.Millisecond) // mostly, the filter has read that much by then
	inParts.send(" HTTP/1.1\r\nHost: denied.test\r\n\r\n").answer().wantRefusal(t, http.StatusForbidden, filter.NameMismatch)

	var seen []string
	for _, record := range r.complete(8) {
		if record.Method != http.MethodConnect {
			seen = append(seen, record.Path+" "+string(record.Outcome))
		}
	}
	if want := []string{"/a allowed", "/b refused", "/c allowed", "/d refused"}; !slices.Equal(seen, want) {
		t.Errorf("recorded %q, want %q", seen, want)
	}
}

func TestAnUnknownHostOnAPortLike8443IsHeldInsideTLSToo(t *testing.T) {
	r := newRig(t)
	r.serveOn(8443, &tls.Config{Certificates: []tls.Certificate{r.CA.Issue("example.com")}})
	s := r.inspected("!denied.test")
	s.get("https://denied.test:8443/").wantRefusal(t, http.StatusForbidden, filter.Denied)
	testnet.Check(t, s.connect("ssh.test:8443").send("SSH-2.0-client\r\n").wantClosed())
	s.wantPending("ssh.test:8443:")

	s.Rules.SetLimits(time.Hour, 0)
	answered := make(chan answer)
	go func() { answered <- s.get("https://example.com:8443/a") }()
	s.wantPending("ssh.test:8443:", "READ example.com:8443: GET /a")
	r.WantSilence()
	s.add("READ example.com:8443")
	testnet.Receive(t, "the read", answered).want(t, http.StatusOK, "served example.com:8443")
	r.wantRecords(filter.Denied, filter.NotAllowed, "")
}

func TestAnotherProtocolOnAnotherPortPassesAsItIs(t *testing.T) {
	for _, first := range []string{"ping", "SSH-2.0-client\r\n", "\x00\x01", "\x16"} {
		r := newRig(t)
		r.TCP("example.com", 7, echo)
		w := r.inspected("example.com:7").connect("example.com:7")
		for _, text := range []string{first, "GET / HTTP/1.1\r\n\r\n"} {
			w.send(text).wantText(text)
		}
		w.halfClose()
		testnet.Check(t, w.wantClosed())
		if got, size := r.wantRecords("")[0], int64(len(first)+18); got.BytesSent != size || got.BytesReceived != size {
			t.Errorf("recorded %+v, want %d bytes each way", got, size)
		}
	}
}

func TestWhatCannotBeInspectedIsOfferedATunnel(t *testing.T) {
	for name, speak := range map[string]func(*sandbox, *wire){
		"another protocol in TLS": func(s *sandbox, w *wire) {
			testnet.Must(w.secure(s.tlsConfig("example.com")))(t).send("*1\r\n$4\r\nPING\r\n")
		},
		"a client that listens first": func(s *sandbox, w *wire) { testnet.Must(w.secure(s.tlsConfig("example.com")))(t) },
		"another protocol in ALPN": func(_ *sandbox, w *wire) {
			_, _ = w.secure(&tls.Config{ServerName: "example.com", NextProtos: []string{"postgresql"}})
		},
		"h2 without TLS": func(_ *sandbox, w *wire) { w.send("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n") },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, inMemory, func(_ *rig, config *filter.Config) {
					config.Dial = func(context.Context, allowlist.Address) (net.Conn, error) {
						silent, _ := net.Pipe()
						return silent, nil
					}
				})
				r.HTTPS("example.com", unreached(t))
				s := r.inspected("example.com:6380")
				speak(s, s.connect("example.com:6380"))
				time.Sleep(time.Minute)
				s.wantPending("TUNNEL example.com:6380:")
			})
		})
	}
}

func TestANameWithAFinalDotIsTheSameHost(t *testing.T) {
	r := newRig(t)
	r.HTTPS("example.com", func(w http.ResponseWriter, req *http.Request) { _, _ = io.WriteString(w, req.Host+"!") })
	r.inspected("example.com").get("https://example.com./").want(t, http.StatusOK, "example.com!")
}
