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

// Serve calls handle for each connection to a new loopback listener, and returns the
// listener's address. When the test ends, it closes the connections and waits for the handlers.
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

// TCP calls handle for each connection to the given host and port.
func (n *Net) TCP(host string, port uint16, handle func(*net.TCPConn)) {
	n.routeTo(host, port, Serve(n.t, handle))
}

// HTTP serves plain HTTP on port 80 of host.
func (n *Net) HTTP(host string, handler http.HandlerFunc) {
	server := n.newServer(handler)
	server.Start()
	n.routeTo(host, 80, server.Listener.Addr())
}

// HTTPS serves HTTP/2 and HTTP/1.1 on port 443 of host, with a certificate from n.CA.
func (n *Net) HTTPS(host string, handler http.HandlerFunc) {
	n.TLS(host, &tls.Config{Certificates: []tls.Certificate{n.CA.Issue(host)}, NextProtos: []string{"h2", "http/1.1"}}, handler)
}

// TLS is like [Net.HTTPS], but uses the given TLS configuration.
func (n *Net) TLS(host string, config *tls.Config, handler http.HandlerFunc) {
	server := n.newServer(handler)
	server.TLS = config
	server.StartTLS()
	n.routeTo(host, 443, server.Listener.Addr())
}

func (n *Net) newServer(handler http.Handler) *httptest.Server {
	server := &httptest.Server{Listener: n.Listen(), Config: &http.Server{Handler: handler}}
	server.Config.ErrorLog = log.New(io.Discard, "", 0) // Many tests break a handshake on purpose.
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

// RequestConn returns the TCP connection on which a test host received r.
func RequestConn(r *http.Request) *net.TCPConn {
	conn := r.Context().Value(connKey{})
	if tlsConn, ok := conn.(*tls.Conn); ok {
		conn = tlsConn.NetConn()
	}
	return conn.(*net.TCPConn)
}

func (n *Net) routeTo(host string, port uint16, listener net.Addr) {
	n.Route(host, port, func(ctx context.Context) (net.Conn, error) {
		return n.DialListener(ctx, "tcp", listener.String())
	})
}

// TextHandler returns a handler that responds to every request with text.
func TextHandler(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }
}
