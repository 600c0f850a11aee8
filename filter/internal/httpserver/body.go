package httpserver

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandstile/sandstile/filter/internal/limits"
	"github.com/sandstile/sandstile/filter/internal/panics"
	"github.com/sandstile/sandstile/filter/internal/relay"
)

// A requestBody is a body that is being forwarded. It counts the bytes, and remembers how it ended.
type requestBody struct {
	source io.Reader
	meter  *relay.Meter
	ctx    context.Context // of the request to the origin
	cancel context.CancelCauseFunc
	gate   *continueGate // nil unless the client waits for a 100 Continue

	// uploads is set while an HTTP/2 body of unknown length may still get a larger buffer, which
	// then counts against memory.
	uploads *uploadBuffer
	memory  *limits.Reservation

	finished  atomic.Bool
	truncated atomic.Bool // the client stopped in the middle
	malformed atomic.Bool // it is not framed as its headers say
}

// Close does nothing. The server closes the underlying body.
func (b *requestBody) Close() error { return nil }

func (b *requestBody) Read(p []byte) (_ int, err error) {
	defer panics.Catch(&err) // The HTTP client calls Read on a goroutine of its own.
	if b.finished.Load() {
		return 0, io.EOF
	}
	if err := b.gate.wait(b.ctx); err != nil {
		return 0, err
	}
	if b.uploads != nil && b.uploads.buffered() > uploadWindow/2 {
		b.readWholeWindows()
	}

	n, err := b.source.Read(p)
	if n > 0 && b.ctx.Err() != nil {
		return 0, context.Cause(b.ctx) // The HTTP client would notice only a moment later.
	}
	b.meter.AddSent(n)
	switch {
	case err == nil:
	case errors.Is(err, io.EOF):
		b.finished.Store(true)
	case errors.Is(err, io.ErrUnexpectedEOF):
		b.truncated.Store(true)
	case b.ctx.Err() != nil:
		err = context.Cause(b.ctx) // The read was interrupted on purpose.
	default:
		b.malformed.Store(true)
	}
	return n, err
}

// readWholeWindows makes the body take all buffered bytes at once, so that the flow-control window
// opens in a few large steps. libcurl 7.88 breaks a git push if the window runs out within the last
// 2 KiB, and every step is another chance of that.
func (b *requestBody) readWholeWindows() {
	if b.memory.AddOptional(uploadWindow, uploadPercent) {
		b.source = bufio.NewReaderSize(b.source, uploadWindow)
	}
	b.uploads = nil
}

// A peekedBody reads what [Exchange.PeekBody] has buffered, and then the rest of the body.
type peekedBody struct {
	exchange *Exchange
}

func (b peekedBody) Read(p []byte) (int, error) {
	e := b.exchange
	if e.peeked.Len() == 0 && !e.bodyEnded {
		return e.Request.Body.Read(p)
	}
	n, err := e.peeked.Read(p)
	if e.bodyEnded && e.peeked.Len() == 0 {
		err = io.EOF // With the last bytes, so that the request is known to be complete before its reply.
	}
	return n, err
}

// continueTimeout is how long an origin may take to say whether it wants the body. Many origins
// ignore Expect.
const continueTimeout = time.Second

// A continueGate keeps a body unread until the origin wants it (RFC 9110, section 10.1.1). The
// server sends its 100 Continue at the first read, and the HTTP client would read even after a
// refusal, to keep its connection. A nil gate is open.
type continueGate struct {
	decide sync.Once
	opened chan struct{}
}

// open lets the body be read, unless the origin has declined it.
func (g *continueGate) open() { g.decide.Do(func() { close(g.opened) }) }

// originAnswered opens the gate, or closes it for good, according to a status from the origin.
func (g *continueGate) originAnswered(status int) {
	switch {
	case g == nil:
	case status >= http.StatusMultipleChoices:
		g.decide.Do(func() {})
	case status == http.StatusContinue, status >= http.StatusOK:
		g.open()
	}
}

// wait returns when the body is wanted. If it was declined, wait blocks until ctx ends, because an
// error would make the HTTP client drop the rest of the origin's reply.
func (g *continueGate) wait(ctx context.Context) error {
	if g == nil {
		return nil
	}
	select {
	case <-g.opened:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
