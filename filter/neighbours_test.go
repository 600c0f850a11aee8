package filter_test

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/miekg/dns"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// leavesNothing runs work, after which the descriptors and goroutines of the process
// must fall back, with the filter still running. Its test cannot be parallel.
func leavesNothing(t *testing.T, work func()) {
	if runtime.GOOS == "windows" {
		t.Skip("there is no /dev/fd")
	}
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // or the collector closes what has leaked
	const rounds, slack = 8, 3                       // a leak in each round is over the slack
	before := currentUsage(t)
	for range rounds {
		work()
	}
	testnet.Eventually(t, "the descriptors and goroutines to fall back", func() bool {
		after := currentUsage(t)
		return after.descriptors <= before.descriptors+slack && after.goroutines <= before.goroutines+slack
	})
}

// askOnce is ask, on a connection that is then closed.
func (s *sandbox) askOnce(line string) answer {
	method, _, _ := strings.Cut(line, " ")
	w := s.dial()
	defer w.Close()
	return w.send(s.head(line)).answerTo(method)
}

// faultyPeers each take what they are first sent, and then go wrong. Those that do not
// hang up wait for the filter to.
var faultyPeers = map[string]func(*net.TCPConn){
	"closes": func(conn *net.TCPConn) { _, _ = conn.Read(make([]byte, 8192)) },
	"resets": func(conn *net.TCPConn) {
		_, _ = conn.Read(make([]byte, 8192))
		_ = conn.SetLinger(0)
	},
	"talks nonsense": func(conn *net.TCPConn) {
		_, _ = conn.Read(make([]byte, 8192))
		_, _ = io.WriteString(conn, "\xff\xfe nonsense\r\n\r\n")
		_, _ = io.Copy(io.Discard, conn)
	},
	"never ends its head": func(conn *net.TCPConn) {
		_, _ = conn.Read(make([]byte, 8192))
		for _, err := io.WriteString(conn, "HTTP/1.1 200 OK\r\n"); err == nil; {
			_, err = io.WriteString(conn, "X-More: "+strings.Repeat("x", 8192)+"\r\n")
		}
	},
}

func TestAFaultyOriginGivesItsReasonAndLeavesNothing(t *testing.T) {
	for name, peer := range faultyPeers {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.TCP("example.com", 80, peer)
			r.TCP("example.com", 443, peer)
			s := r.sandbox("example.com")
			leavesNothing(t, func() {
				s.askOnce("GET http://example.com/").wantRefusal(t, http.StatusBadGateway, filter.Cut)
				s.askOnce("GET https://example.com/").wantRefusal(t, http.StatusBadGateway, filter.TLSError)
			})
		})
	}
}

func TestAnOriginWhoseH2IsNonsenseLeavesNothing(t *testing.T) {
	r := newRig(t)
	config := &tls.Config{Certificates: []tls.Certificate{r.CA.Issue("example.com")}, NextProtos: []string{"h2"}}
	r.TCP("example.com", 443, func(conn *net.TCPConn) {
		secure := tls.Server(conn, config)
		_, _ = io.ReadFull(secure, make([]byte, 70)) // into the request's head
		_, _ = io.WriteString(secure, "this is no frame of h2")
		_, _ = io.Copy(io.Discard, secure)
	})
	s := r.inspected("example.com")
	leavesNothing(t, func() { s.get("https://example.com/").wantRefusal(t, http.StatusBadGateway, filter.Cut) })
}

func TestAFaultyUpstreamProxyGivesItsReasonAndLeavesNothing(t *testing.T) {
	withEachScheme(t, func(t *testing.T, scheme string) {
		for name, peer := range faultyPeers {
			t.Run(name, func(t *testing.T) {
				proxy := &url.URL{Scheme: scheme, Host: testnet.Serve(t, peer).String()}
				r := newRig(t, func(_ *rig, c *filter.Config) { c.UpstreamProxy = proxy })
				r.HTTP("example.com", unreached(t))
				s := r.sandbox("example.com")
				leavesNothing(t, func() {
					s.askOnce("CONNECT example.com:443").wantRefusal(t, http.StatusBadGateway, filter.ConnectError, "upstream proxy")
				})
			})
		}
	})
}

func TestAnUpstreamProxyThatHangsIsGivenUp(t *testing.T) {
	t.Parallel() // it waits out the time limit of connecting
	hungUp := make(chan struct{})
	mute := testnet.Serve(t, func(conn *net.TCPConn) {
		_, _ = io.Copy(io.Discard, conn)
		select {
		case hungUp <- struct{}{}:
		case <-t.Context().Done():
		}
	})
	var wires []*wire
	for _, scheme := range []string{"http", "https", "socks5"} {
		r := newRig(t, func(_ *rig, c *filter.Config) { c.UpstreamProxy = &url.URL{Scheme: scheme, Host: mute.String()} })
		r.HTTP("example.com", unreached(t))
		s := r.sandbox("example.com")
		w := s.dial().send(s.head("CONNECT example.com:443"))
		testnet.Check(t, w.SetDeadline(time.Now().Add(2*testnet.Patience)))
		wires = append(wires, w)
	}
	for _, w := range wires {
		w.answer().wantRefusal(t, http.StatusGatewayTimeout, filter.ConnectError, "upstream proxy")
		testnet.Receive(t, "the filter to hang up", hungUp)
	}
}

func withDNS(t *testing.T, handler dns.HandlerFunc) func(*rig, *filter.Config) {
	return func(_ *rig, c *filter.Config) {
		c.Lookup, c.DNSServers = nil, []netip.AddrPort{testnet.ServeDNS(t, handler)}
	}
}

func TestAFaultyResolverGivesItsReasonAndLeavesNothing(t *testing.T) {
	for name, handler := range map[string]dns.HandlerFunc{
		"fails": func(w dns.ResponseWriter, q *dns.Msg) {
			_ = w.WriteMsg(new(dns.Msg).SetRcode(q, dns.RcodeServerFailure))
		},
		"talks nonsense": func(w dns.ResponseWriter, q *dns.Msg) {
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
			r := newRig(t, withDNS(t, handler))
			s := r.sandbox("example.com")
			leavesNothing(t, func() { s.askOnce("CONNECT example.com:443").wantRefusal(t, http.StatusBadGateway, filter.DNSError) })
			r.WantSilence()
		})
	}
}

func TestADNSServerThatHangsIsGivenUp(t *testing.T) {
	t.Parallel() // it waits out the time limit of each query
	r := newRig(t, withDNS(t, func(dns.ResponseWriter, *dns.Msg) {}))
	r.sandbox("example.com").ask("CONNECT example.com:443").wantRefusal(t, http.StatusGatewayTimeout, filter.DNSError)
}

func TestAFaultyCredentialCommandGivesItsReasonAndLeavesNothing(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("there is no sh")
	}
	for name, fault := range map[string]string{"fails": "exit 3", "is killed": "kill -9 $$", "never stops printing": "yes"} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			leavesNothing(t, func() {
				script := `if [ -e "$0" ]; then ` + fault + `; else : >"$0"; echo ` + realKey + `; fi` // which works once
				source := inject.Source{Command: []string{"sh", "-c", script, filepath.Join(t.TempDir(), "ran")}, Refresh: time.Nanosecond}
				credential := testnet.Must(inject.Load(t.Context(), inject.Definition{Name: "claude", Profile: "claude-api-key", Source: source}))(t)
				t.Cleanup(credential.Close)
				s := r.sandboxWith(credential)
				defer s.Rules.End()
				s.do(http.MethodPost, messages, "X-Api-Key: "+s.standIn()).wantRefusal(t, http.StatusBadGateway, filter.CredentialError)
			})
			r.WantSilence()
		})
	}
}

// newMuteRig is a rig for a fake clock. Looking up lookup.test and connecting to dial.test
// hang, and mute.test accepts and says nothing. It reports each connection that is closed there.
func newMuteRig(t *testing.T) (_ *rig, closed <-chan struct{}) {
	r := newRig(t, inMemory, func(r *rig, c *filter.Config) {
		c.Lookup = func(ctx context.Context, name string) ([]netip.Addr, error) {
			if name != "lookup.test." {
				return r.Lookup(ctx, name)
			}
			<-ctx.Done()
			return nil, ctx.Err()
		}
	})
	r.Route("dial.test", 443, func(ctx context.Context) (net.Conn, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	})
	ended := make(chan struct{}, 1)
	for _, port := range []uint16{80, 443} {
		r.Route("mute.test", port, func(context.Context) (net.Conn, error) {
			near, far := net.Pipe()
			go func() {
				_, _ = io.Copy(io.Discard, far)
				ended <- struct{}{}
			}()
			return near, nil
		})
	}
	return r, ended
}

// A bubble ends only when all of its goroutines have.
func TestANeighbourThatHangsIsGivenUpOnTime(t *testing.T) {
	for line, want := range map[string]struct {
		after  time.Duration
		status int
		reason filter.Reason
	}{
		"CONNECT lookup.test:443":  {10 * time.Second, http.StatusGatewayTimeout, filter.DNSError},
		"GET https://lookup.test/": {10 * time.Second, http.StatusGatewayTimeout, filter.DNSError},
		"CONNECT dial.test:443":    {15 * time.Second, http.StatusGatewayTimeout, filter.ConnectError},
		"GET https://dial.test/":   {15 * time.Second, http.StatusGatewayTimeout, filter.ConnectError},
		"GET https://mute.test/":   {10 * time.Second, http.StatusGatewayTimeout, filter.TLSError},
		"GET http://mute.test/":    {filter.DefaultIdle, http.StatusBadGateway, filter.Cut},
	} {
		t.Run(line, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r, _ := newMuteRig(t)
				s, start := r.sandbox("*.test"), time.Now()
				w := s.dial().send(s.head(line))
				testnet.Check(t, w.SetDeadline(start.Add(2*want.after)))
				w.answer().wantRefusal(t, want.status, want.reason)
				if took := time.Since(start); took < want.after || took > want.after+time.Second {
					t.Errorf("it took %s, want %s", took, want.after)
				}
				r.wantRecords(want.reason)
			})
		})
	}
}

func TestAHandshakeDoesNotLongOutliveItsRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, closed := newMuteRig(t)
		s, start := r.sandbox("mute.test"), time.Now()
		w := s.dial().send(s.head("GET https://mute.test/"))
		synctest.Wait()
		testnet.Check(t, w.Close())
		if testnet.Receive(t, "the filter to hang up", closed); time.Since(start) > 2*time.Second {
			t.Errorf("the origin's connection lasted %s", time.Since(start))
		}
	})
}

// A panickyConn panics at the first write, which a tunnel makes on a goroutine of its own.
type panickyConn struct {
	net.Conn
}

func (panickyConn) Write([]byte) (int, error) { panic("made-up fault") }

func TestAPanicEndsOneRequest(t *testing.T) {
	r := newRig(t, func(r *rig, c *filter.Config) {
		c.Lookup = func(ctx context.Context, name string) ([]netip.Addr, error) {
			if name == "lookup.test." {
				panic("made-up fault")
			}
			return r.Lookup(ctx, name)
		}
		c.Sessions = panickySessions{r}
	})
	fault := func(context.Context) (net.Conn, error) { panic("made-up fault") }
	r.Answer("dial.test", "93.184.217.1", "93.184.217.2") // each is dialled on a goroutine of its own
	r.Route("93.184.217.1", 443, fault)
	r.Route("93.184.217.2", 443, fault)
	r.Route("relay.test", 7, func(context.Context) (net.Conn, error) {
		near, _ := net.Pipe()
		return panickyConn{near}, nil
	})
	r.TCP("good.test", 7, echo)
	s := r.sandbox("*.test:*")
	bystander := s.connect("good.test:7")

	wantLogged := func() {
		t.Helper()
		testnet.Eventually(t, "the panic in the log", func() bool {
			for _, entry := range r.logs.All() {
				if strings.Contains(entry.Message, "panic") {
					return true
				}
			}
			return false
		})
		r.logs.TakeAll()
	}
	for _, form := range []string{"CONNECT HOST:443", "GET https://HOST/"} {
		for host, reason := range map[string]filter.Reason{"lookup.test": filter.DNSError, "dial.test": filter.ConnectError} {
			s.ask(strings.Replace(form, "HOST", host, 1)).wantRefusal(t, http.StatusBadGateway, reason)
			wantLogged()
		}
	}
	testnet.WantError(t, s.connect("relay.test:7").send("ping").wantClosed())
	wantLogged()

	s.password = "faulty"
	_ = s.dial().send(s.head("CONNECT good.test:7")).wantClosed()
	wantLogged()
	socks := s.dial().send("\x05\x01\x02\x01\x01a\x06faulty")
	_, _ = io.Copy(io.Discard, socks)
	wantLogged()

	bystander.send("ping").wantText("ping")
}

type panickySessions struct {
	filter.Sessions
}

func (s panickySessions) Identify(password string) (filter.Session, bool) {
	if password == "faulty" {
		panic("made-up fault")
	}
	return s.Sessions.Identify(password)
}
