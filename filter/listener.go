package filter

import (
	"context"
	"errors"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/elazarl/goproxy"
	"go.uber.org/zap"

	"github.com/sandstile/sandstile/filter/internal/lifecycle"
	"github.com/sandstile/sandstile/filter/internal/limits"
	"github.com/sandstile/sandstile/filter/internal/netconn"
	"github.com/sandstile/sandstile/filter/internal/sni"
	"github.com/sandstile/sandstile/filter/internal/socks5"
)

// After a temporary failure to accept, the pause doubles from the first of these to the second.
const (
	minAcceptPause = 5 * time.Millisecond
	maxAcceptPause = time.Second
)

// A listener accepts sandboxes' connections, and reads each in the protocol that it speaks.
type listener struct {
	net.Listener
	shared   *shared
	proxy    *goproxy.ProxyHttpServer
	protocol Protocol
	session  sessionLookup // nil if each request has a password
}

// serve accepts connections until the filter shuts down, and closes the listener.
func (l listener) serve() error {
	tasks := l.shared.tasks
	listening, stop := context.WithCancel(tasks.Accepting())
	var closing sync.WaitGroup
	closing.Go(func() {
		<-listening.Done()
		_ = l.Close()
	})
	defer closing.Wait()
	defer stop()
	if !tasks.Enter() {
		return nil
	}
	defer tasks.Done()

	for pause := minAcceptPause; listening.Err() == nil; {
		l.shared.pool.WaitForRoom()
		conn, err := l.Accept()
		errno, _ := errors.AsType[syscall.Errno](err)
		switch {
		case err == nil:
			pause = minAcceptPause
			c := l.newClient(conn)
			tasks.Go(func() { serveClient(c) })
		case listening.Err() != nil:
		case errno.Temporary():
			l.shared.log.Warn("cannot accept a connection for now", zap.Error(err))
			lifecycle.Sleep(listening, pause)
			pause = min(2*pause, maxAcceptPause)
		default:
			return err
		}
	}
	return nil
}

func (l listener) newClient(conn net.Conn) *client {
	c := &client{shared: l.shared, conn: l.shared.pool.NewConn(conn), protocol: l.protocol, listenerSession: l.session}
	c.handler = httpHandler{c, l.proxy}
	return c
}

// serveClient tells by the first bytes of a connection which protocol it speaks.
func serveClient(c *client) {
	handedOver := false
	defer func() {
		if !handedOver {
			_ = c.conn.Close()
		}
	}()
	countBuffers(c)
	first := awaitClient(c)
	conn := netconn.Prefixed(c.conn, first)
	switch {
	case len(first) == 0:
	case c.protocol == DirectHTTPS:
		handedOver = serveDirectTLS(c, conn)
	case c.protocol == Proxy && socks5.StartsWith(first[0]):
		handedOver = serveSOCKS(c, conn)
	default:
		handedOver = c.shared.server.ServeHTTP1(conn, c.conn, c.handler)
	}
}

// countBuffers charges the session of a [Filter.ServeSession] listener for the unread bytes of c,
// if those wait in this process.
func countBuffers(c *client) {
	if c.listenerSession == nil || !c.conn.IsBuffered() {
		return
	}
	var owner *limits.Session
	if session := c.identify(""); session != nil {
		owner = session.limits
	}
	c.conn.CountBuffers(owner)
}

// awaitClient returns the first bytes of c. It returns none if c stays silent for too long, or
// until the filter starts to shut down.
func awaitClient(c *client) []byte {
	_ = c.conn.SetReadDeadline(time.Now().Add(limits.HeaderTimeout))
	stop := context.AfterFunc(c.shared.tasks.Accepting(), func() { _ = c.conn.Close() })
	buf := make([]byte, firstReadSize)
	n, _ := c.conn.Read(buf) // An error that comes with bytes is repeated by the next read.
	if !stop() {
		return nil
	}
	_ = c.conn.SetReadDeadline(time.Time{})
	return buf[:n]
}

// serveSOCKS reads a SOCKS5 request, and serves it like a CONNECT. It reports whether it got that far.
func serveSOCKS(c *client, conn net.Conn) bool {
	var accepts func(password string) bool // It stays nil on a listener that needs no password.
	if c.listenerSession == nil {
		accepts = func(password string) bool { return c.identify(password) != nil }
	}
	_ = conn.SetDeadline(time.Now().Add(limits.HeaderTimeout))
	asked, err := socks5.ReadRequest(conn, accepts)

	var problem *refusal
	switch unsupported, ok := errors.AsType[*socks5.UnsupportedError](err); {
	case ok:
		problem = malformed(unsupported)
		problem.socks = unsupported.Reply
	case errors.Is(err, socks5.ErrRejected):
		netconn.WriteFinal(conn, nil)
		return false
	case err != nil:
		return false
	}
	_ = conn.SetDeadline(time.Time{})
	serveTunnelRequest(c, conn, asked.Password, newConnectRequest(wireSOCKS, asked.Authority, problem), nil)
	return true
}

// serveDirectTLS reads a TLS ClientHello, and serves the connection like a CONNECT to the host that
// it names. It reports whether it got that far.
func serveDirectTLS(c *client, conn net.Conn) bool {
	hello, err := sni.Read(c.shared.tasks.Running(), conn, c.conn)
	var authority string
	var problem *refusal
	switch {
	case errors.Is(err, sni.ErrOverLimit):
		problem = refusalOf("", err)
	case errors.Is(err, sni.ErrInvalid):
		problem = malformed(errors.New("port 443 takes only TLS"))
	case err != nil:
		return false
	case hello.ServerName == "":
		problem = malformed(errors.New("its TLS hello names no host"))
	default:
		authority = net.JoinHostPort(hello.ServerName, "443")
	}
	serveTunnelRequest(c, conn, "", newConnectRequest(wireTLS, authority, problem), hello.Raw)
	return true
}

// serveTunnelRequest takes a request that did not come over HTTP through the pipeline. forOrigin is
// what has already been read from conn and belongs inside the tunnel.
func serveTunnelRequest(c *client, conn net.Conn, password string, r request, forOrigin []byte) {
	t := newTransaction(c, c.identify(password), r)
	defer t.finishAfterPanic()
	if t.session != nil {
		memory, err := t.session.limits.Reserve(limits.ConnectCost(len(forOrigin)))
		defer memory.Release()
		t.limitErr = err
	}
	watcher := netconn.NewWatcher(conn, forOrigin)
	t.watcher = watcher
	err := pipeline.run(c.shared.tasks.Running(), t)
	t.watcher = nil // A tunnel must not keep the ClientHello in memory.
	serveConnect(t, watcher.Conn(), err)
}
