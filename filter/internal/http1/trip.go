package http1

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/sandstile/sandstile/filter/internal/relay"
)

// sendPatience is how long the end of a reply waits for that of its request, which has
// mostly been sent and only not said so yet. After that the connection is not kept.
const sendPatience = 50 * time.Millisecond

var errInvalid = errors.New("the request's method or one of its headers is not valid")

// An Observer hears how far a request has come.
type Observer interface {
	// Connecting is told that the request is valid, and needs a connection.
	Connecting()
	// Connected is told each connection that the request is about to be sent on.
	Connected(net.Conn)
}

// Send sends r and returns the head of its final reply, whose body must be closed. The
// end of r's context interrupts it. Of an [httptrace.ClientTrace] there, it calls only
// Got1xxResponse. The body of a 101 is the connection, which the context leaves alone.
func (p *Pool) Send(r *http.Request, observer Observer) (*http.Response, error) {
	if err := Validate(r); err != nil {
		return nil, err
	}
	for r.Context().Err() == nil {
		observer.Connecting()
		c := p.borrow(origin{r.URL.Scheme, r.URL.Host}, IsRepeatable(r))
		if c == nil {
			opened, err := p.Open(r.Context(), r.URL, "http/1.1")
			if err != nil {
				return nil, err
			}
			return p.SendOn(opened, r, observer)
		}
		c.wire.Expect(nil)
		t := &trip{pool: p, conn: c, request: r}
		// The origin may have closed an idle connection just as the request was on its way.
		if res, err := t.start(observer); err == nil || t.answered || !IsRepeatable(r) {
			return res, err
		}
	}
	return nil, context.Cause(r.Context())
}

// SendOn is [Pool.Send] for a valid request, on a new connection from [Pool.Open].
func (p *Pool) SendOn(opened net.Conn, r *http.Request, observer Observer) (*http.Response, error) {
	return (&trip{pool: p, conn: newConn(opened, r.URL), request: r}).start(observer)
}

// Validate has the checks that the writer of a request leaves to its caller.
func Validate(r *http.Request) error {
	for _, header := range [...]http.Header{r.Header, r.Trailer} {
		for name, values := range header {
			if !httpguts.ValidHeaderFieldName(name) || slices.ContainsFunc(values, isInvalidValue) {
				return errInvalid
			}
		}
	}
	if !httpguts.ValidHeaderFieldName(r.Method) { // both are tokens
		return errInvalid
	}
	return nil
}

func isInvalidValue(value string) bool { return !httpguts.ValidHeaderFieldValue(value) }

// IsRepeatable reports whether r may be sent again though the origin may have processed it.
func IsRepeatable(r *http.Request) bool {
	switch r.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		return r.Body == nil
	}
	return false
}

// A trip is one request on one connection. It is the body of the reply too.
type trip struct {
	pool    *Pool
	conn    *conn
	request *http.Request

	unwatch  func() bool   // stops the context from closing the connection
	halves   atomic.Int32  // of the request and the reply, how many have passed whole
	sent     chan struct{} // closed when send has returned; nil with no body
	answered bool          // a byte has come
	reply    *http.Response
	body     io.Reader
	ended    error // of body
}

func (t *trip) start(observer Observer) (*http.Response, error) {
	observer.Connected(t.conn.Conn)
	res, err := t.run()
	if err != nil {
		t.abandon()
		return nil, cmp.Or(context.Cause(t.request.Context()), err)
	}
	return res, nil
}

func (t *trip) run() (*http.Response, error) {
	t.unwatch = context.AfterFunc(t.request.Context(), t.conn.cut)
	if t.request.Body == nil {
		t.send()
	} else {
		t.sent = make(chan struct{})
		go func() { // an origin may answer while the body is still coming
			defer close(t.sent)
			t.send()
		}()
	}
	res, err := t.readHead()
	if err != nil {
		return nil, err
	}
	if t.reply, t.body = res, res.Body; res.StatusCode == http.StatusSwitchingProtocols {
		res.Body = t.takeOver()
	} else if res.Body == http.NoBody {
		t.end(io.EOF)
		_ = t.Close()
	} else {
		res.Body = t
	}
	return res, nil
}

func (t *trip) send() {
	err := t.request.Write(t.conn.out)
	if err == nil {
		err = t.conn.out.Flush()
	}
	switch {
	case err == nil:
		t.halfDone()
	case !t.conn.broken: // if it is, the origin may have said why, and that is still to be read
		t.conn.cut()
	}
}

func (t *trip) readHead() (*http.Response, error) {
	c := t.conn
	defer func() { c.headRoom = math.MaxInt }()
	for {
		c.headRoom = t.pool.MaxHeadSize
		if _, err := c.in.Peek(1); err != nil {
			return nil, err
		}
		t.answered = true
		res, err := http.ReadResponse(c.in, t.request)
		switch {
		case err != nil && c.headRoom <= 0:
			return nil, errHeadTooLarge
		case err != nil || res.StatusCode/100 != 1 || res.StatusCode == http.StatusSwitchingProtocols:
			return res, err
		}
		if trace := httptrace.ContextClientTrace(t.request.Context()); trace != nil && trace.Got1xxResponse != nil {
			if err := trace.Got1xxResponse(res.StatusCode, textproto.MIMEHeader(res.Header)); err != nil {
				return nil, err
			}
		}
	}
}

// takeOver returns the connection of a 101, or no body if it has not really switched.
func (t *trip) takeOver() io.ReadCloser {
	if t.request.Body != nil || !httpguts.HeaderValuesContainsToken(t.reply.Header["Connection"], "upgrade") || !t.unwatch() {
		t.abandon()
		return http.NoBody
	}
	early, _ := t.conn.in.Peek(t.conn.in.Buffered())
	return switched{relay.Prefixed(t.conn.Conn, bytes.Clone(early))}
}

type switched struct{ net.Conn }

func (s switched) NetConn() net.Conn { return s.Conn }

func (s switched) CloseWrite() error { return relay.CloseWrite(s.Conn) }

func (t *trip) Read(p []byte) (int, error) {
	if t.ended != nil {
		return 0, t.ended
	}
	n, err := t.body.Read(p)
	if err != nil {
		t.end(err)
	}
	return n, t.ended
}

// Close must not be called during a Read, which the context can interrupt.
func (t *trip) Close() error {
	if t.ended == nil {
		t.end(http.ErrBodyReadAfterClose)
	}
	if t.sent != nil && errors.Is(t.ended, io.EOF) {
		select {
		case <-t.sent:
		case <-t.request.Context().Done():
		case <-time.After(sendPatience):
		}
	}
	return nil
}

func (t *trip) end(err error) {
	if t.ended = err; !errors.Is(err, io.EOF) {
		t.ended = cmp.Or(context.Cause(t.request.Context()), err)
	}
	if errors.Is(err, io.EOF) && !t.reply.Close && t.reply.StatusCode >= http.StatusOK {
		t.halfDone()
	} else {
		t.abandon()
	}
}

// halfDone keeps the connection after the second call. Without that, the context closes it.
func (t *trip) halfDone() {
	if t.halves.Add(1) == 2 && t.unwatch() {
		t.pool.giveBack(t.conn)
	}
}

func (t *trip) abandon() {
	t.unwatch()
	t.conn.cut()
}
