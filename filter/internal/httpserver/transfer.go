package httpserver

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/sandstile/sandstile/filter/internal/limits"
	"github.com/sandstile/sandstile/filter/internal/netconn"
	"github.com/sandstile/sandstile/filter/internal/relay"
)

var errReplyEndedEarly = errors.New("the body ended early")

// TransferOptions describe how an exchange is forwarded.
type TransferOptions struct {
	// Meter counts the bytes of both bodies.
	Meter *relay.Meter
	// Body, if set, returns a new reader of the body that [Exchange.CopyBody] has consumed.
	Body func() io.Reader
	// MaskHeader, if set, is applied to each 1xx response.
	MaskHeader func(http.Header)
}

// A Transfer is an exchange that is being forwarded. It provides the request and the
// [http.ResponseWriter] for a reverse proxy. It keeps net/http from adding to what the origin said,
// counts the bytes, and stops waiting for the client when its context ends.
type Transfer struct {
	http.ResponseWriter
	exchange *Exchange
	options  TransferOptions
	ctx      context.Context
	body     *requestBody
	stops    []func() bool

	length     int64 // of the reply's body; -1 if the origin did not say
	written    int64
	clientLeft bool

	mu     sync.Mutex
	closed bool // the handler may have returned, so the writer must not be touched
}

// NewTransfer starts to forward e, for as long as ctx lasts. The transfer must be closed before
// the handler returns.
func (e *Exchange) NewTransfer(ctx context.Context, options TransferOptions) *Transfer {
	t := &Transfer{ResponseWriter: e.Writer, exchange: e, options: options, ctx: ctx, body: e.newRequestBody(ctx, options), length: -1}
	_ = e.controller.EnableFullDuplex() // An origin may answer while the body is still coming.
	t.stops = append(t.stops, context.AfterFunc(ctx, t.interrupt))
	if e.http1 != nil {
		t.stops = append(t.stops, context.AfterFunc(e.http1.eof, options.Meter.HalfClosed))
	}
	return t
}

func (e *Exchange) newRequestBody(ctx context.Context, options TransferOptions) *requestBody {
	b := &requestBody{source: peekedBody{e}, meter: options.Meter, ctx: ctx}
	if e.Request.ContentLength == 0 {
		b.finished.Store(true)
	} else {
		b.ctx, b.cancel = context.WithCancelCause(ctx)
	}
	if options.Body != nil {
		b.source = options.Body()
	} else if e.Request.ContentLength < 0 {
		b.uploads, b.memory = e.uploads, e.memory
	}
	if !e.bodyStarted && e.expectsContinue() {
		b.gate = &continueGate{opened: make(chan struct{})}
	}
	return b
}

func (e *Exchange) expectsContinue() bool {
	if e.stream != nil {
		return e.stream.expectsContinue
	}
	return httpguts.HeaderValuesContainsToken(e.Request.Header["Expect"], "100-continue")
}

// Request returns the request to forward.
func (t *Transfer) Request() *http.Request {
	r := t.exchange.Request.WithContext(t.body.ctx)
	r.Body = t.body
	if t.options.Body != nil {
		r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(t.options.Body()), nil }
	}
	return r
}

// SetExpect makes the outgoing header ask for a 100 Continue only if the client is waiting for one.
func (t *Transfer) SetExpect(header http.Header) {
	switch {
	case t.exchange.bodyStarted:
		header.Del("Expect")
	case t.body.gate != nil && header["Expect"] == nil:
		header.Set("Expect", "100-continue")
	}
}

// Connected must be called when the request has a connection to its origin.
func (t *Transfer) Connected() {
	if gate := t.body.gate; gate != nil {
		time.AfterFunc(continueTimeout, gate.open)
	}
}

// Answered must be called with the origin's final response, before it is copied.
func (t *Transfer) Answered(res *http.Response) {
	t.length = res.ContentLength
	if !t.body.finished.Load() {
		t.body.gate.originAnswered(res.StatusCode)
		res.Body = earlyReplyBody{res.Body, t.body.cancel}
	}
}

// An earlyReplyBody belongs to a reply that began before its request had ended. Over HTTP/2 its
// Close would wait for the client to send more, while that client may be waiting for the reply's end.
type earlyReplyBody struct {
	io.ReadCloser
	cancelRequest context.CancelCauseFunc
}

func (b earlyReplyBody) Close() error {
	b.cancelRequest(nil)
	return b.ReadCloser.Close()
}

// WriteHeader writes a 1xx or the final response's header.
func (t *Transfer) WriteHeader(status int) {
	switch {
	case status == http.StatusContinue, status < http.StatusOK && t.body.gate != nil:
		// The server sends its own 100 Continue when the body is first read. That happens on another
		// goroutine, so nothing else may be written meanwhile.
		t.body.gate.originAnswered(status)
		return
	case status >= http.StatusOK:
		t.preserveHeader(status)
	case t.options.MaskHeader != nil:
		t.options.MaskHeader(t.Header())
	}
	t.ResponseWriter.WriteHeader(status)
}

// preserveHeader keeps the server from adding or dropping headers of the final response.
func (t *Transfer) preserveHeader(status int) {
	header := t.Header()
	for _, name := range [...]string{"Content-Type", "Date"} {
		if _, ok := header[name]; !ok {
			header[name] = nil // Otherwise the server makes one up.
		}
	}
	if t.exchange.http1 == nil {
		return
	}
	if status == http.StatusNotModified {
		for _, name := range [...]string{"Content-Length", "Content-Type"} {
			header[strings.ToLower(name)] = header[name] // The server drops only the canonical spelling.
		}
	}
	if !t.body.finished.Load() {
		header.Set("Connection", "close") // The start of the next request may never be found.
	}
}

// Write writes a piece of the reply's body.
func (t *Transfer) Write(p []byte) (int, error) {
	writes := &t.exchange.client.Writes
	writes.Begin()
	n, err := t.ResponseWriter.Write(p)
	writes.End()
	if err == nil {
		err = t.FlushError()
	}
	t.options.Meter.AddReceived(n)
	t.written += int64(n)
	t.clientLeft = err != nil
	return n, err
}

// FlushError sends what has been written. The header of an empty reply waits for the reply's end
// instead, so that over HTTP/2 both leave in one frame. That is how gRPC reports an error.
func (t *Transfer) FlushError() error {
	if t.length == 0 {
		return nil
	}
	writes := &t.exchange.client.Writes
	writes.Begin()
	defer writes.End()
	return t.exchange.controller.Flush()
}

// HasLength reports whether the origin has stated the length of the reply's body.
func (t *Transfer) HasLength() bool { return t.length >= 0 }

// RequestErr returns what the client did wrong while its request was being sent, or nil.
func (t *Transfer) RequestErr() error {
	peer := t.exchange.http1
	switch {
	case t.body.truncated.Load(), peer != nil && peer.gone.Err() != nil:
		return netconn.ErrClientLeft
	case t.body.malformed.Load():
		return ErrBadFraming
	}
	return nil
}

// ReplyErr says why the reply's body was not copied to its end. It returns nil if the client has
// every byte, and only left before the origin had said that there are no more.
func (t *Transfer) ReplyErr() error {
	switch {
	case t.ctx.Err() != nil && t.length > 0 && t.written == t.length:
		return nil
	case t.clientLeft, t.body.truncated.Load():
		return netconn.ErrClientLeft
	}
	return errReplyEndedEarly
}

// InterruptBody fails a read of the request's body that is waiting for the client.
func (t *Transfer) InterruptBody(cause error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.closed && !t.body.finished.Load() {
		t.body.cancel(cause)
		_ = t.exchange.controller.SetReadDeadline(time.Now())
	}
}

// interrupt frees a handler that is waiting for a client who neither reads nor sends.
func (t *Transfer) interrupt() {
	t.InterruptBody(context.Cause(t.ctx))
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.closed {
		_ = t.exchange.controller.SetWriteDeadline(time.Now().Add(limits.CloseGrace))
	}
}

// Close ends the transfer. The exchange can still be answered if nothing has been written.
func (t *Transfer) Close() {
	for _, stop := range t.stops {
		stop()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = true
	if t.exchange.http1 != nil && !t.body.finished.Load() {
		t.Header().Set("Connection", "close") // A refusal may follow.
		// The server would wait for the rest of the body for ever.
		client := t.exchange.client
		client.After(limits.HeaderTimeout, func() { _ = client.Close() })
	}
}
