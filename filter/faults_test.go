package filter_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// faultyPeers are servers that read the first bytes of a connection and then misbehave. Those that
// do not close the connection wait for the filter to close it.
var faultyPeers = map[string]func(*net.TCPConn){
	"closes": func(conn *net.TCPConn) { _, _ = conn.Read(make([]byte, 8192)) },
	"resets": func(conn *net.TCPConn) {
		_, _ = conn.Read(make([]byte, 8192))
		_ = conn.SetLinger(0)
	},
	"sends garbage": func(conn *net.TCPConn) {
		_, _ = conn.Read(make([]byte, 8192))
		_, _ = io.WriteString(conn, "\xff\xfe nonsense\r\n\r\n")
		_, _ = io.Copy(io.Discard, conn)
	},
	"never ends its headers": func(conn *net.TCPConn) {
		_, _ = conn.Read(make([]byte, 8192))
		_, err := io.WriteString(conn, "HTTP/1.1 200 OK\r\n")
		for err == nil {
			_, err = io.WriteString(conn, "X-More: "+strings.Repeat("x", 8192)+"\r\n")
		}
	},
}

func TestFaultyOriginIsReportedAndLeaksNothing(t *testing.T) {
	for name, peer := range faultyPeers {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.TCP("example.com", 80, peer)
			f.TCP("example.com", 443, peer)
			s := f.newSandbox("example.com")
			wantNoLeak(t, func() {
				s.doRawAndClose("GET http://example.com/").wantRefusal(t, http.StatusBadGateway, filter.Cut)
				s.doRawAndClose("GET https://example.com/").wantRefusal(t, http.StatusBadGateway, filter.TLSError)
			})
		})
	}
}

func TestInvalidHTTP2FromOriginIsReportedAndLeaksNothing(t *testing.T) {
	f := newFixture(t)
	config := &tls.Config{Certificates: []tls.Certificate{f.CA.Issue("example.com")}, NextProtos: []string{"h2"}}
	f.TCP("example.com", 443, func(conn *net.TCPConn) {
		tlsConn := tls.Server(conn, config)
		_, _ = io.ReadFull(tlsConn, make([]byte, 70)) // This reads into the request's headers.
		_, _ = io.WriteString(tlsConn, "this is no frame of h2")
		_, _ = io.Copy(io.Discard, tlsConn)
	})
	s := f.newInspectingSandbox("example.com")
	wantNoLeak(t, func() { s.get("https://example.com/").wantRefusal(t, http.StatusBadGateway, filter.Cut) })
}

func TestFaultyUpstreamProxyIsReportedAndLeaksNothing(t *testing.T) {
	forEachProxyScheme(t, func(t *testing.T, scheme string) {
		for name, peer := range faultyPeers {
			t.Run(name, func(t *testing.T) {
				proxy := &url.URL{Scheme: scheme, Host: testnet.Serve(t, peer).String()}
				f := newFixture(t, func(_ *fixture, c *filter.Config) { c.UpstreamProxy = proxy })
				f.HTTP("example.com", failIfReached(t))
				s := f.newSandbox("example.com")
				wantNoLeak(t, func() {
					s.doRawAndClose("CONNECT example.com:443").wantRefusal(t, http.StatusBadGateway, filter.ConnectError, "upstream proxy")
				})
			})
		}
	})
}

// withDNSServer makes the filter resolve names with a DNS server that runs handler.
func withDNSServer(t *testing.T, handler dns.HandlerFunc) fixtureOption {
	return func(_ *fixture, c *filter.Config) {
		c.Lookup = nil
		c.DNSServers = []netip.AddrPort{testnet.ServeDNS(t, handler)}
	}
}

func TestFaultyDNSServerIsReportedAndLeaksNothing(t *testing.T) {
	for name, handler := range map[string]dns.HandlerFunc{
		"fails": func(w dns.ResponseWriter, q *dns.Msg) {
			_ = w.WriteMsg(new(dns.Msg).SetRcode(q, dns.RcodeServerFailure))
		},
		"sends garbage": func(w dns.ResponseWriter, q *dns.Msg) {
			_, _ = w.Write(append([]byte{byte(q.Id >> 8), byte(q.Id)}, "nonsense, and more of it"...))
		},
		"asks for TCP and closes it": func(w dns.ResponseWriter, q *dns.Msg) {
			if w.LocalAddr().Network() == "tcp" {
				_ = w.Close()
				return
			}
			reply := new(dns.Msg).SetReply(q)
			reply.Truncated = true
			_ = w.WriteMsg(reply)
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, withDNSServer(t, handler))
			s := f.newSandbox("example.com")
			wantNoLeak(t, func() {
				s.doRawAndClose("CONNECT example.com:443").wantRefusal(t, http.StatusBadGateway, filter.DNSError)
			})
			f.AssertNoTraffic()
		})
	}
}

func TestFaultyCredentialCommandIsReportedAndLeaksNothing(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("there is no sh")
	}
	for name, fault := range map[string]string{"fails": "exit 3", "is killed": "kill -9 $$", "never stops printing": "yes"} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			wantNoLeak(t, func() {
				// The script succeeds only the first time.
				script := `if [ -e "$0" ]; then ` + fault + `; else : >"$0"; echo ` + realKey + `; fi`
				source := inject.Source{Command: []string{"sh", "-c", script, filepath.Join(t.TempDir(), "ran")}, Refresh: time.Nanosecond}
				credential := assert.Must(inject.Load(t.Context(), inject.Definition{
					Name:    "claude",
					Profile: "claude-api-key",
					Source:  source,
				}))(t)
				t.Cleanup(credential.Close)
				s := f.newCredentialSandbox(credential)
				defer s.Rules.End()
				s.do(http.MethodPost, messagesURL, "X-Api-Key: "+s.standIn()).wantRefusal(t, http.StatusBadGateway, filter.CredentialError)
			})
			f.AssertNoTraffic()
		})
	}
}

// A panickingConn panics at the first write, which a tunnel makes on a goroutine of its own.
type panickingConn struct {
	net.Conn
}

func (panickingConn) Write([]byte) (int, error) { panic("made-up fault") }

// panickingSessions panics when it is asked for the password "faulty".
type panickingSessions struct {
	filter.Sessions
}

func (s panickingSessions) Identify(password string) (filter.Session, bool) {
	if password == "faulty" {
		panic("made-up fault")
	}
	return s.Sessions.Identify(password)
}

func TestPanicEndsOnlyItsOwnRequest(t *testing.T) {
	f := newFixture(t, func(f *fixture, c *filter.Config) {
		c.Lookup = func(ctx context.Context, name string) ([]netip.Addr, error) {
			if name == "lookup.test." {
				panic("made-up fault")
			}
			return f.Lookup(ctx, name)
		}
		c.Sessions = panickingSessions{f}
	})
	fault := func(context.Context) (net.Conn, error) { panic("made-up fault") }
	f.SetAddrs("dial.test", "93.184.217.1", "93.184.217.2") // With two addresses, each is dialled on a goroutine of its own.
	f.Route("93.184.217.1", 443, fault)
	f.Route("93.184.217.2", 443, fault)
	f.Route("relay.test", 7, func(context.Context) (net.Conn, error) {
		near, _ := net.Pipe()
		return panickingConn{near}, nil
	})
	f.TCP("good.test", 7, echo)
	s := f.newSandbox("*.test:*")
	unrelated := s.connect("good.test:7")

	wantLogged := func() {
		t.Helper()
		assert.Eventually(t, "the panic in the log", func() bool {
			for _, entry := range f.logs.All() {
				if strings.Contains(entry.Message, "panic") {
					return true
				}
			}
			return false
		})
		f.logs.TakeAll()
	}
	for _, form := range []string{"CONNECT HOST:443", "GET https://HOST/"} {
		for host, reason := range map[string]filter.Reason{"lookup.test": filter.DNSError, "dial.test": filter.ConnectError} {
			s.doRaw(strings.Replace(form, "HOST", host, 1)).wantRefusal(t, http.StatusBadGateway, reason)
			wantLogged()
		}
	}
	assert.ErrorContains(t, s.connect("relay.test:7").send("ping").wantClosed())
	wantLogged()

	s.password = "faulty"
	_ = s.dial().send(s.formatRequest("CONNECT good.test:7")).wantClosed()
	wantLogged()
	socks := s.dial().send("\x05\x01\x02\x01" + lengthPrefixed("a") + lengthPrefixed("faulty"))
	_, _ = io.Copy(io.Discard, socks)
	wantLogged()

	unrelated.send("ping").wantBytes("ping")
}

// unusualResponses are sent before any of the request's body has been read. The request's X-Reply
// header is an index into this list, and its Authorization header replaces KEY.
var unusualResponses = []string{
	"",
	"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok",
	"HTTP/1.1 200 OK\r\nContent-Length: 200\r\n\r\nKEY",
	"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\nLink: KEY\r\n\r\nHTTP/1.1 204 None\r\n\r\n",
	"HTTP/1.1 101 Switch\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\nKEY",
	"HTTP/1.1 413 No\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\nX-Late: KEY\r\n\r\n",
	"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nKEY\r\n",
	"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\nKEY",
	"HTTP/1.1 200 OK\r\nContent-Encoding: zstd\r\n\r\nKEY",
}

func respondUnusually(conn net.Conn) {
	req, err := http.ReadRequest(bufio.NewReader(conn))
	if err != nil {
		return
	}
	i, _ := strconv.Atoi(req.Header.Get("X-Reply"))
	_, _ = io.WriteString(conn, strings.ReplaceAll(unusualResponses[i], "KEY", req.Header.Get("Authorization")))
	_ = conn.SetDeadline(time.Now().Add(5 * time.Millisecond))
	_, _ = io.Copy(io.Discard, conn)
}

// This test combines unusual requests and responses at random, from fixed seeds. The fixture and
// the race detector check for a panic, a data race, a leaked goroutine, an open record and a leaked
// key.
func TestRandomClientAndOriginFaultsKeepInvariants(t *testing.T) {
	const workers, rounds = 8, 60
	f := newFixture(t)
	config := &tls.Config{Certificates: []tls.Certificate{f.CA.Issue("api.example.com")}}
	f.TCP("example.com", 80, func(conn *net.TCPConn) { respondUnusually(conn) })
	f.TCP("api.example.com", 443, func(conn *net.TCPConn) { respondUnusually(tls.Server(conn, config)) })
	s := f.newCredentialSandbox(f.search, "example.com")

	var running sync.WaitGroup
	for seed := range uint64(workers) {
		random := rand.New(rand.NewPCG(seed, 0))
		pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
		running.Go(func() {
			for range rounds {
				request := s.formatRequest(pick("GET", "HEAD", "POST")+" "+pick("http://example.com/", "https://api.example.com/v1/"),
					"Authorization: Bearer "+s.standIn(),
					"X-Reply: "+strconv.Itoa(random.IntN(len(unusualResponses))),
					pick("X-A: 1", "X-A: 1", "Connection: close", "Connection: Upgrade\r\nUpgrade: websocket"),
					pick("X-B: 1", "Expect: 100-continue"),
					pick("X-C: 1", "Content-Length: 6", "Content-Length: 600", "Transfer-Encoding: chunked"),
				) + pick("", "1\r\nx\r\n", "0\r\n\r\n\n", strings.Repeat("1\r\nx\r\n", 2000))
				got := sendAndReadFor(t, f.address, request, time.Duration(random.IntN(30))*time.Millisecond)
				if strings.Contains(got, realKey) {
					t.Errorf("%.300q got %q", request, got)
				}
			}
		})
	}
	running.Wait()
	assert.Eventually(t, "every request to be recorded", func() bool { return len(f.allRecords()) >= workers*rounds })
}

// sendAndReadFor sends request on a new connection, and returns what arrives within duration.
func sendAndReadFor(t *testing.T, address, request string, duration time.Duration) string {
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
	if err != nil {
		t.Error(err)
		return ""
	}
	defer conn.Close()
	_, _ = io.WriteString(conn, request)
	_ = conn.SetDeadline(time.Now().Add(duration))
	got, _ := io.ReadAll(conn)
	return string(got)
}
