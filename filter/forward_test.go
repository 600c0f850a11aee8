package filter_test

import (
	"bufio"
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testnet"
)

// A path is one of the ways that a request can be carried.
type path struct {
	*sandbox
	client  *http.Client
	base    string // a URL that the handler is behind
	headers []string
	parsed  bool // the filter sees the request
}

func (p path) request(method, rest string, body io.Reader, headers ...string) *http.Request {
	return p.sandbox.request(method, p.base+rest, body, append(headers, p.headers...)...)
}

// onEveryPath runs test with the origin behind each kind of connection.
func onEveryPath(t *testing.T, test func(t *testing.T, serve func(http.HandlerFunc) path)) {
	for _, c := range []struct {
		name, base         string
		h1Client, h1Origin bool
	}{
		{"plain", "http://example.com", true, true},
		{"tunnelled", "https://example.com", true, true},
		{"intercepted h1 to h1", "https://api.example.com", true, true},
		{"intercepted h1 to h2", "https://api.example.com", true, false},
		{"intercepted h2 to h1", "https://api.example.com", false, true},
		{"intercepted h2 to h2", "https://api.example.com", false, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			test(t, func(handler http.HandlerFunc) path {
				r := newRig(t)
				s, host := r.sandboxWith(r.search, "example.com"), c.base[strings.LastIndex(c.base, "/")+1:]
				config := &tls.Config{Certificates: []tls.Certificate{r.CA.Issue(host)}, NextProtos: []string{"h2"}}
				if c.h1Origin {
					config.NextProtos = []string{"http/1.1"}
				}
				checked := func(w http.ResponseWriter, req *http.Request) {
					if (req.ProtoMajor == 1) != c.h1Origin {
						t.Errorf("the origin was spoken to in %s", req.Proto)
					}
					handler(w, req)
				}
				r.HTTP(host, checked)
				r.TLS(host, config, checked)
				return path{s, s.client(c.h1Client), c.base + "/v1", []string{"Authorization: Bearer " + s.standIn()}, c.name != "tunnelled"}
			})
		})
	}
}

func flush(w http.ResponseWriter, text string) {
	_, _ = io.WriteString(w, text)
	_ = http.NewResponseController(w).Flush()
}

func TestHeadersAndEachWriteArriveAtOnce(t *testing.T) {
	onEveryPath(t, func(t *testing.T, serve func(http.HandlerFunc) path) {
		const event = "data: {\"n\":1}\n\n"
		proof := make(chan struct{})
		p := serve(func(w http.ResponseWriter, req *http.Request) {
			w.Header().Set("Content-Length", fmt.Sprint(3*len(event))) // which invites buffering
			flush(w, "")
			for range 3 {
				select {
				case <-proof:
					flush(w, event)
				case <-req.Context().Done():
				}
			}
		})
		res := testnet.Must(p.client.Do(p.request(http.MethodGet, "/", nil)))(t)
		defer res.Body.Close()
		for range 3 {
			proof <- struct{}{}
			(&wire{reader: bufio.NewReader(res.Body), t: t}).wantText(event)
		}
	})
}

func TestACutLooksLikeACut(t *testing.T) {
	onEveryPath(t, func(t *testing.T, serve func(http.HandlerFunc) path) {
		started := make(chan struct{})
		p := serve(func(w http.ResponseWriter, _ *http.Request) {
			flush(w, "half\n")
			<-started
			panic(http.ErrAbortHandler)
		})
		res := testnet.Must(p.client.Do(p.request(http.MethodGet, "/", nil)))(t)
		close(started)
		if testnet.WantError(t, read(res, nil).err); p.parsed {
			p.rig.wantRecords(filter.Cut)
		}
	})
}

func TestACutLooksLikeACutToHTTP10(t *testing.T) {
	r := newRig(t)
	r.HTTP("example.com", func(w http.ResponseWriter, _ *http.Request) {
		flush(w, "half\n")
		panic(http.ErrAbortHandler)
	})
	s := r.sandbox("example.com")
	testnet.WantError(t, s.dial().send(strings.Replace(s.head("GET http://example.com/"), "HTTP/1.1", "HTTP/1.0", 1)).answer().err)
}

func TestLargeBodiesPassUnchangedBothWays(t *testing.T) {
	random := func() io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), 5<<20) }
	hash := func(r io.Reader) string {
		h := sha256.New()
		_, err := io.Copy(h, r)
		return fmt.Sprintf("%x %v", h.Sum(nil), err)
	}
	want := hash(random())
	onEveryPath(t, func(t *testing.T, serve func(http.HandlerFunc) path) {
		p := serve(func(w http.ResponseWriter, req *http.Request) {
			w.Header().Set("X-Hash", hash(req.Body))
			_, _ = io.Copy(w, random())
		})
		res := testnet.Must(p.client.Do(p.request(http.MethodPut, "/", random())))(t)
		defer res.Body.Close()
		if up, down := res.Header.Get("X-Hash"), hash(res.Body); up != want || down != want {
			t.Errorf("up %s, down %s, want %s", up, down, want)
		}
	})
}

func TestTheOriginSeesThePathAndQueryThatWereSent(t *testing.T) {
	onEveryPath(t, func(t *testing.T, serve func(http.HandlerFunc) path) {
		p := serve(func(w http.ResponseWriter, req *http.Request) { flush(w, "<"+req.RequestURI+">") })
		for _, c := range [][2]string{{"/v1/@scope%2fname/{x}", "a=1;b=%zz&c"}, {"/v1//a|b", ""}} {
			req := p.request(http.MethodGet, "/", nil)
			req.URL.Opaque, req.URL.RawQuery, req.URL.ForceQuery = c[0], c[1], true
			if req.URL.Scheme == "http" {
				req.URL.Opaque = "//example.com" + c[0]
			}
			read(p.client.Do(req)).want(t, http.StatusOK, "<"+c[0]+"?"+c[1]+">")
		}
	})
}

func TestAnOriginCanRefuseABodyBeforeItIsSent(t *testing.T) {
	onEveryPath(t, func(t *testing.T, serve func(http.HandlerFunc) path) {
		p := serve(func(w http.ResponseWriter, req *http.Request) {
			if req.URL.Path == "/v1/large" {
				w.WriteHeader(http.StatusRequestEntityTooLarge)
				return
			}
			body, _ := io.ReadAll(req.Body)
			_, _ = w.Write(body)
		})
		wanted := read(p.client.Do(p.request(http.MethodPost, "/", strings.NewReader("wanted"), "Expect: 100-continue")))
		if wanted.want(t, http.StatusOK, "wanted"); wanted.ProtoMajor == 2 {
			return // net/http's h2 server takes Expect off the request, and answers it itself
		}

		req := p.request(http.MethodPost, "/large", iotest.ErrReader(io.ErrNoProgress), "Expect: 100-continue")
		req.ContentLength = 1 << 30
		read(p.client.Do(req)).want(t, http.StatusRequestEntityTooLarge)
	})
}

func TestTrailersComeBack(t *testing.T) {
	onEveryPath(t, func(t *testing.T, serve func(http.HandlerFunc) path) {
		p := serve(func(w http.ResponseWriter, _ *http.Request) {
			flush(w, "body")
			w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
		})
		if a := read(p.client.Do(p.request(http.MethodGet, "/", nil))).want(t, http.StatusOK); a.Trailer.Get("Grpc-Status") != "0" {
			t.Errorf("trailers: %v", a.Trailer)
		}
	})
}

func TestPlainHTTPGainsAndLosesOnlyHopByHopHeaders(t *testing.T) {
	r := newRig(t)
	r.TCP("example.com", 80, func(conn *net.TCPConn) {
		req, err := http.ReadRequest(bufio.NewReader(conn))
		if err != nil {
			return
		}
		want := http.Header{"Accept-Encoding": {"br"}, "X-Forwarded-For": {"1.2.3.4"}, "Cookie": {"a=b"}, "Authorization": {"theirs"}}
		if diff := cmp.Diff(want, req.Header); diff != "" || req.Host != "example.com" || req.RequestURI != "//a" {
			t.Errorf("the origin got %s%s (-want +got):\n%s", req.Host, req.RequestURI, diff)
		}
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nContent-Length: 6\r\nSet-Cookie: c=d\r\nKeep-Alive: timeout=1\r\n\r\n<html>")
	})
	a := r.sandbox("example.com").ask("GET http://example.com//a", "Accept-Encoding: br", "X-Forwarded-For: 1.2.3.4", "Cookie: a=b", "Authorization: theirs",
		"Proxy-Connection: keep-alive", "Connection: X-Hop, Upgrade, HTTP2-Settings", "X-Hop: 1", "Upgrade: h2c", "HTTP2-Settings: AA").want(t, http.StatusOK)
	if diff := cmp.Diff(http.Header{"Content-Length": {"6"}, "Set-Cookie": {"c=d"}}, a.Header); diff != "" {
		t.Errorf("the client got (-want +got):\n%s", diff)
	}
}

func TestPipelinedRequestsAreEachChecked(t *testing.T) {
	r := newRig(t)
	r.HTTP("example.com", func(w http.ResponseWriter, req *http.Request) { _, _ = io.WriteString(w, req.URL.Path) })
	s := r.sandbox("example.com")
	w := s.dial().send(s.head("GET http://example.com/1") + s.head("HEAD http://example.com/22") + s.head("GET http://other.test/3") + s.head("GET http://\x00/"))
	w.answer().want(t, http.StatusOK, "/1")
	if a := w.answerTo(http.MethodHead).want(t, http.StatusOK); a.ContentLength != 3 {
		t.Errorf("HEAD has the length %d, want 3", a.ContentLength)
	}
	w.answer().wantRefusal(t, http.StatusForbidden, filter.NotAllowed)
	w.answer().wantRefusal(t, http.StatusBadRequest, filter.Malformed)
	r.wantRecords("", "", filter.NotAllowed, filter.Malformed)
}

func TestAnUpgradeIsRelayedOnlyIfAskedFor(t *testing.T) {
	r := newRig(t)
	r.TCP("example.com", 80, func(conn *net.TCPConn) {
		reader := bufio.NewReader(conn)
		if _, err := http.ReadRequest(reader); err == nil {
			_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\nwelcome ")
			all, _ := io.ReadAll(reader)
			_, _ = conn.Write(all)
		}
	})
	s := r.sandbox("example.com")
	w := s.dial().send(s.head("GET http://example.com/", "Connection: Upgrade", "Upgrade: websocket") + "early ")
	w.answer().want(t, http.StatusSwitchingProtocols)
	testnet.Check(t, w.send("late").Conn.(*net.TCPConn).CloseWrite())
	w.wantText("welcome early late")
	testnet.Check(t, w.wantClosed())

	s.ask("GET http://example.com/").wantRefusal(t, http.StatusBadGateway, filter.Cut)
	r.wantRecords("", filter.Cut)
}

func TestTheOriginLearnsThatTheClientLeft(t *testing.T) {
	onEveryPath(t, func(t *testing.T, serve func(http.HandlerFunc) path) {
		left := make(chan struct{})
		p := serve(func(w http.ResponseWriter, req *http.Request) {
			flush(w, "\n")
			<-req.Context().Done()
			close(left)
		})
		res := testnet.Must(p.client.Do(p.request(http.MethodGet, "/", nil)))(t)
		testnet.Check(t, res.Body.Close())
		testnet.Receive(t, "the origin", left)
		p.rig.complete(1)
	})
}

func TestARequestWithABodyIsNotUpgraded(t *testing.T) {
	r := newRig(t)
	r.TCP("example.com", 80, func(conn *net.TCPConn) {
		if req, err := http.ReadRequest(bufio.NewReader(conn)); err == nil && req.Header.Get("Upgrade") != "" {
			t.Error("the origin was asked to upgrade")
		}
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
	})
	s := r.sandbox("example.com")
	head := s.head("POST http://example.com/", "Connection: Upgrade", "Upgrade: websocket", "Transfer-Encoding: chunked")
	s.dial().send(head+"1\r\nx\r\n").answer().wantRefusal(t, http.StatusBadGateway, filter.Cut)
}

func TestAFaultIsBlamedOnTheSideThatMadeIt(t *testing.T) {
	r := newRig(t)
	r.HTTP("example.com", func(_ http.ResponseWriter, req *http.Request) { _, _ = io.ReadAll(req.Body) })
	r.TCP("example.com", 81, func(conn *net.TCPConn) {
		_, _ = conn.Read(make([]byte, 4096))
		_, _ = io.WriteString(conn, "HTTP/1.1 099 Low\r\nContent-Length: 0\r\n\r\n")
	})
	s := r.sandbox("example.com:*")
	s.ask("GET https://example.com/", "Connection: Upgrade", "Upgrade: é").wantRefusal(t, http.StatusBadRequest, filter.Malformed)
	s.dial().send(s.head("POST http://example.com/", "Transfer-Encoding: chunked")+"zz\r\n").answer().wantRefusal(t, http.StatusBadRequest, filter.Malformed)
	s.ask("GET http://example.com:81/").wantRefusal(t, http.StatusBadGateway, filter.Cut)
}

func TestAClientThatHasEveryByteWasNotCut(t *testing.T) {
	r := newRig(t)
	r.HTTPS("example.com", func(w http.ResponseWriter, req *http.Request) { // over h2, whose end of stream comes apart
		w.Header().Set("Content-Length", "5")
		flush(w, "whole")
		<-req.Context().Done()
	})
	s := r.sandbox("example.com")
	w := s.dial().send(s.head("GET https://example.com/"))
	w.answer().want(t, http.StatusOK, "whole")
	testnet.Check(t, w.Close())
	r.wantRecords("")
}

func TestAClientThatExpects100GetsOneAndNothingBeside(t *testing.T) {
	r := newRig(t)
	r.HTTP("example.com", func(w http.ResponseWriter, req *http.Request) {
		w.WriteHeader(http.StatusContinue)
		w.WriteHeader(http.StatusEarlyHints)
		_, _ = io.ReadAll(req.Body)
	})
	s := r.sandbox("example.com")
	w := s.dial().send(s.head("POST http://example.com/", "Expect: 100-continue", "Content-Length: 4"))
	w.answer().want(t, http.StatusContinue)
	w.send("body").answer().want(t, http.StatusOK)
}
