package filter_test

import (
	"cmp"
	"crypto/tls"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// A carriage is how the filter carries a request.
type carriage int

const (
	plain carriage = iota
	tunnelled
	withCredential
	inspected
)

// A way is a carriage, and what is spoken on either side of the filter.
type way struct {
	name               string
	carriage           carriage
	h2Client, h2Origin bool
}

var everyWay = []way{
	{"plain", plain, false, false},
	{"tunnelled h1", tunnelled, false, false},
	{"tunnelled h2", tunnelled, true, true},
	{"credential h1 to h1", withCredential, false, false},
	{"credential h2 to h1", withCredential, true, false},
	{"credential h2 to h2", withCredential, true, true},
	{"inspected h1 to h1", inspected, false, false},
	{"inspected h2 to h1", inspected, true, false},
	{"inspected h2 to h2", inspected, true, true},
}

func anyWay(way) bool      { return true }
func fromH1(w way) bool    { return !w.h2Client }
func allH1(w way) bool     { return !w.h2Client && !w.h2Origin }
func (w way) parsed() bool { return w.carriage != tunnelled } // the filter sees the requests

// A path is a way that leads to a handler.
type path struct {
	*sandbox
	way
	client  *http.Client
	host    string
	base    string // a URL that the handler is behind
	headers []string
}

// A serveFunc makes a rig, and puts handler at the end of the test's way.
type serveFunc = func(handler http.HandlerFunc) path

// onEveryPath runs test with the origin behind each kind of connection.
func onEveryPath(t *testing.T, test func(*testing.T, serveFunc)) { onPaths(t, anyWay, test) }

// onPaths runs test over sockets, on each way that applies.
func onPaths(t *testing.T, applies func(way) bool, test func(*testing.T, serveFunc)) {
	forWays(t, applies, func(t *testing.T, w way) {
		test(t, func(handler http.HandlerFunc) path { return w.lead(newRig(t), handler) })
	})
}

// onFakeClock is onPaths in memory. Time passes only while everything waits for it.
func onFakeClock(t *testing.T, applies func(way) bool, test func(*testing.T, serveFunc)) {
	forWays(t, applies, func(t *testing.T, w way) {
		synctest.Test(t, func(t *testing.T) {
			test(t, func(handler http.HandlerFunc) path {
				p := w.lead(newRig(t, inMemory), handler)
				p.client.Timeout = 24 * time.Hour
				return p
			})
		})
	})
}

func inMemory(r *rig, _ *filter.Config) { r.InMemory() }

func forWays(t *testing.T, applies func(way) bool, test func(*testing.T, way)) {
	for _, w := range everyWay {
		if applies(w) {
			t.Run(w.name, func(t *testing.T) { test(t, w) })
		}
	}
}

func (w way) lead(r *rig, handler http.HandlerFunc) path {
	p := path{way: w, sandbox: r.sandboxWith(r.search, "example.com"), host: "example.com"}
	p.headers = []string{"Authorization: Bearer " + p.standIn()}
	var requests atomic.Int32 // of many at once, some go over HTTP/1
	checked := func(rw http.ResponseWriter, req *http.Request) {
		if requests.Add(1) < 10 && (req.ProtoMajor == 2) != w.h2Origin {
			r.t.Errorf("the origin was spoken to in %s", req.Proto)
		}
		handler(rw, req)
	}
	switch w.carriage {
	case plain:
		r.HTTP(p.host, checked)
		p.client, p.base = p.sandbox.client(true), "http://example.com/v1"
		return p
	case withCredential:
		p.host = "api.example.com"
	case inspected:
		keys := p.Keys
		p.sandbox = r.inspected("example.com")
		p.Keys = keys // only for standIn: the filter's copy of the session has none
	case tunnelled:
	}
	config := &tls.Config{Certificates: []tls.Certificate{r.CA.Issue(p.host)}, NextProtos: []string{"http/1.1"}}
	if w.h2Origin || !w.h2Client { // a client of HTTP/1 is not given h2 on the way
		config.NextProtos = []string{"h2", "http/1.1"}
	}
	r.TLS(p.host, config, checked)
	p.client, p.base = p.sandbox.client(!w.h2Client), "https://"+p.host+"/v1"
	return p
}

func (p path) request(method, rest string, body io.Reader, headers ...string) *http.Request {
	return p.sandbox.request(method, p.base+rest, body, append(headers, p.headers...)...)
}

// start sends a GET, and returns when the head of its reply has come.
func (p path) start(rest string) *http.Response {
	p.rig.t.Helper()
	return testnet.Must(p.client.Do(p.request(http.MethodGet, rest, nil)))(p.rig.t)
}

// keepAlive has the client use its connection again.
func (p path) keepAlive() { p.client.Transport.(*http.Transport).DisableKeepAlives = false }

// wire returns a connection that takes the path's requests in HTTP/1.1.
func (p path) wire() *wire {
	if p.carriage == plain {
		return p.dial()
	}
	return p.connectTLS(p.host)
}

// head returns a request's head for the path's wire.
func (p path) head(method, rest string, headers ...string) string {
	return p.headTo("", method, rest, headers...)
}

// headTo is head with another host's name in it.
func (p path) headTo(host, method, rest string, headers ...string) string {
	host, headers = cmp.Or(host, p.host), append(headers, p.headers...)
	if p.carriage == plain {
		return p.sandbox.head(method+" http://"+host+"/v1"+rest, headers...)
	}
	return method + " /v1" + rest + " HTTP/1.1\r\nHost: " + host + "\r\n" + strings.Join(headers, "\r\n") + "\r\n\r\n"
}

// halfClose says in every layer of the wire that nothing more will be sent.
func (w *wire) halfClose() {
	w.t.Helper()
	testnet.Check(w.t, w.Conn.(interface{ CloseWrite() error }).CloseWrite())
	if secure, ok := w.Conn.(*tls.Conn); ok {
		secure.NetConn().(*wire).halfClose()
	}
}

func flush(w http.ResponseWriter, text string) {
	_, _ = io.WriteString(w, text)
	_ = http.NewResponseController(w).Flush()
}

// wantNext checks the next bytes of a body.
func wantNext(t *testing.T, body io.Reader, want string) {
	t.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(body, got); err != nil || string(got) != want {
		t.Fatalf("read %q, %v, want %q", got, err, want)
	}
}

// wantElapsed checks how far a fake clock has moved.
func wantElapsed(t *testing.T, what string, start time.Time, atMost time.Duration) {
	t.Helper()
	if elapsed := time.Since(start); elapsed > atMost {
		t.Errorf("%s took %s of the fake clock, want at most %s", what, elapsed, atMost)
	}
}
