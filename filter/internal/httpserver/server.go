// Package httpserver reads HTTP/1 and HTTP/2 requests from sandboxes, with net/http.
//
// It adds what a proxy for untrusted clients needs and net/http lacks:
//
//   - A request that net/http rejects by itself is reported, so that it can be recorded.
//   - Headers, bodies and replies count against their session for as long as the server keeps them.
//   - A client that half-closes its connection still gets its reply.
//   - "Expect: 100-continue" is answered by the origin, not by the proxy.
//
// It does so by watching the bytes on the connection, and uses only net/http's documented API.
// Start with [Server] and [Exchange].
package httpserver

import (
	"context"
	"net"
	"net/http"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/sandstile/sandstile/filter/internal/frames"
	"github.com/sandstile/sandstile/filter/internal/lifecycle"
	"github.com/sandstile/sandstile/filter/internal/limits"
)

// A Handler is given all that arrives on one connection.
type Handler interface {
	// Serve answers a request. It must call [Exchange.Reserve] first, if the request has a session.
	Serve(e *Exchange)
	// RefuseUnparsed answers, on conn, an HTTP/1 request that the server could not parse.
	RefuseUnparsed(conn net.Conn, r Unparsed)
	// RecordRejected is told about an HTTP/2 request that the server has rejected by itself.
	RecordRejected()
}

// A serverConn is a connection that net/http reads requests from.
type serverConn interface {
	net.Conn
	serve(w http.ResponseWriter, r *http.Request)
}

type connKey struct{}

// A Server serves connections that are already open.
type Server struct {
	tasks *lifecycle.Group
	// Each protocol has its own server, so that no client can speak HTTP/2 without having agreed
	// on it in TLS.
	http1, http2 protocolServer
}

type protocolServer struct {
	*http.Server
	queue *connQueue
}

// New starts a server whose goroutines and requests are tasks of the group. It closes a
// connection that has waited for its next request for idleTimeout.
func New(tasks *lifecycle.Group, idleTimeout time.Duration, log *zap.Logger) *Server {
	var http1, http2 http.Protocols
	http1.SetHTTP1(true)
	http2.SetUnencryptedHTTP2(true) // The server sees only the cleartext above the TLS.
	s := &Server{tasks: tasks}
	s.http1, s.http2 = s.start(&http1, idleTimeout, log), s.start(&http2, idleTimeout, log)
	return s
}

func (s *Server) start(protocols *http.Protocols, idleTimeout time.Duration, log *zap.Logger) protocolServer {
	server := &http.Server{
		Handler:                      http.HandlerFunc(s.serveHTTP),
		Protocols:                    protocols,
		DisableGeneralOptionsHandler: true,
		MaxHeaderBytes:               maxParsedHeaderSize,
		ReadHeaderTimeout:            limits.HeaderTimeout,
		IdleTimeout:                  idleTimeout,
		HTTP2: &http.HTTP2Config{
			MaxReadFrameSize:          frames.MaxSize,
			MaxConcurrentStreams:      maxStreams,
			MaxReceiveBufferPerStream: uploadWindow,
			// The connection's window has room for all streams, so that a held upload stalls no other.
			MaxReceiveBufferPerConnection: maxStreams * uploadWindow,
		},
		ErrorLog:    zap.NewStdLog(log),
		BaseContext: func(net.Listener) context.Context { return s.tasks.Running() },
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			if c, ok := conn.(*http1Conn); ok {
				c.peer.start(ctx)
			}
			return context.WithValue(ctx, connKey{}, conn)
		},
		ConnState: func(conn net.Conn, state http.ConnState) {
			if c, ok := conn.(*http1Conn); ok {
				c.setState(state)
			}
		},
	}
	queue := &connQueue{conns: make(chan net.Conn), closed: make(chan struct{})}
	s.tasks.Go(func() { _ = server.Serve(queue) }) // Serve returns only at a shutdown.
	return protocolServer{server, queue}
}

// ServeHTTP1 starts to read HTTP/1 requests from conn, which is a layer above client. It reports
// false, and leaves conn to the caller, if the server has shut down.
func (s *Server) ServeHTTP1(conn net.Conn, client *limits.Conn, handler Handler) bool {
	return s.http1.queue.push(newHTTP1Conn(conn, client, handler))
}

// ServeHTTP2 is like [Server.ServeHTTP1], for a connection of session that has agreed on HTTP/2.
func (s *Server) ServeHTTP2(conn net.Conn, client *limits.Conn, session *limits.Session, handler Handler) bool {
	return s.http2.queue.push(newHTTP2Conn(conn, client, session, handler))
}

// Shutdown is like [http.Server.Shutdown].
func (s *Server) Shutdown(ctx context.Context) error {
	var both errgroup.Group
	both.Go(func() error { return s.http1.Shutdown(ctx) })
	both.Go(func() error { return s.http2.Shutdown(ctx) })
	return both.Wait()
}

func (s *Server) serveHTTP(w http.ResponseWriter, r *http.Request) {
	if !s.tasks.Enter() {
		panic(http.ErrAbortHandler)
	}
	defer s.tasks.Done()
	r.Context().Value(connKey{}).(serverConn).serve(w, r)
}

// A connQueue is a [net.Listener] for connections that are already open.
type connQueue struct {
	conns     chan net.Conn
	closed    chan struct{}
	closeOnce sync.Once
}

func (q *connQueue) push(conn net.Conn) bool {
	select {
	case q.conns <- conn:
		return true
	case <-q.closed:
		return false
	}
}

func (q *connQueue) Accept() (net.Conn, error) {
	select {
	case conn := <-q.conns:
		return conn, nil
	case <-q.closed:
		return nil, net.ErrClosed
	}
}

func (q *connQueue) Close() error {
	q.closeOnce.Do(func() { close(q.closed) })
	return nil
}

func (q *connQueue) Addr() net.Addr { return &net.TCPAddr{} }
