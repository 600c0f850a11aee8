package filter

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// replyStart is how every reply of HTTP/1 starts, so it can be sent before the
	// reply is known.
	replyStart = "HTTP/1."
	// The pause after the first probe, and how much longer each next one is.
	firstProbePause = 10 * time.Millisecond
	probeBackoff    = 4
	// midReplySilence is how long a reply may pause for a client that closed its
	// side only after the reply had begun. Nearly every such client has left.
	midReplySilence = 2 * time.Second
	// maxReadAhead is how much of a held request's body is kept to see what follows it.
	maxReadAhead = 64 << 10
	// A client that may have left during a hold gets this many probes, with this pause before
	// each but the first. A relay in between needs one of them to find out for itself.
	confirmingProbes = 3
	confirmingPause  = 150 * time.Millisecond
)

// A presence is an HTTP/1 connection that finds out whether its client is still
// there.
//
// To net/http the end of a client's bytes means that it has left, but it may have
// half-closed and be waiting for its answer. The two look the same until something
// is sent: a client that has left answers with a reset, which fails the next write.
type presence struct {
	net.Conn
	finished context.Context // ends when the client has sent all that it will
	finish   context.CancelFunc
	// gone ends when no answer can reach it, or the filter cuts all. It is the context of its
	// requests, in place of the server's, which a half-close would end.
	gone     context.Context
	cancel   context.CancelFunc
	upgraded atomic.Bool

	ahead        bytes.Buffer // read from Conn, but not yet by the server
	mayReadAhead bool         // that is in the client's weight

	writing   sync.Mutex
	probed    int       // how much of replyStart the client has already
	lastWrite time.Time // of the current reply; zero until that begins
}

// bind starts p with the context of its connection.
func (p *presence) bind(ctx context.Context) {
	p.finished, p.finish = context.WithCancel(context.Background())
	p.gone, p.cancel = context.WithCancel(ctx)
	clientOf(p).onClose(p.leave)
}

func (p *presence) leave() {
	if !p.upgraded.Load() {
		p.cancel()
	}
}

// upgrade leaves it to a relay to see how the client ends, until done is called. p may be nil.
func (p *presence) upgrade() (done func()) {
	if p == nil {
		return func() {}
	}
	p.upgraded.Store(true)
	return p.cancel
}

// presenceOf returns the presence of a request's client, or nil unless it speaks HTTP/1.
func presenceOf(ctx context.Context) *presence {
	if h1, ok := ctx.Value(connKey{}).(*h1Conn); ok {
		return h1.presence
	}
	return nil
}

func (p *presence) NetConn() net.Conn { return p.Conn }

func (p *presence) TakeAhead() (ahead []byte) {
	ahead, p.ahead = p.ahead.Bytes(), bytes.Buffer{}
	return ahead
}

func (p *presence) Read(buf []byte) (int, error) {
	if p.ahead.Len() == 0 {
		n, err := p.Conn.Read(buf)
		p.noteRead(err)
		return n, err
	}
	n, err := p.ahead.Read(buf)
	if p.ahead.Len() == 0 {
		p.ahead = bytes.Buffer{} // lets go of the memory
	}
	return n, err
}

func (p *presence) noteRead(err error) {
	switch {
	case err == nil, errors.Is(err, os.ErrDeadlineExceeded):
	case errors.Is(err, io.EOF):
		p.finish()
	default:
		p.leave()
	}
}

func (p *presence) Write(buf []byte) (int, error) {
	p.writing.Lock()
	defer p.writing.Unlock()
	skipped := min(p.probed, len(buf))
	p.probed -= skipped
	n, err := p.Conn.Write(buf[skipped:])
	if err != nil {
		p.leave()
	}
	if !p.lastWrite.IsZero() || !isInterimHead(buf) {
		p.lastWrite = time.Now()
	}
	return skipped + n, err
}

// isInterimHead reports whether the reply is still to begin after head.
func isInterimHead(head []byte) bool {
	return bytes.HasPrefix(head, []byte("HTTP/1.1 1")) && !bytes.HasPrefix(head, []byte("HTTP/1.1 101")) && bytes.HasSuffix(head, []byte("\r\n\r\n"))
}

// watchClient returns a context that ends when r's client has left or the filter cuts
// it, but not at a half-close. stop must be called when r's reply is over.
func (x *exchange) watchClient(r *http.Request) (_ context.Context, stop func()) {
	p := presenceOf(r.Context())
	if p == nil {
		return r.Context(), func() {} // an h2 client says when it gives a request up
	}
	p.writing.Lock()
	p.lastWrite = time.Time{}
	p.writing.Unlock()

	watching, stopWatching := context.WithCancel(context.Background())
	stopFinished := context.AfterFunc(p.finished, func() { p.awaitLeaving(watching) })
	return context.WithValue(p.gone, exchangeKey{}, x), func() {
		stopFinished()
		stopWatching()
	}
}

// awaitLeaving looks, until ctx ends, for a sign that a client which has finished
// sending has also left.
func (p *presence) awaitLeaving(ctx context.Context) {
	if !p.probe(ctx) {
		for sleep(ctx, midReplySilence-p.silence()) {
			if p.silence() >= midReplySilence {
				p.leave()
				return
			}
		}
		return
	}
	for pause := firstProbePause; sleep(ctx, pause) && p.probe(ctx); {
		pause *= probeBackoff
	}
}

// probe sends the next byte of the reply early. It reports false if that byte is
// not known: when the reply has begun, or all of replyStart is spent.
func (p *presence) probe(ctx context.Context) bool {
	p.writing.Lock()
	defer p.writing.Unlock()
	if ctx.Err() != nil || !p.lastWrite.IsZero() || p.probed == len(replyStart) {
		return false
	}
	n, err := p.Conn.Write([]byte{replyStart[p.probed]})
	if p.probed += n; err != nil {
		p.leave()
	}
	return true
}

func (p *presence) silence() time.Duration {
	p.writing.Lock()
	defer p.writing.Unlock()
	return time.Since(p.lastWrite)
}

// sleep reports whether ctx has lasted for all of the while.
func sleep(ctx context.Context, while time.Duration) bool {
	select {
	case <-time.After(while):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// readAhead watches the client of a held request until stop is called. The server does so
// only once the body has been read. stop reports whether the client may have left unnoticed:
// its end may be behind a body that is too long to read ahead, or may only just have come.
func (x *exchange) readAhead(ctx context.Context) (stop func() (inDoubt bool)) {
	p := presenceOf(ctx)
	switch {
	case p == nil:
		return func() bool { return false }
	case x.body == nil || x.body.whole:
		return func() bool { return p.finished.Err() != nil }
	}
	if p.mayReadAhead = p.mayReadAhead || x.client.weighMore(maxReadAhead); !p.mayReadAhead {
		return func() bool { return true }
	}
	p.ahead.Grow(maxReadAhead + bytes.MinRead - p.ahead.Len()) // or it would double past that
	var reading sync.WaitGroup
	var err error
	reading.Go(func() {
		_, err = io.CopyN(&p.ahead, p.Conn, int64(maxReadAhead-p.ahead.Len()))
		p.noteRead(err)
	})
	return func() bool {
		_ = p.SetReadDeadline(time.Now())
		reading.Wait()
		_ = p.SetReadDeadline(time.Time{})
		// A decision may come so soon that a long body has not yet filled the room for reading ahead.
		return !isTimeout(err) || x.body.length < 0 || x.body.length >= maxReadAhead
	}
}

// isThere finds out whether the client still waits for a reply that has not begun. It
// takes a moment, since a client that has left shows that only by answering with a reset.
func (p *presence) isThere(ctx context.Context) bool {
	for range confirmingProbes - 1 {
		if !p.probe(ctx) || !sleep(ctx, confirmingPause) {
			return ctx.Err() == nil
		}
	}
	p.probe(ctx)
	return ctx.Err() == nil
}
