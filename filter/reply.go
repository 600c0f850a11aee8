package filter

import (
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandstile/sandstile/filter/internal/relay"
	"github.com/sandstile/sandstile/inject"
)

// A reply is the client's side of a forwarded request. It keeps net/http from
// adding to what the origin said, counts the bytes, and can be interrupted.
type reply struct {
	http.ResponseWriter
	controller *http.ResponseController
	body       *requestBody
	meter      *relay.Meter
	swap       *inject.Swap
	http1      bool
	clientLeft atomic.Bool

	mu     sync.Mutex
	closed bool // the handler is about to return, so the writer may not be touched
}

func newReply(x *exchange, w http.ResponseWriter, r *http.Request) *reply {
	rp := &reply{
		ResponseWriter: w,
		controller:     http.NewResponseController(w),
		body:           &requestBody{ReadCloser: r.Body, meter: x.meter},
		meter:          x.meter,
		swap:           x.swap,
		http1:          r.ProtoMajor == 1,
	}
	rp.body.finished.Store(r.ContentLength == 0)
	_ = rp.controller.EnableFullDuplex() // an origin may answer while the body is still coming
	return rp
}

func (r *reply) WriteHeader(status int) {
	header := r.Header()
	switch {
	case status == http.StatusContinue:
		return // the server sends its own when the transport starts on the body
	case status < http.StatusOK:
		if r.swap != nil {
			r.swap.MaskHeader(header)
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
	r.meter.Received(n)
	if err != nil {
		r.clientLeft.Store(true)
	}
	return n, err
}

func (r *reply) FlushError() error { return r.controller.Flush() }

// failure says why the body could not be copied to its end.
func (r *reply) failure() error {
	if r.clientLeft.Load() {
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
	}
}

// A requestBody counts what the transport reads, and knows when it has read all.
type requestBody struct {
	io.ReadCloser
	meter    *relay.Meter
	finished atomic.Bool
}

func (b *requestBody) Read(p []byte) (int, error) {
	if b.finished.Load() {
		return 0, io.EOF
	}
	n, err := b.ReadCloser.Read(p)
	b.meter.Sent(n)
	b.finished.Store(errors.Is(err, io.EOF))
	return n, err
}

const replyBufferSize = 32 << 10

var replyBuffers = &bufferPool{sync.Pool{New: func() any { return new([replyBufferSize]byte) }}}

type bufferPool struct {
	pool sync.Pool
}

func (p *bufferPool) Get() []byte    { return p.pool.Get().(*[replyBufferSize]byte)[:] }
func (p *bufferPool) Put(buf []byte) { p.pool.Put((*[replyBufferSize]byte)(buf)) }
