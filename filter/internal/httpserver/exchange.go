package httpserver

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/sandstile/sandstile/filter/internal/limits"
	"github.com/sandstile/sandstile/filter/internal/netconn"
	"github.com/sandstile/sandstile/filter/internal/relay"
)

// ErrBadFraming means that a request's body does not match its length or its chunked encoding.
var ErrBadFraming = errors.New("its body is not framed as its headers say")

// An Exchange is one request and its response, on the sandbox's side of the proxy.
type Exchange struct {
	Request *http.Request
	Writer  http.ResponseWriter

	ctx        context.Context
	controller *http.ResponseController
	client     *limits.Conn
	memory     *limits.Reservation // nil if there is no session, or no room

	// These are set only over HTTP/1.
	http1        *halfCloseConn
	stopWatching func()

	// These are set only over HTTP/2.
	stream      *stream
	uploads     *uploadBuffer
	countedIn   *limits.Session // the session that counts the stream as a connection
	unaccounted bool            // the session had no memory left for the request

	// These describe what was read of the body before the request was forwarded.
	bodyStarted, bodyEnded bool
	peeked                 bytes.Buffer
}

func newExchange(w http.ResponseWriter, r *http.Request, client *limits.Conn) *Exchange {
	return &Exchange{
		// The server adds trailers to r as the body is read. This copy gets only those that the
		// headers declared, so no other is forwarded.
		Request:      r.WithContext(r.Context()),
		Writer:       w,
		ctx:          r.Context(),
		controller:   http.NewResponseController(w),
		client:       client,
		stopWatching: func() {},
		bodyEnded:    r.ContentLength == 0,
	}
}

func (e *Exchange) run(handler Handler) {
	e.client.AddRequests(1)
	defer func() {
		e.stopWatching()
		if e.countedIn != nil {
			e.client.RemoveStream(e.countedIn)
		}
		e.client.AddRequests(-1)
	}()
	handler.Serve(e)
}

// Context returns a context that ends when the client has left or the proxy aborts. Unlike the
// request's own context, it does not end when an HTTP/1 client only half-closes.
func (e *Exchange) Context() context.Context { return e.ctx }

// Reserve counts the request against its session, until the server has let go of it. If it fails,
// with a [*limits.Error], the request must be refused.
func (e *Exchange) Reserve(session *limits.Session) error {
	memory, err := session.Reserve(limits.RequestCost(e.Request))
	e.memory = memory
	switch {
	case err != nil && e.stream != nil:
		e.unaccounted = true
		session.AddUnaccounted(1)
	case err != nil:
		// HeadersDone is not called, so the limit on incomplete headers still bounds this request.
	case e.stream != nil:
		err = e.client.AddStream(session)
		if err == nil {
			e.countedIn = session
		}
	default:
		e.client.HeadersDone()
	}
	return err
}

// Memory returns the request's reservation. [Exchange.Reserve] must have succeeded.
func (e *Exchange) Memory() *limits.Reservation { return e.memory }

// Watch calls wait, during which the request is held. If wait succeeds but the client has left
// meanwhile, Watch fails with [netconn.ErrClientLeft], so that nothing is sent in its name.
func (e *Exchange) Watch(ctx context.Context, wait func(context.Context) error) error {
	switch {
	case e.http1 != nil:
		return e.watchHTTP1(ctx, wait)
	case !e.bodyEnded:
		return e.uploads.hold(ctx, wait)
	}
	return wait(ctx) // An HTTP/2 client resets a request that it gives up.
}

func (e *Exchange) watchHTTP1(ctx context.Context, wait func(context.Context) error) error {
	stop := func() (mayHaveLeft bool) { return e.http1.eof.Err() != nil }
	if !e.bodyEnded {
		stop = e.http1.readAheadForEOF(e.Request.ContentLength)
	}
	err := wait(ctx)
	if mayHaveLeft := stop(); err == nil && mayHaveLeft && !e.http1.clientStillThere(ctx) {
		return netconn.ErrClientLeft
	}
	return err
}

// PeekBody reads the body without consuming it, until it ends or is over limit. It returns the
// body, or nil if that is too long. It may be called again, and then reads nothing more.
func (e *Exchange) PeekBody(ctx context.Context, limit int, idleTimeout time.Duration) ([]byte, error) {
	for !e.bodyEnded && e.peeked.Len() <= limit {
		err := e.readBody(ctx, idleTimeout, func(p []byte) error {
			if err := e.memory.Add(2 * len(p)); err != nil { // The buffer doubles as it grows.
				return err
			}
			e.peeked.Write(p)
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	if !e.bodyEnded {
		return nil, nil
	}
	return e.peeked.Bytes(), nil
}

// CopyBody consumes the whole body and writes it to w.
func (e *Exchange) CopyBody(ctx context.Context, w io.Writer, idleTimeout time.Duration) error {
	_, err := e.peeked.WriteTo(w)
	for err == nil && !e.bodyEnded {
		err = e.readBody(ctx, idleTimeout, func(p []byte) error {
			_, err := w.Write(p)
			return err
		})
	}
	return err
}

// readBody reads the next piece of the body, and passes it to consume.
func (e *Exchange) readBody(ctx context.Context, idleTimeout time.Duration, consume func([]byte) error) error {
	buf := Buffers.Get()
	defer Buffers.Put(buf)
	_ = e.controller.SetReadDeadline(time.Now().Add(idleTimeout))
	n, err := e.Request.Body.Read(buf)
	_ = e.controller.SetReadDeadline(time.Time{})

	e.bodyStarted, e.bodyEnded = true, errors.Is(err, io.EOF)
	switch {
	case err == nil, e.bodyEnded:
		return consume(buf[:n])
	case netconn.IsTimeout(err):
		return relay.ErrIdleTimeout
	case errors.Is(err, io.ErrUnexpectedEOF):
		return netconn.ErrClientLeft
	}
	return cmp.Or(ctx.Err(), ErrBadFraming)
}

// Hijack takes an HTTP/1 connection away from the server. The connection still has the bytes
// that arrived along with the request. Over HTTP/2 it fails.
func (e *Exchange) Hijack() (net.Conn, error) {
	_, buffered, err := e.controller.Hijack()
	if err != nil {
		return nil, err
	}
	e.stopWatching()
	if e.Request.Method == http.MethodConnect {
		e.http1.cancel() // No request uses that context, so a tunnel need not keep it.
	}
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	return netconn.Prefixed(e.http1, bytes.Clone(early)), nil
}

// Upgrade is [Exchange.Hijack] for a protocol switch. Until done is called, the client's leaving
// does not end [Exchange.Context], because the relay must see for itself how the client ends.
func (e *Exchange) Upgrade() (conn net.Conn, done func(), err error) {
	conn, err = e.Hijack()
	if err != nil {
		return nil, nil, err
	}
	e.http1.upgraded.Store(true)
	return conn, e.http1.cancel, nil
}

// LimitAnswerTime bounds how long the server waits for a client that gets an answer from the
// proxy itself, but neither reads it nor sends the rest of its body.
func (e *Exchange) LimitAnswerTime() {
	if e.Request.ContentLength != 0 {
		// The server reads some of the body before it writes the answer.
		_ = e.controller.SetReadDeadline(time.Now().Add(limits.HeaderTimeout))
	}
	_ = e.controller.SetWriteDeadline(time.Now().Add(2 * limits.HeaderTimeout))
}
