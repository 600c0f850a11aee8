// Package websocket lets the proxy check each message that a sandbox sends on a WebSocket before
// the origin gets any of it, and follow the messages that come back.
package websocket

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"sync"

	"github.com/gobwas/ws"
	"github.com/gobwas/ws/wsutil"

	"github.com/sandstile/sandstile/filter/internal/lifecycle"
	"github.com/sandstile/sandstile/filter/internal/netconn"
	"github.com/sandstile/sandstile/filter/internal/spool"
)

const (
	// maxDiscarded is the longest frame that is still read to its end, in order to be refused.
	maxDiscarded = 4 << 30
	// maxQueuedAnswers is how many bytes of the gate's own frames may wait for the origin's message to end.
	maxQueuedAnswers = 64 << 10
)

// A [Gate] ends its WebSocket with one of these errors, with [spool.ErrTooLarge], or with
// [netconn.ErrClientLeft].
var (
	ErrClosed         = errors.New("its WebSocket closed before the reply was complete")
	ErrInvalidFrame   = errors.New("a WebSocket's frame is not valid")
	ErrTooManyAnswers = errors.New("too many answers are waiting to be sent")
)

// A Handler checks the sandbox's messages, and is shown the origin's.
type Handler interface {
	// NewSpool returns a place for the frames of one message.
	NewSpool() *spool.Spool
	// Check returns nil to let a message pass. Otherwise the sandbox gets the result as a text message.
	Check(m *Message) (answer []byte)
	// OriginData is given each piece of a message from the origin, before the sandbox gets it.
	OriginData(p []byte)
	// OriginMessageEnd is called after the last piece of such a message.
	OriginMessageEnd()
}

// A Message is a complete message from the sandbox.
type Message struct {
	frames *spool.Spool
	err    error // why not all frames could be kept
}

// Size returns the size of the message's frames.
func (m *Message) Size() int64 { return m.frames.Size() }

// Payload returns a reader of the unmasked payload. It fails if the message could not be kept.
func (m *Message) Payload() (io.Reader, error) {
	if m.err != nil {
		return nil, m.err
	}
	payload := &wsutil.Reader{Source: bufio.NewReader(m.frames.Reader()), State: ws.StateServerSide}
	if _, err := payload.NextFrame(); err != nil {
		return nil, &spool.Error{Err: err}
	}
	return payload, nil
}

// Write keeps p if it can. It never fails, because a client listens only after it has sent its
// whole message.
func (m *Message) Write(p []byte) (int, error) {
	if m.err == nil {
		_, m.err = m.frames.Write(p)
	}
	return len(p), nil
}

// A Gate is the sandbox's side of a WebSocket. Reading it gives only the messages that the handler
// has let pass, each in the frames that it came in. Writing it passes on the origin's frames.
type Gate struct {
	net.Conn
	handler Handler
	ctx     context.Context
	cancel  context.CancelCauseFunc

	sandbox  *bufio.Reader
	incoming *Message      // a message that is not complete yet
	outgoing io.ReadCloser // frames that have passed

	writing sync.Mutex
	origin  frameTracker
	answers bytes.Buffer // the gate's own frames, which wait for the origin's message to end
}

// NewGate returns a gate on conn. It calls cancel, which must end ctx, to cut the WebSocket.
func NewGate(ctx context.Context, cancel context.CancelCauseFunc, conn net.Conn, handler Handler) *Gate {
	return &Gate{Conn: conn, handler: handler, ctx: ctx, cancel: cancel, sandbox: bufio.NewReader(conn), origin: frameTracker{handler: handler}}
}

// NetConn returns the connection beneath g.
func (g *Gate) NetConn() net.Conn { return g.Conn }

// Close also ends the wait of a message that is being checked.
func (g *Gate) Close() error {
	g.cancel(ErrClosed)
	return g.Conn.Close()
}

// Release frees the messages that are on their way. Nothing may read g any more.
func (g *Gate) Release() {
	if g.incoming != nil {
		_ = g.incoming.frames.Close()
	}
	if g.outgoing != nil {
		_ = g.outgoing.Close()
	}
}

func (g *Gate) fail(cause error) error {
	g.cancel(cause)
	return cause
}

func (g *Gate) Read(p []byte) (int, error) {
	for {
		if g.outgoing == nil {
			if err := g.readFrame(); err != nil {
				return 0, err
			}
			continue
		}
		n, err := g.outgoing.Read(p)
		if !errors.Is(err, io.EOF) {
			return n, err
		}
		_ = g.outgoing.Close()
		g.outgoing = nil
		if n > 0 {
			return n, nil
		}
	}
}

// readFrame reads one frame. It refuses whatever could hide a payload, such as an extension's
// bits or an unknown opcode.
func (g *Gate) readFrame() error {
	state := ws.StateServerSide
	if g.incoming != nil {
		state = state.Set(ws.StateFragmented)
	} else if _, err := g.sandbox.Peek(1); err != nil {
		return err
	}
	header, err := ws.ReadHeader(g.sandbox)
	if err != nil {
		return netconn.ErrClientLeft
	}
	if ws.CheckHeader(header, state) != nil {
		return g.fail(ErrInvalidFrame)
	}
	// The header is written anew in its shortest form, so that no two parsers disagree about it.
	var frame bytes.Buffer
	_ = ws.WriteHeader(&frame, header)

	if header.OpCode.IsControl() {
		if _, err := io.CopyN(&frame, g.sandbox, header.Length); err != nil {
			return netconn.ErrClientLeft
		}
		g.outgoing = io.NopCloser(&frame)
		return nil
	}

	if g.incoming == nil {
		g.incoming = &Message{frames: g.handler.NewSpool()}
	}
	if !g.incoming.frames.Fits(header.Length) {
		g.incoming.err = spool.ErrTooLarge
	}
	size := int64(frame.Len()) + min(header.Length, maxDiscarded)
	if _, err := io.CopyN(g.incoming, io.MultiReader(&frame, g.sandbox), size); err != nil {
		return netconn.ErrClientLeft
	}
	switch {
	case header.Length > maxDiscarded:
		return g.fail(spool.ErrTooLarge)
	case header.Fin:
		return g.checkMessage()
	}
	return nil
}

func (g *Gate) checkMessage() error {
	message := g.incoming
	g.incoming = nil
	answer := g.handler.Check(message)
	if answer == nil {
		g.outgoing = message.frames.Reader()
		return nil
	}
	_ = message.frames.Close()
	return g.answer(ws.NewTextFrame(answer))
}

// Watch calls wait on behalf of a message that is being checked. Nothing else reads the connection
// then, so Watch looks ahead, and cuts the WebSocket if the sandbox leaves.
func (g *Gate) Watch(ctx context.Context, wait func(context.Context) error) error {
	stop := netconn.ReadInBackground(g.Conn, func() {
		if g.waitForClose() {
			g.cancel(netconn.ErrClientLeft)
		}
	})
	err := wait(ctx)
	stop()
	if err == nil && !g.acceptsProbes() { // Its end may be behind more bytes than the buffer holds.
		return g.fail(netconn.ErrClientLeft)
	}
	return err
}

// waitForClose reports whether a close frame or the connection's end arrives. It consumes nothing.
func (g *Gate) waitForClose() bool {
	for {
		buffered, _ := g.sandbox.Peek(g.sandbox.Buffered())
		if hasCloseFrame(buffered) {
			return true
		}
		if _, err := g.sandbox.Peek(len(buffered) + 1); err != nil {
			return !netconn.IsTimeout(err) && !errors.Is(err, bufio.ErrBufferFull)
		}
	}
}

func hasCloseFrame(data []byte) bool {
	for frames := bytes.NewReader(data); ; {
		header, err := ws.ReadHeader(frames)
		if err != nil || header.OpCode == ws.OpClose {
			return err == nil
		}
		_, _ = frames.Seek(min(header.Length, int64(len(data))), io.SeekCurrent)
	}
}

// acceptsProbes sends pongs, which a client ignores (RFC 6455, section 5.5.3). If the client has
// left, one of these writes fails.
func (g *Gate) acceptsProbes() bool {
	for i := range netconn.ProbeCount {
		if i > 0 && !lifecycle.Sleep(g.ctx, netconn.ProbeInterval) {
			return false
		}
		if g.answer(ws.NewPongFrame(nil)) != nil {
			return false
		}
	}
	return true
}

// answer sends the sandbox a frame of the gate's own, as soon as the origin is between messages.
func (g *Gate) answer(frame ws.Frame) error {
	g.writing.Lock()
	defer g.writing.Unlock()
	if g.answers.Len() > maxQueuedAnswers {
		return g.fail(ErrTooManyAnswers)
	}
	_ = ws.WriteFrame(&g.answers, frame)
	return g.flushAnswersLocked()
}

func (g *Gate) flushAnswersLocked() error {
	if g.answers.Len() == 0 || !g.origin.betweenMessages() {
		return nil
	}
	_, err := g.answers.WriteTo(g.Conn)
	return err
}

func (g *Gate) Write(p []byte) (written int, err error) {
	g.writing.Lock()
	defer g.writing.Unlock()
	for written < len(p) && err == nil {
		// All of p goes in one write, unless an answer is waiting for the end of a frame.
		end := written + g.origin.advance(p[written:])
		for end < len(p) && g.answers.Len() == 0 {
			end += g.origin.advance(p[end:])
		}
		var n int
		n, err = g.Conn.Write(p[written:end])
		written += n
		if err == nil {
			err = g.flushAnswersLocked()
		}
	}
	return written, err
}
