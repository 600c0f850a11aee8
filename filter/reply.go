package filter

import (
	"net/http"
	"strings"
	"sync"
	"time"
)

// A reply is the client's side of a forwarded request. It keeps net/http from
// adding to what the origin said, counts the bytes, and can be interrupted.
type reply struct {
	http.ResponseWriter
	controller *http.ResponseController
	exchange   *exchange
	body       *requestBody
	presence   *presence // nil over h2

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
		body:           newRequestBody(x, r),
		exchange:       x,
		length:         -1,
		presence:       presenceOf(r.Context()),
	}
	_ = rp.controller.EnableFullDuplex() // an origin may answer while the body is still coming
	return rp
}

func (r *reply) WriteHeader(status int) {
	header := r.Header()
	switch {
	case status == http.StatusContinue, status < http.StatusOK && r.body.expectation != nil:
		// The server sends its own 100 when the transport starts on the body. That
		// is on another goroutine, so nothing else may be written meanwhile.
		r.body.answered(status)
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
		if r.presence != nil && status == http.StatusNotModified {
			for _, name := range [...]string{"Content-Length", "Content-Type"} {
				header[strings.ToLower(name)] = header[name] // the server drops only the canonical spelling
			}
		}
		if r.presence != nil && !r.body.finished.Load() {
			header.Set("Connection", "close") // the next request's start may never be found
		}
	}
	r.ResponseWriter.WriteHeader(status)
}

func (r *reply) Write(p []byte) (int, error) {
	// Over h2, a client that stops reading does not hold up a write to its connection.
	r.exchange.client.writes.begin()
	n, err := r.ResponseWriter.Write(p)
	r.exchange.client.writes.end()
	if err == nil && r.length >= 0 { // ReverseProxy flushes a stream itself
		err = r.FlushError()
	}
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
	r.exchange.client.writes.begin()
	defer r.exchange.client.writes.end()
	return r.controller.Flush()
}

// failure says why the body could not be copied to its end. It is nil if the client
// has every byte, and only left before the origin had said that there are no more.
func (r *reply) failure() error {
	interrupted := r.exchange.ctx.Err() != nil
	switch {
	case interrupted && r.length > 0 && r.written == r.length:
		return nil
	case r.clientLeft, r.body.truncated.Load():
		return errClientLeft
	}
	return errReplyEndedEarly
}

// clientGone reports whether the connection to an HTTP/1 client has failed. The
// request's context learns of that a moment later.
func (r *reply) clientGone() bool { return r.presence != nil && r.presence.gone.Err() != nil }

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
	if r.presence != nil && !r.body.finished.Load() {
		r.Header().Set("Connection", "close") // for a refusal that may follow
		client := r.exchange.client
		client.after(headTimeout, func() { _ = client.Close() }) // the server would wait for the body for ever
	}
}

const replyBufferSize = 32 << 10

var replyBuffers = &bufferPool{sync.Pool{New: func() any { return new([replyBufferSize]byte) }}}

type bufferPool struct {
	pool sync.Pool
}

func (p *bufferPool) Get() []byte    { return p.pool.Get().(*[replyBufferSize]byte)[:] }
func (p *bufferPool) Put(buf []byte) { p.pool.Put((*[replyBufferSize]byte)(buf)) }
