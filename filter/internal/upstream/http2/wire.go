package http2

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/sandstile/sandstile/filter/internal/frames"
	"github.com/sandstile/sandstile/filter/internal/upstream/liveness"
)

const (
	// refusedStream is the code with which an origin resets a stream that it has not processed
	// (RFC 9113, section 8.7).
	refusedStream = 0x7

	// maxPings is how many are sent between two heads or pieces of a body from the origin.
	// gRPC's servers hang up at the fourth, and net/http may add one when it cancels a request.
	maxPings = 2
	// pingWithin is how much is written to a silent connection before a ping. Behind a whole
	// upload, a ping could take too long on a slow line.
	pingWithin = 32 << 10
	pingFrame  = "\x00\x00\x08\x06\x00\x00\x00\x00\x00liveness"

	// lastWordsTimeout is how long reading goes on after a write has failed.
	lastWordsTimeout = time.Second
)

var errGoneAway = errors.New("the origin closed the connection without processing the request")

// A wire is the cleartext of a connection, on its way to and from net/http's client. It
// follows the frames for what that client does not tell: which requests the origin has
// certainly not processed. It also sends pings, which that client can do only periodically.
type wire struct {
	net.Conn
	watched   *liveness.Conn
	largeHead func() error // nil once it has been called
	ready     func()       // is told when the origin's settings are in force
	closed    func()

	in        frames.Follower
	frameSize frameSizeCap

	writing sync.Mutex
	out     frames.Follower
	unheard int  // how much has been written since the wait for the origin began
	broken  bool // a write has failed

	mu       sync.Mutex
	open     map[uint32]*stream // those to which the origin has said nothing
	newest   *stream
	goneAway bool
	rejected bool   // the GOAWAY had an error
	last     uint32 // the last stream that the GOAWAY leaves alone
	readErr  error
	pingDue  bool
	// pings counts those that were sent, and pongs their answers. The origin has forgiven
	// those that it had answered when it last sent a head or a piece of a body.
	pings, pongs, forgiven int
}

// A stream is a request that has been written, until the origin answers it.
type stream struct {
	id          uint32
	failure     error // why no answer will come
	unprocessed bool
	interrupt   func(error) // nil until its sender knows it
}

func newWire(cleartext net.Conn, watched *liveness.Conn) *wire {
	w := &wire{Conn: cleartext, watched: watched, open: map[uint32]*stream{}}
	w.in = frames.Follower{FromServer: true, OnFrame: w.received, OnSettings: w.frameSize.apply}
	w.out = frames.Follower{OnFrame: w.sending}
	return w
}

func (w *wire) Read(p []byte) (n int, err error) {
	if w.in.HeaderState() == frames.InSeveralFrames && w.largeHead != nil {
		err, w.largeHead = w.largeHead(), nil
	}
	if err == nil {
		n, err = w.Conn.Read(p)
		w.in.Follow(p[:n])
	}
	if err != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.readErr = err
	}
	return n, err
}

func (w *wire) received(f frames.Frame) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch f.Type {
	case frames.Headers:
		delete(w.open, f.Stream)
		w.forgiven = w.pongs
	case frames.Data:
		w.forgiven = w.pongs
	case frames.Ping:
		if f.IsAck() {
			w.pongs = min(w.pongs+1, w.pings)
		}
	case frames.ResetStream:
		if s := w.open[f.Stream]; s != nil {
			w.fail(s, fmt.Errorf("the origin reset the request with the code %d", f.Word(0)), f.Word(0) == refusedStream)
		}
	case frames.GoAway:
		w.goneAway, w.last, w.rejected = true, f.Word(0), f.Word(1) != 0
		for _, s := range w.open {
			w.failIfLate(s)
		}
	default:
	}
}

// sending needs w.writing.
func (w *wire) sending(f frames.Frame) {
	if f.Type == frames.Settings && f.IsAck() {
		w.ready()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case f.Type == frames.Headers && (w.newest == nil || f.Stream > w.newest.id):
		w.newest = &stream{id: f.Stream}
		w.open[f.Stream] = w.newest
		w.failIfLate(w.newest)
	case f.Type == frames.ResetStream:
		delete(w.open, f.Stream)
	case f.Type == frames.Ping && !f.IsAck():
		w.pings++
	}
}

// failIfLate needs w.mu. An origin that rejects a connection's first request with an error
// would only do so again.
func (w *wire) failIfLate(s *stream) {
	if w.goneAway && s.id > w.last {
		w.fail(s, errGoneAway, s.id > 1 || !w.rejected)
	}
}

// fail needs w.mu.
func (w *wire) fail(s *stream, failure error, unprocessed bool) {
	delete(w.open, s.id)
	s.failure, s.unprocessed = failure, unprocessed
	if s.interrupt != nil {
		s.interrupt(failure)
	}
}

// claim returns the stream whose head has just been written. It calls interrupt if no answer
// will come, because net/http would first wait for the next bytes of the request's body.
func (w *wire) claim(interrupt func(error)) *stream {
	w.mu.Lock()
	defer w.mu.Unlock()
	s := w.newest
	if s.interrupt = interrupt; s.failure != nil {
		interrupt(s.failure)
	}
	return s
}

// Write hides a failure, which reading meets as well. net/http would close the connection
// at once, and lose the GOAWAY and the replies that have arrived.
func (w *wire) Write(p []byte) (int, error) {
	w.writing.Lock()
	defer w.writing.Unlock()
	w.write(p)
	if !w.watched.Waiting() {
		w.unheard = 0
	} else if w.unheard += len(p); w.unheard > pingWithin {
		w.wantPing()
	}
	w.pingIfDue()
	return len(p), nil
}

// write needs w.writing.
func (w *wire) write(p []byte) {
	w.out.Follow(p) // first, since the origin's answer may be read before Write returns
	if w.broken {
		return
	}
	if _, err := w.Conn.Write(p); err != nil {
		w.broken = true
		_ = w.SetReadDeadline(time.Now().Add(lastWordsTimeout))
	}
}

// Ping and AwaitsPong make w a [liveness.Pinger].
func (w *wire) Ping() {
	w.wantPing()
	w.writing.Lock()
	defer w.writing.Unlock()
	w.pingIfDue()
}

func (w *wire) AwaitsPong() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.pingDue || w.pings > w.pongs
}

func (w *wire) wantPing() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pingDue = w.pings == w.pongs && w.pings-w.forgiven < maxPings
}

// pingIfDue needs w.writing. Within a frame, it leaves the ping to a later write.
func (w *wire) pingIfDue() {
	if !w.out.BetweenFrames() {
		return
	}
	w.mu.Lock()
	due := w.pingDue
	w.pingDue = false
	w.mu.Unlock()
	if due {
		w.write([]byte(pingFrame))
	}
}

// takesRequests reports whether the connection is trusted, and could still be pinged if it
// left another request unanswered.
func (w *wire) takesRequests() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return !w.goneAway && w.pongs-w.forgiven < maxPings && w.watched.Reusable()
}

// Close says no goodbye in TLS, which could wait for an origin that does not read.
func (w *wire) Close() error {
	err := w.watched.Close()
	w.mu.Lock()
	failure := cmp.Or(w.readErr, net.ErrClosed)
	if errors.Is(failure, io.EOF) {
		failure = io.ErrUnexpectedEOF
	}
	for _, s := range w.open {
		w.fail(s, failure, false)
	}
	w.mu.Unlock()
	w.closed()
	return err
}

// A frameSizeCap lowers the size of frame that an origin asks for to 64 KiB. net/http keeps a
// buffer of that size, up to 512 KiB, for each body that it is sending.
type frameSizeCap struct {
	at     int // within a setting, which has two bytes of name and four of value
	name   uint16
	capped bool
}

func (c *frameSizeCap) apply(piece []byte) {
	const settingSize, maxFrameSizeSetting = 6, 0x5
	for i, b := range piece {
		switch {
		case c.at < 2:
			c.name, c.capped = c.name<<8|uint16(b), false
		case c.capped:
			piece[i] = 0
		case c.at == 3 && c.name == maxFrameSizeSetting && b != 0: // this byte counts 64 KiB
			piece[i], c.capped = 1, true
		}
		c.at = (c.at + 1) % settingSize
	}
}
