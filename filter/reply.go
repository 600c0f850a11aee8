package filter

import (
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandstile/sandstile/filter/internal/relay"
)

// A reply is the client's side of a forwarded request. It keeps net/http from
// adding to what the origin said, counts the bytes, and can be interrupted.
type reply struct {
	http.ResponseWriter
	controller *http.ResponseController
	exchange   *exchange
	body       *requestBody
	http1      bool
	expects100 bool

	length     int64 // of the origin's body; -1 if it did not say
	written    int64
	clientLeft bool

	mu     sync.Mutex
	closed bool // the handler is about to return, so the writer may not be touched
}

func newReply(x *exchange, w http.ResponseWriter, r *http.Request) *reply {
	rp := &reply{
		ResponseWriter: w,
		controller:     http.NewResponseController(w),
		body:           &requestBody{ReadCloser: r.Body, meter: x.meter},
		exchange:       x,
		expects100:     r.Header["Expect"] != nil,
		length:         -1,
		http1:          r.ProtoMajor == 1,
	}
	rp.body.finished.Store(r.ContentLength == 0)
	_ = rp.controller.EnableFullDuplex() // an origin may answer while the body is still coming
	return rp
}

func (r *reply) WriteHeader(status int) {
	header := r.Header()
	switch {
	case status == http.StatusContinue, status < http.StatusOK && r.expects100:
		// The server sends its own 100 when the transport starts on the body. That
		// is on another goroutine, so nothing else may be written meanwhile.
		return
	case status < http.StatusOK:
		if swap := r.exchange.swap; swap != nil {
			swap.MaskHeader(header)
		}
	default:
		for _, name := range [...]string{"Content-Type", "Date"} {
			if _, ok := header[name]; !ok {
				header[name] = nil // or the server makes one up
			}
		}
		if r.http1 && !r.body.finished.Load() {
			header.Set("Connection", "close") // the next request's start may never be found
		}
	}
	r.ResponseWriter.WriteHeader(status)
}

func (r *reply) Write(p []byte) (int, error) {
	n, err := r.ResponseWriter.Write(p)
	r.exchange.meter.Received(n)
	r.written += int64(n)
	r.clientLeft = err != nil
	return n, err
}

// FlushError lets the head of an empty reply wait for its end, so that over h2 they
// leave as one frame. That is how gRPC reports an error.
func (r *reply) FlushError() error {
	if r.length == 0 {
		return nil
	}
	return r.controller.Flush()
}

// failure says why the body could not be copied to its end. It is nil if the client
// has every byte, and only left before the origin had said that there are no more.
func (r *reply) failure() error {
	switch {
	case r.written == r.length:
		return nil
	case r.clientLeft:
		return errClientLeft
	}
	return errReplyEndedEarly
}

// interrupt frees a handler that waits for a client who neither reads nor sends.
func (r *reply) interrupt() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return
	}
	_ = r.controller.SetWriteDeadline(time.Now().Add(farewellTime))
	if !r.body.finished.Load() {
		_ = r.controller.SetReadDeadline(time.Now())
	}
}

// close must be called before the handler returns.
func (r *reply) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	if r.http1 && !r.body.finished.Load() {
		r.Header().Set("Connection", "close") // for a refusal that may follow
		client := r.exchange.client
		client.after(headTimeout, func() { _ = client.Close() }) // the server would wait for the body for ever
	}
}

// A requestBody counts what the transport reads, and knows when it has read all.
type requestBody struct {
	io.ReadCloser
	meter    *relay.Meter
	finished atomic.Bool
	broken   atomic.Bool
}

func (b *requestBody) Read(p []byte) (int, error) {
	if b.finished.Load() {
		return 0, io.EOF
	}
	n, err := b.ReadCloser.Read(p)
	b.meter.Sent(n)
	b.finished.Store(errors.Is(err, io.EOF))
	b.broken.Store(err != nil && !errors.Is(err, io.EOF))
	return n, err
}

const replyBufferSize = 32 << 10

var replyBuffers = &bufferPool{sync.Pool{New: func() any { return new([replyBufferSize]byte) }}}

type bufferPool struct {
	pool sync.Pool
}

func (p *bufferPool) Get() []byte    { return p.pool.Get().(*[replyBufferSize]byte)[:] }
func (p *bufferPool) Put(buf []byte) { p.pool.Put((*[replyBufferSize]byte)(buf)) }
