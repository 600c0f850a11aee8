package http1_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/sandstile/sandstile/filter/internal/upstream/http1"
	"github.com/sandstile/sandstile/filter/internal/upstream/liveness"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// errorPrefix starts the result of a request that failed.
const errorPrefix = "error: "

// A fixture is a pool with one origin. The test plays the origin's side of each connection.
type fixture struct {
	t         *testing.T
	pool      *http1.Pool
	scheme    string
	accepted  chan *originConn
	dial      func(context.Context) (net.Conn, error)
	openConns atomic.Int64 // dialled by the pool and not closed yet
}

func newFixture(t *testing.T, network *testnet.Net, scheme string) *fixture {
	f := &fixture{t: t, scheme: scheme, accepted: make(chan *originConn, 8)}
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
			f.accepted <- &originConn{conn, bufio.NewReader(conn)}
		}
	}()
	f.dial = func(ctx context.Context) (net.Conn, error) {
		conn, err := network.DialListener(ctx, "tcp", listener.Addr().String())
		f.openConns.Add(1)
		return notifyingConn{conn, sync.OnceFunc(func() { f.openConns.Add(-1) })}, err
	}
	f.pool = http1.NewPool(http1.Config{
		Liveness:         new(liveness.Group),
		TLS:              &tls.Config{RootCAs: network.CA.Pool()},
		HandshakeTimeout: assert.Timeout,
		MaxHeaderSize:    8 << 10,
		MaxIdle:          2,
		IdleTimeout:      time.Minute,
	})
	t.Cleanup(f.pool.Retire)
	return f
}

// forEachScheme runs test once without TLS and once with it.
func forEachScheme(t *testing.T, test func(*testing.T, *fixture)) {
	for _, scheme := range []string{"http", "https"} {
		t.Run(scheme, func(t *testing.T) { test(t, newFixture(t, testnet.New(t), scheme)) })
	}
}

// send starts a request. The returned function waits for it, and returns the response's body, or
// else errorPrefix and the error.
func (f *fixture) send(method string, body io.Reader) (result func() string) {
	req := assert.Must(http.NewRequestWithContext(f.t.Context(), method, f.scheme+"://a.test/", body))(f.t)
	done := make(chan string, 1)
	go func() {
		var text []byte
		res, err := f.pool.Send(req, hooks{f.dial, body})
		if err == nil {
			text, err = io.ReadAll(res.Body)
			err = errors.Join(err, res.Body.Close())
		}
		if err != nil {
			text = []byte(errorPrefix + err.Error())
		}
		done <- string(text)
	}()
	return func() string { return assert.Receive(f.t, "the response", done) }
}

// accept waits for the pool to open a new connection.
func (f *fixture) accept() *originConn {
	conn := assert.Receive(f.t, "a new connection", f.accepted)
	f.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// completeOneRequest serves one request on a new connection, and returns that connection. The
// origin writes extra right after its response.
func (f *fixture) completeOneRequest(extra ...string) *originConn {
	result := f.send(http.MethodGet, nil)
	conn := f.accept()
	conn.respond(f.t, append([]string{okResponse("first")}, extra...)...)
	assert.Contains(f.t, result(), "first")
	return conn
}

func (f *fixture) allClosed() bool { return f.openConns.Load() == 0 }

// An originConn is the origin's end of a connection.
type originConn struct {
	net.Conn
	reader *bufio.Reader
}

// readHeaders reads a request's headers, and leaves its body unread.
func (c *originConn) readHeaders(t *testing.T) *http.Request {
	t.Helper()
	return assert.Must(http.ReadRequest(c.reader))(t)
}

// respond reads a whole request, and then sends each text in a write of its own.
func (c *originConn) respond(t *testing.T, texts ...string) {
	t.Helper()
	assert.Must(io.Copy(io.Discard, c.readHeaders(t).Body))(t)
	for _, text := range texts {
		assert.Must(io.WriteString(c, text))(t)
	}
}

// respondAndClose is like respond, and then closes the connection.
func (c *originConn) respondAndClose(t *testing.T, texts ...string) {
	t.Helper()
	c.respond(t, texts...)
	_ = c.Close()
}

func okResponse(body string) string {
	return fmt.Sprintf("HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
}

// A notifyingConn calls onClose when it is closed.
type notifyingConn struct {
	net.Conn
	onClose func()
}

func (c notifyingConn) Close() error {
	c.onClose()
	return c.Conn.Close()
}

// hooks implements [http1.Hooks]. It interrupts a body that is a pipe by closing it.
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
