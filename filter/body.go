package filter

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"

	"github.com/sandstile/sandstile/filter/internal/panics"
	"github.com/sandstile/sandstile/filter/internal/relay"
)

// A requestBody counts what the transport reads, and knows when it has read all.
type requestBody struct {
	io.ReadCloser
	source      io.Reader // the ReadCloser, or a buffer of it
	backlog     *backlog  // of its connection; nil unless the body may yet be given that buffer
	memory      *tab
	meter       *relay.Meter
	expectation *expectation       // nil unless the client waits for a 100
	ctx         context.Context    // of the request to the origin
	abandon     context.CancelFunc // nil if there is no body
	finished    atomic.Bool
	broken      atomic.Bool // it is not framed as its headers say
	truncated   atomic.Bool // the client stopped within it
}

func newRequestBody(x *exchange, r *http.Request) *requestBody {
	b := &requestBody{ReadCloser: r.Body, source: r.Body, meter: x.meter, expectation: expectationOf(r)}
	if conn, ok := r.Context().Value(connKey{}).(*h2Conn); ok && r.ContentLength < 0 && x.model == nil {
		b.backlog, b.memory = conn.backlog, x.tab
	}
	if b.ctx = x.ctx; r.ContentLength == 0 {
		b.finished.Store(true)
	} else {
		b.ctx, b.abandon = context.WithCancel(x.ctx)
	}
	return b
}

func (b *requestBody) Read(p []byte) (_ int, err error) {
	defer panics.Catch(&err) // this is the transport's goroutine
	if b.finished.Load() {
		return 0, io.EOF
	}
	if b.expectation != nil {
		if err := b.expectation.wait(b.ctx); err != nil {
			return 0, err
		}
	}
	if b.backlog != nil && b.backlog.waiting() > uploadWindow/2 {
		b.readWholeWindows()
	}
	n, err := b.source.Read(p)
	if n > 0 && b.ctx.Err() != nil {
		return 0, context.Cause(b.ctx) // the transport learns of it a moment later
	}
	b.meter.Sent(n)
	switch {
	case errors.Is(err, io.EOF):
		b.finished.Store(true)
	case errors.Is(err, io.ErrUnexpectedEOF):
		b.truncated.Store(true)
	case err != nil:
		b.broken.Store(true)
	}
	return n, err
}

// readWholeWindows is for an upload that may fill its window. From now on it takes all that is
// waiting at once, so that the window opens in few large steps. libcurl 7.88 breaks git's push
// if the window runs out within the last 2 KiB, and each step is another chance of that.
func (b *requestBody) readWholeWindows() {
	if b.memory.addOptional(uploadWindow, backlogShare) {
		b.source = bufio.NewReaderSize(b.source, uploadWindow)
	}
	b.backlog = nil
}

// answered is told each status from the origin.
func (b *requestBody) answered(status int) {
	if b.expectation != nil {
		b.expectation.answered(status)
	}
}

// An earlyReplyBody belongs to a reply that began before the request had ended.
// Over h2 its Close would wait for the client to send more, and with it the end
// of the reply, which that client may be waiting for.
type earlyReplyBody struct {
	io.ReadCloser
	abandonRequest func()
}

func (b earlyReplyBody) Close() error {
	b.abandonRequest()
	return b.ReadCloser.Close()
}
