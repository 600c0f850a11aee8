package httpserver

import (
	"bytes"
	"net"
	"net/http"
	"strings"
	"sync"

	"github.com/sandstile/sandstile/filter/internal/limits"
	"github.com/sandstile/sandstile/filter/internal/netconn"
)

// maxParsedHeaderSize is above the proxy's limit, so that most requests with oversized headers
// still reach the handler and get a proper refusal.
const maxParsedHeaderSize = 2 * limits.MaxHeaderSize

// Unparsed is what can be made out of a request that is not valid HTTP/1. It is good only for
// recording a refusal.
type Unparsed struct {
	Method, Target     string
	ProxyAuthorization string
	TooLarge           bool // its headers are over [limits.MaxHeaderSize]
}

// parseLeniently finds what it can in the headers of an invalid request.
func parseLeniently(headers string) Unparsed {
	r := Unparsed{TooLarge: len(headers) >= limits.MaxHeaderSize}
	requestLine, _, _ := strings.Cut(headers, "\n")
	method, rest, _ := strings.Cut(strings.TrimSuffix(requestLine, "\r"), " ")
	r.Method = method
	r.Target, _, _ = strings.Cut(rest, " ")
	for line := range strings.Lines(headers) {
		if name, value, _ := strings.Cut(line, ":"); strings.EqualFold(name, "Proxy-Authorization") {
			r.ProxyAuthorization = strings.TrimSpace(value)
			break
		}
	}
	return r
}

// An http1Conn is a connection that the server reads HTTP/1 from.
//
// When net/http cannot parse a request, it answers by itself and calls no handler, so the request
// would not be recorded. An http1Conn therefore keeps each request's headers until a handler has
// them. Any write before that is such an answer, and the handler's refusal replaces it.
type http1Conn struct {
	net.Conn
	peer    *halfCloseConn // the same as Conn
	client  *limits.Conn
	handler Handler

	mu         sync.Mutex
	handled    bool   // the current request has reached the handler
	headers    []byte // of the current request, until it is handled
	headerCost int
	// memory belongs to a request whose handler has returned. The server still keeps that request
	// while the client is slow to take the reply or to send the rest of the body.
	memory   *limits.Reservation
	released bool // the server has closed the connection, or it has been hijacked
}

func newHTTP1Conn(conn net.Conn, client *limits.Conn, handler Handler) *http1Conn {
	peer := &halfCloseConn{Conn: conn, client: client}
	return &http1Conn{Conn: peer, peer: peer, client: client, handler: handler}
}

func (c *http1Conn) NetConn() net.Conn { return c.Conn }

func (c *http1Conn) CloseWrite() error { return netconn.CloseWrite(c.Conn) }

func (c *http1Conn) serve(w http.ResponseWriter, r *http.Request) {
	c.mu.Lock()
	c.client.ReleaseParser()
	c.handled, c.headers, c.headerCost = true, nil, 0
	c.mu.Unlock()

	e := newExchange(w, r, c.client)
	e.http1 = c.peer
	if r.Method != http.MethodConnect { // A client that half-closes before its tunnel exists has left.
		e.ctx, e.stopWatching = c.peer.gone, c.peer.watchRequest()
	}
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.memory = e.memory
		if c.released {
			c.memory.Release()
		}
	}()
	e.run(c.handler)
}

// setState is the server's ConnState hook.
func (c *http1Conn) setState(state http.ConnState) {
	if state == http.StateNew || state == http.StateActive {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.memory.Release()
	c.released = state != http.StateIdle
	if state == http.StateIdle {
		c.client.HeadersDone()
		c.handled, c.headers, c.headerCost, c.memory = false, nil, 0, nil
	}
}

// Read counts the headers as they arrive. After large ones it holds a parser, which is released
// by whatever the server does next: read, write, close or call the handler.
func (c *http1Conn) Read(p []byte) (int, error) {
	c.client.ReleaseParser()
	n, err := c.Conn.Read(p)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.handled {
		return n, err
	}
	if len(c.headers) < limits.MaxHeaderSize {
		c.headers = append(c.headers, p[:n]...)
	}
	c.headerCost += limits.HeaderCost(n, bytes.Count(p[:n], []byte("\n")))
	c.client.HeadersGrew(c.headerCost)
	if c.headerCost > limits.TypicalHeaderCost && err == nil {
		c.client.AcquireParser()
	}
	return n, err
}

func (c *http1Conn) Write(p []byte) (int, error) {
	c.mu.Lock()
	handled, headers := c.handled, c.headers
	c.mu.Unlock()
	if handled {
		return c.Conn.Write(p)
	}

	defer c.Close()
	c.client.ReleaseParser()
	c.handler.RefuseUnparsed(c.Conn, parseLeniently(string(headers)))
	return 0, net.ErrClosed
}

func (c *http1Conn) Close() error {
	c.client.ReleaseParser()
	return c.Conn.Close()
}
