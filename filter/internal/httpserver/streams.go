package httpserver

import (
	"context"
	"math"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/net/http2/hpack"

	"github.com/sandstile/sandstile/filter/internal/frames"
	"github.com/sandstile/sandstile/filter/internal/limits"
)

const (
	// headerTableSize is the size of HPACK's dynamic table, which the server leaves at its default.
	headerTableSize = 4096
	// maxDecodedValue bounds the decoder's buffer. A request with a longer header value is refused,
	// and its connection takes no more requests.
	maxDecodedValue = limits.MaxHeaderSize
)

// A stream is one HTTP/2 request, as its frames show it. The tracker's lock guards it.
type stream struct {
	id              uint32
	expectsContinue bool // final once the stream has been claimed
	ended           bool
	onEnd           func()
}

// A streamTracker tells each handler which stream it serves. With that, the proxy learns three
// things from the frames that net/http does not tell a handler:
//
//   - whether the request had "Expect: 100-continue", a header that the server removes;
//   - when the last frame of the reply has been written;
//   - which requests the server has rejected without calling a handler, as for an invalid path.
//
// To make the match exact, only one stream at a time is unclaimed. The client's next frame waits
// until a handler has claimed that stream or the server has answered it.
type streamTracker struct {
	connOpen   context.Context
	abort      func()
	onRejected func()
	// gate is full while there is an unclaimed stream.
	gate chan struct{}

	// Only the goroutine that reads the connection uses these.
	decoder   *hpack.Decoder
	decoding  *stream // whose headers are being decoded; nil for trailers
	decodeErr error
	newestID  uint32

	mu        sync.Mutex
	open      map[uint32]*stream
	unclaimed *stream
	lastID    uint32 // after a GOAWAY, the server ignores the streams above it
}

func newStreamTracker(connOpen context.Context, abort, onRejected func()) *streamTracker {
	t := &streamTracker{
		connOpen: connOpen, abort: abort, onRejected: onRejected,
		gate: make(chan struct{}, 1), open: map[uint32]*stream{}, lastID: math.MaxUint32,
	}
	t.decoder = hpack.NewDecoder(headerTableSize, t.headerField)
	t.decoder.SetMaxStringLength(maxDecodedValue)
	return t
}

// clientFrameStarts is called before the server sees a frame's header.
func (t *streamTracker) clientFrameStarts(f frames.Frame) {
	if f.Type == frames.Continuation {
		return
	}
	t.decoding = nil
	if !t.acquireGate() {
		t.abort()
		return
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	if f.Type == frames.Headers && f.Stream > t.newestID && f.Stream <= t.lastID && t.connOpen.Err() == nil {
		t.newestID, t.unclaimed = f.Stream, &stream{id: f.Stream}
		t.open[f.Stream], t.decoding = t.unclaimed, t.unclaimed
	} else {
		<-t.gate
	}
	// Every header block must be decoded, to keep the table right. Only those with a body are of interest.
	t.decoder.SetEmitEnabled(t.decoding != nil && !f.EndsStream())
}

// acquireGate waits until no stream is unclaimed. It reports false if that does not happen in time.
func (t *streamTracker) acquireGate() bool {
	select {
	case t.gate <- struct{}{}:
		return true
	default:
	}
	select {
	case t.gate <- struct{}{}:
		return true
	case <-t.connOpen.Done():
	case <-time.After(limits.HeaderTimeout):
	}
	return false
}

// decodeHeaders stops for good at the first error, since the table is wrong from then on. The
// server closes the connection if the error is the client's.
func (t *streamTracker) decodeHeaders(piece []byte) {
	if t.decodeErr == nil {
		_, t.decodeErr = t.decoder.Write(piece)
	}
}

func (t *streamTracker) headerField(field hpack.HeaderField) {
	if field.Name == "expect" && httpguts.HeaderValuesContainsToken([]string{field.Value}, "100-continue") {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.decoding.expectsContinue = true
	}
}

func (t *streamTracker) clientFrame(f frames.Frame) {
	switch {
	case f.EndsHeaders():
		_ = t.decoder.Close()
	case f.Type == frames.ResetStream:
		t.mu.Lock()
		defer t.mu.Unlock()
		t.endLocked(f.Stream)
	}
}

func (t *streamTracker) serverFrame(f frames.Frame) {
	if t.noteServerFrame(f) {
		t.onRejected()
	}
}

// noteServerFrame reports whether f answers a stream that no handler has claimed.
func (t *streamTracker) noteServerFrame(f frames.Frame) (rejected bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if f.Type == frames.GoAway {
		t.lastID = f.Word(0)
	}
	if s := t.unclaimed; s != nil {
		rejected = s.id == f.Stream && (f.Type == frames.Headers || f.Type == frames.ResetStream)
		if rejected || s.id > t.lastID {
			t.unclaimed = nil
			<-t.gate
			t.endLocked(s.id)
		}
	}
	if f.EndsStream() {
		t.endLocked(f.Stream)
	}
	return rejected
}

// claim returns the stream of the handler that calls it.
func (t *streamTracker) claim() *stream {
	t.mu.Lock()
	s := t.unclaimed
	t.unclaimed = nil
	t.mu.Unlock()
	if s == nil {
		// Only a client that breaks the protocol can make the server and the tracker disagree.
		t.abort()
		return &stream{ended: true}
	}
	<-t.gate
	return s
}

// afterEnd calls action once the last frame of s has been written, or never will be.
func (t *streamTracker) afterEnd(s *stream, action func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s.ended {
		action()
	} else {
		s.onEnd = action
	}
}

func (t *streamTracker) endAll() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for id := range t.open {
		t.endLocked(id)
	}
}

func (t *streamTracker) endLocked(id uint32) {
	s := t.open[id]
	if s == nil {
		return
	}
	delete(t.open, id)
	s.ended = true
	if s.onEnd != nil {
		s.onEnd()
	}
}
