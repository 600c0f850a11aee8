package http1_test

import (
	"bufio"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/sandstile/sandstile/filter/internal/upstream/http1"
	"github.com/sandstile/sandstile/filter/internal/upstream/liveness"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A rig is a pool with one origin, whose side of each connection the test plays by hand.
type rig struct {
	*http1.Pool
	t        *testing.T
	scheme   string
	accepted chan *peer
	dial     func(context.Context) (net.Conn, error)
	open     atomic.Int64 // of the pool's connections
}

type peer struct {
	net.Conn
	in *bufio.Reader
}

// A countedConn reports when it is closed.
type countedConn struct {
	net.Conn
	closed func()
}

func (c countedConn) Close() error {
	c.closed()
	return c.Conn.Close()
}

func newRig(t *testing.T, network *testnet.Net, scheme string) *rig {
	r := &rig{t: t, scheme: scheme, accepted: make(chan *peer, 8)}
	listener := network.Listen()
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			if scheme == "https" {
				conn = tls.Server(conn, &tls.Config{Certificates: []tls.Certificate{network.CA.Issue("a.test")}})
			}
			r.accepted <- &peer{conn, bufio.NewReader(conn)}
		}
	}()
	r.Pool = http1.NewPool(http1.Config{
		Liveness: new(liveness.Group),
		TLS:      &tls.Config{RootCAs: network.CA.Pool()}, HandshakeTimeout: testnet.Patience, MaxHeaderSize: 8 << 10, MaxIdle: 2, IdleTimeout: time.Minute,
	})
	r.dial = func(ctx context.Context) (net.Conn, error) {
		dialled, err := network.DialListener(ctx, "tcp", listener.Addr().String())
		r.open.Add(1)
		return countedConn{dialled, sync.OnceFunc(func() { r.open.Add(-1) })}, err
	}
	t.Cleanup(r.Retire)
	return r
}

func onEveryRig(t *testing.T, test func(*testing.T, *rig)) {
	for _, scheme := range []string{"http", "https"} {
		t.Run(scheme, func(t *testing.T) { test(t, newRig(t, testnet.New(t), scheme)) })
	}
}

// hooks dial the test's origin, and interrupt a body by closing it.
type hooks struct {
	dial func(context.Context) (net.Conn, error)
	body io.Reader
}

func (h hooks) Dial(ctx context.Context) (net.Conn, error) { return h.dial(ctx) }
func (hooks) ClientCertificateRequested()                  {}
func (hooks) Connected(net.Conn, bool)                     {}

func (h hooks) InterruptBody(cause error) {
	if pipe, ok := h.body.(*io.PipeReader); ok {
		_ = pipe.CloseWithError(cause)
	}
}

// send returns the reply's body, or else the error, once it is asked for.
func (r *rig) send(method string, body io.Reader) (result func() string) {
	req, done := testnet.Must(http.NewRequestWithContext(r.t.Context(), method, r.scheme+"://a.test/", body))(r.t), make(chan string, 1)
	go func() {
		var text []byte
		res, err := r.Send(req, hooks{r.dial, body})
		if err == nil {
			text, err = io.ReadAll(res.Body)
			err = errors.Join(err, res.Body.Close())
		}
		if err != nil {
			text = []byte("error: " + err.Error())
		}
		done <- string(text)
	}()
	return func() string { return testnet.Receive(r.t, "the reply", done) }
}

func (r *rig) accept() *peer {
	p := testnet.Receive(r.t, "a connection", r.accepted)
	r.t.Cleanup(func() { _ = p.Close() })
	return p
}

func says(body string) string {
	return fmt.Sprintf("HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
}

// answer reads a whole request, and then writes each text.
func (p *peer) answer(t *testing.T, texts ...string) *peer {
	testnet.Must(io.Copy(io.Discard, testnet.Must(http.ReadRequest(p.in))(t).Body))(t)
	for _, text := range texts {
		testnet.Must(io.WriteString(p, text))(t)
	}
	return p
}

// used returns a connection that has carried one request.
func (r *rig) used(more ...string) *peer {
	result := r.send(http.MethodGet, nil)
	p := r.accept().answer(r.t, append([]string{says("first")}, more...)...)
	testnet.WantText(r.t, result(), "first")
	return p
}

func TestAConnectionIsUsedAgain(t *testing.T) {
	onEveryRig(t, func(t *testing.T, r *rig) {
		p := r.used()
		for _, reply := range []string{
			says("again"),
			"HTTP/1.1 103 Early Hints\r\n\r\n" + says("again"),
			"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nagain\r\n0\r\nTrailing: yes\r\n\r\n",
			says("again" + strings.Repeat("x", 1<<20)),
		} {
			result := r.send(http.MethodGet, nil)
			p.answer(t, reply)
			testnet.WantText(t, result(), "again")
		}
		result := r.send(http.MethodPost, strings.NewReader("a body"))
		p.answer(t, says("posted"))
		testnet.WantText(t, result(), "posted")
	})
}

func TestAConnectionIsNotUsedOnceTheOriginHasSpokenOutOfTurn(t *testing.T) {
	for name, spoil := range map[string]func(*rig){
		"closed":              func(r *rig) { _ = r.used().Close() },
		"behind the reply":    func(r *rig) { r.used(says("stray")) },
		"while it was unused": func(r *rig) { _, _ = io.WriteString(r.used(), says("stray")) },
	} {
		t.Run(name, func(t *testing.T) {
			onEveryRig(t, func(t *testing.T, r *rig) {
				spoil(r)
				time.Sleep(20 * time.Millisecond) // for it to arrive
				result := r.send(http.MethodPost, strings.NewReader("a body"))
				r.accept().answer(t, says("second"))
				testnet.WantText(t, result(), "second")
			})
		})
	}
}

func TestOnlyWhatIsSafeToRepeatIsRepeated(t *testing.T) {
	onEveryRig(t, func(t *testing.T, r *rig) {
		p := r.used()
		result := r.send(http.MethodGet, nil)
		_ = p.answer(t).Close()
		p = r.accept().answer(t, says("repeated"))
		testnet.WantText(t, result(), "repeated")

		result = r.send(http.MethodDelete, nil)
		_ = p.answer(t).Close()
		testnet.WantText(t, result(), "error: ")

		p = r.used()
		result = r.send(http.MethodGet, nil)
		_ = p.answer(t, "HTTP/1.1 2").Close()
		testnet.WantText(t, result(), "error: ")

		result = r.send(http.MethodGet, nil)
		_ = r.accept().answer(t).Close() // a new connection
		testnet.WantText(t, result(), "error: ")
	})
}

func TestAConnectionThatIsOutOfStepIsNotKept(t *testing.T) {
	onEveryRig(t, func(t *testing.T, r *rig) {
		for reply, want := range map[string]string{
			"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 3\r\n\r\nbye": "bye",
			"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nnonsense\r\n":    "error: ",
			"HTTP/1.1 101 Switching Protocols\r\n\r\n":                             "",
			"HTTP/1.1 200 OK\r\nLong: " + strings.Repeat("x", 8<<10):               "exceeded",
		} {
			result := r.send(http.MethodGet, nil)
			r.accept().answer(t, reply)
			testnet.WantText(t, result(), want)
			testnet.Eventually(t, fmt.Sprintf("the connection to close after %.60q", reply), func() bool { return r.open.Load() == 0 })
		}

		body, upload := io.Pipe()
		defer upload.Close()
		result, early := r.send(http.MethodPost, body), r.accept()
		testnet.Must(http.ReadRequest(early.in))(t)
		testnet.Must(io.WriteString(early, says("early")))(t)
		testnet.WantText(t, result(), "early")
		r.used() // which needs a new one
	})
}

func TestIdleConnectionsAreFewAndEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := testnet.New(t)
		network.InMemory()
		r := newRig(t, network, "http")
		var results []func() string
		var peers []*peer
		for range 3 {
			results, peers = append(results, r.send(http.MethodGet, nil)), append(peers, r.accept())
		}
		for i, p := range peers {
			p.answer(t, says("hello"))
			results[i]()
			time.Sleep(10 * time.Second)
		}
		for _, step := range []struct {
			after time.Duration
			open  int64
		}{{39 * time.Second, 2}, {2 * time.Second, 1}, {10 * time.Second, 0}} {
			if time.Sleep(step.after); r.open.Load() != step.open {
				t.Fatalf("%d are open, want %d", r.open.Load(), step.open)
			}
		}
	})
}

func TestWhatWouldSplitARequestIsNotSent(t *testing.T) {
	for _, spoil := range []func(*http.Request){
		func(req *http.Request) { req.Method = "GET / HTTP/1.1\r\nX:" },
		func(req *http.Request) { req.Header["A b"] = []string{"c"} },
		func(req *http.Request) { req.Header.Set("A", "b\x00") },
		func(req *http.Request) { req.Trailer = http.Header{"A\r\n": nil} },
	} {
		req := testnet.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, "http://a.test/", nil))(t)
		spoil(req)
		testnet.WantError(t, http1.Validate(req), "not valid")
	}
}

func TestAnIdleConnectionIsLetGoOnceItsOriginHasHungUp(t *testing.T) {
	r := newRig(t, testnet.New(t), "https")
	testnet.Check(t, r.used().Close())
	testnet.Eventually(t, "the connection to be closed", func() bool { return r.open.Load() == 0 })
}

func TestStrayBytesCloseTheConnectionAndAreNotLogged(t *testing.T) {
	var logged strings.Builder
	defer log.SetOutput(log.Writer())
	log.SetOutput(&logged)
	for _, reply := range []string{
		says("first"),
		says("first\r\n\r\n" + strings.Repeat("x", 10<<10)),
		"HTTP/1.1 204 No Content\r\n\r\n",
		"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nfirst\r\n0\r\n\r\n",
	} {
		for held := range 5 { // The reply's last bytes come in a second write, along with the stray ones.
			r := newRig(t, testnet.New(t), "https")
			result, split := r.send(http.MethodGet, nil), len(reply)-held
			r.accept().answer(t, reply[:split], reply[split:]+"stray")
			if got := result(); strings.Contains(got, "error") || strings.Contains(got, "stray") {
				t.Errorf("got %.60q for %.60q", got, reply)
			}
			testnet.Eventually(t, "the connection to be closed", func() bool { return r.open.Load() == 0 })
		}
	}
	if logged.Len() > 0 {
		t.Errorf("the standard logger got %s", &logged)
	}
}

func TestABrokenConnectionIsReportedWhileTheBodyIsBlocked(t *testing.T) {
	onEveryRig(t, func(t *testing.T, r *rig) {
		body, upload := io.Pipe()
		defer upload.Close()
		result, p := r.send(http.MethodPost, body), r.accept()
		testnet.Must(http.ReadRequest(p.in))(t)
		testnet.Check(t, p.Close())
		testnet.WantText(t, result(), "error: ")
	})
}

func TestAReplySurvivesTheFailureOfItsUpload(t *testing.T) {
	onEveryRig(t, func(t *testing.T, r *rig) {
		for range 20 {
			result, p := r.send(http.MethodPost, rand.Reader), r.accept()
			testnet.Must(http.ReadRequest(p.in))(t)
			testnet.Must(io.WriteString(p, says("too large")))(t)
			_ = p.Close() // The unread body makes this a reset.
			testnet.WantText(t, result(), "too large")
		}
	})
}
