package filter

import (
	"context"
	"net"
	"net/http"
	"sync"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
)

// A servedConn is a connection that a server reads requests from: an h1Conn or an h2Conn.
type servedConn interface {
	net.Conn
	// handle is told that r has reached the handler, which must call done last. The server
	// keeps r beyond that, for as long as the client is slow to take the reply or to send
	// the body, and only then is t settled. If t is nil, r is bounded in another way.
	handle(w http.ResponseWriter, r *http.Request, t *tab) (done func())
}

type connKey struct{} // to the servedConn of a request

// servers read HTTP from connections that are open already. Each speaks one protocol, so
// that no connection gets to speak h2 without having agreed on it.
type servers struct {
	h1, h2 server
}

type server struct {
	*http.Server
	inner *innerListener
}

func (f *Filter) startServers() {
	var h1, h2 http.Protocols
	h1.SetHTTP1(true)
	h2.SetUnencryptedHTTP2(true) // an h2Conn is above its TLS
	f.servers = servers{f.startServer(&h1), f.startServer(&h2)}
}

func (f *Filter) startServer(protocols *http.Protocols) server {
	s := server{inner: newInnerListener(), Server: &http.Server{
		Handler:                      http.HandlerFunc(f.serveHTTP),
		Protocols:                    protocols,
		DisableGeneralOptionsHandler: true,
		MaxHeaderBytes:               2 * maxHeadSize, // up to here the refusal is ours, and recorded
		ReadHeaderTimeout:            headTimeout,
		IdleTimeout:                  f.config.Limits.Idle,
		HTTP2: &http.HTTP2Config{
			MaxReadFrameSize:              maxFrameSize,
			MaxConcurrentStreams:          maxStreams,
			MaxReceiveBufferPerStream:     uploadWindow,
			MaxReceiveBufferPerConnection: maxStreams * uploadWindow,
		},
		ErrorLog:    zap.NewStdLog(f.log),
		BaseContext: func(net.Listener) context.Context { return f.running },
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			ctx = context.WithValue(ctx, connKey{}, conn)
			if h1, ok := conn.(*h1Conn); ok {
				h1.presence.bind(ctx)
			}
			return ctx
		},
		ConnState: func(conn net.Conn, state http.ConnState) {
			if h1, ok := conn.(*h1Conn); ok {
				h1.enter(state)
			}
		},
	}}
	f.spawn(func() { _ = s.Serve(s.inner) }) // which fails only by being shut down
	return s
}

// deliver reports whether a server took conn.
func (s servers) deliver(conn servedConn) bool {
	if _, ok := conn.(*h2Conn); ok {
		return s.h2.inner.deliver(conn)
	}
	return s.h1.inner.deliver(conn)
}

func (s servers) shutDown(ctx context.Context) error {
	var both errgroup.Group
	both.Go(func() error { return s.h1.Shutdown(ctx) })
	both.Go(func() error { return s.h2.Shutdown(ctx) })
	return both.Wait()
}

// An innerListener lets a server accept connections that are open already.
type innerListener struct {
	conns     chan net.Conn
	closed    chan struct{}
	closeOnce sync.Once
}

func newInnerListener() *innerListener {
	return &innerListener{conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (l *innerListener) deliver(conn net.Conn) bool {
	select {
	case l.conns <- conn:
		return true
	case <-l.closed:
		return false
	}
}

func (l *innerListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *innerListener) Close() error {
	l.closeOnce.Do(func() { close(l.closed) })
	return nil
}

func (l *innerListener) Addr() net.Addr { return &net.TCPAddr{} }
