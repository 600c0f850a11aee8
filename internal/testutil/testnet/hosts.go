package testnet

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
)

// Listen returns a listener on loopback that is closed when the test ends.
func Listen(t testing.TB) net.Listener {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// Serve calls handle for each connection to a new listener. When the test ends
// it closes them, and waits for handle to return.
func Serve(t testing.TB, handle func(*net.TCPConn)) net.Addr {
	listener := Listen(t)
	var running sync.WaitGroup
	running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() {
				defer conn.Close()
				defer context.AfterFunc(t.Context(), func() { _ = conn.Close() })()
				handle(conn.(*net.TCPConn))
			})
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		running.Wait()
	})
	return listener.Addr()
}

// TCP serves a port of host with handle.
func (n *Net) TCP(host string, port uint16, handle func(*net.TCPConn)) {
	n.routeTo(host, port, Serve(n.t, handle))
}

// HTTP serves host on port 80.
func (n *Net) HTTP(host string, handler http.HandlerFunc) {
	server := n.newServer(handler)
	server.Start()
	n.routeTo(host, 80, server.Listener.Addr())
}

// HTTPS serves host on port 443, with h2 and HTTP/1.1.
func (n *Net) HTTPS(host string, handler http.HandlerFunc) {
	n.TLS(host, &tls.Config{Certificates: []tls.Certificate{n.CA.Issue(host)}, NextProtos: []string{"h2", "http/1.1"}}, handler)
}

// TLS is HTTPS with a configuration of the test's choice.
func (n *Net) TLS(host string, config *tls.Config, handler http.HandlerFunc) {
	server := n.newServer(handler)
	server.TLS = config
	server.StartTLS()
	n.routeTo(host, 443, server.Listener.Addr())
}

func (n *Net) newServer(handler http.Handler) *httptest.Server {
	server := &httptest.Server{Listener: n.Listen(), Config: &http.Server{Handler: handler}}
	server.Config.ErrorLog = log.New(io.Discard, "", 0) // many tests break a handshake on purpose
	server.Config.BaseContext = func(net.Listener) context.Context { return n.t.Context() }
	server.Config.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, connKey{}, conn)
	}
	n.t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server
}

type connKey struct{}

// SocketOf returns the socket that a request to a test host came on.
func SocketOf(r *http.Request) *net.TCPConn {
	conn := r.Context().Value(connKey{})
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	return conn.(*net.TCPConn)
}

func (n *Net) routeTo(host string, port uint16, listener net.Addr) {
	n.Route(host, port, func(ctx context.Context) (net.Conn, error) {
		return n.DialListener(ctx, "tcp", listener.String())
	})
}

// Says returns a handler that answers with text.
func Says(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }
}
