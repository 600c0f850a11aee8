package filter

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/gobwas/ws"
	"github.com/gobwas/ws/wsutil"

	"github.com/sandstile/sandstile/filter/internal/spool"
	"github.com/sandstile/sandstile/inject"
)

// A modelSocket is the sandbox's side of a WebSocket to a model. Reading it gives only
// the messages that were admitted, each in the frames that it came in. What is written to
// it is read for the turns' usage.
type modelSocket struct {
	net.Conn
	turns *turns

	sandbox  *bufio.Reader
	arriving *spool.Spool // the frames of a message that is not whole yet
	overflow error        // why those are being dropped
	leaving  io.ReadCloser

	writing sync.Mutex
	frames  frameTracker
	answers bytes.Buffer // frames of ours, which wait for the end of the provider's message
}

func newModelSocket(conn net.Conn, t *turns) *modelSocket {
	s := &modelSocket{Conn: conn, turns: t, sandbox: bufio.NewReader(conn)}
	t.whileWatched = s.whileWatched
	return s
}

// whileWatched looks ahead while a message waits and nothing else reads the socket, so that the
// message is not sent for a sandbox that has left.
func (s *modelSocket) whileWatched(wait func() error) error {
	var watching sync.WaitGroup
	watching.Go(func() {
		if s.sandboxLeaves() {
			s.turns.cut(errClientLeft)
		}
	})
	err := wait()
	_ = s.SetReadDeadline(time.Now())
	watching.Wait()
	_ = s.SetReadDeadline(time.Time{})
	if err == nil && !s.takesProbes() { // its end may be behind more than was looked at
		return s.turns.end(errClientLeft)
	}
	return err
}

// takesProbes sends pongs, which a client ignores (RFC 6455, section 5.5.3). One that has left
// answers with a reset, which fails the next write.
func (s *modelSocket) takesProbes() bool {
	for i := range confirmingProbes {
		if i > 0 && !sleep(s.turns.ctx, confirmingPause) || s.send(ws.NewPongFrame(nil)) != nil {
			return false
		}
	}
	return true
}

// sandboxLeaves waits for a close frame or the connection's end, and takes no byte out of the buffer.
func (s *modelSocket) sandboxLeaves() bool {
	for {
		ahead, _ := s.sandbox.Peek(s.sandbox.Buffered())
		for frames := bytes.NewReader(ahead); ; {
			header, err := ws.ReadHeader(frames)
			if err != nil {
				break
			}
			if header.OpCode == ws.OpClose {
				return true
			}
			_, _ = frames.Seek(min(header.Length, int64(len(ahead))), io.SeekCurrent)
		}
		if _, err := s.sandbox.Peek(len(ahead) + 1); err != nil {
			return !isTimeout(err) && !errors.Is(err, bufio.ErrBufferFull)
		}
	}
}

func (s *modelSocket) NetConn() net.Conn { return s.Conn }

func (s *modelSocket) Read(p []byte) (int, error) {
	for {
		if s.leaving == nil {
			if err := s.readFrame(); err != nil {
				return 0, err
			}
			continue
		}
		n, err := s.leaving.Read(p)
		if !errors.Is(err, io.EOF) {
			return n, err
		}
		_ = s.leaving.Close()
		if s.leaving = nil; n > 0 {
			return n, nil
		}
	}
}

// Close also ends the hold of a message.
func (s *modelSocket) Close() error {
	s.turns.cut(errSocketClosed)
	return s.Conn.Close()
}

// release must be called once nothing reads the socket any more.
func (s *modelSocket) release() {
	if s.arriving != nil {
		_ = s.arriving.Close()
	}
	if s.leaving != nil {
		_ = s.leaving.Close()
	}
}

// readFrame refuses what would hide a payload: the bits of an extension, an unknown opcode.
func (s *modelSocket) readFrame() error {
	state := ws.StateServerSide
	if s.arriving != nil {
		state = state.Set(ws.StateFragmented)
	} else if _, err := s.sandbox.Peek(1); err != nil {
		return err
	}
	var frame bytes.Buffer
	header, err := ws.ReadHeader(s.sandbox)
	if err != nil {
		return errClientLeft
	}
	if err := ws.CheckHeader(header, state); err != nil {
		return s.turns.end(malformed(errors.New("a WebSocket's frame is not valid")))
	}
	_ = ws.WriteHeader(&frame, header) // in its shortest form, so that no two parsers disagree

	if header.OpCode.IsControl() {
		if _, err := io.CopyN(&frame, s.sandbox, header.Length); err != nil {
			return errClientLeft
		}
		s.leaving = io.NopCloser(&frame)
		return nil
	}
	if s.arriving == nil {
		s.arriving, s.overflow = s.turns.newSpool(), nil
	}
	if header.Length > inject.MaxModelRequest {
		s.overflow = errModelRequestSize
	}
	if _, err := io.CopyN(spoolWriter{s}, io.MultiReader(&frame, s.sandbox), int64(frame.Len())+min(header.Length, maxSpooled)); err != nil {
		return errClientLeft
	}
	if header.Length > maxSpooled {
		return s.turns.end(modelRequestTooLarge(errModelRequestSize))
	}
	if header.Fin {
		return s.judgeMessage()
	}
	return nil
}

// A spoolWriter reads on past a limit, since the client listens only once it has sent its message.
type spoolWriter struct{ s *modelSocket }

func (k spoolWriter) Write(p []byte) (int, error) {
	if k.s.overflow == nil {
		k.s.overflow = spoolBytes(k.s.arriving, p)
	}
	return len(p), nil
}

func (s *modelSocket) judgeMessage() error {
	message := s.arriving
	s.arriving = nil
	refused := s.turns.admit(message, func(ctx context.Context, swap *inject.Swap) (inject.ModelRequest, error) {
		if s.overflow != nil {
			return inject.ModelRequest{}, s.overflow
		}
		payload := wsutil.Reader{Source: bufio.NewReader(message.Reader()), State: ws.StateServerSide}
		if _, err := payload.NextFrame(); err != nil {
			return inject.ModelRequest{}, notSpooled(err)
		}
		return swap.ReadModelRequest(ctx, &payload, nil)
	})
	if refused == nil {
		s.leaving = message.Reader()
		return nil
	}
	_ = message.Close()
	return s.send(ws.NewTextFrame(refused))
}

// send gives the sandbox a frame of ours, once the provider's message has ended.
func (s *modelSocket) send(frame ws.Frame) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.answers.Len() > maxHeadSize {
		return s.turns.end(tooManyTurns())
	}
	_ = ws.WriteFrame(&s.answers, frame)
	return s.flushAnswers()
}

func (s *modelSocket) flushAnswers() error {
	if s.answers.Len() == 0 || !s.frames.betweenMessages() {
		return nil
	}
	_, err := s.answers.WriteTo(s.Conn)
	return err
}

func (s *modelSocket) Write(p []byte) (written int, err error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	for written < len(p) && err == nil {
		// All at once, unless an answer of ours waits for the next border.
		end := written + s.frames.advance(p[written:], s.turns)
		for end < len(p) && s.answers.Len() == 0 {
			end += s.frames.advance(p[end:], s.turns)
		}
		var n int
		n, err = s.Conn.Write(p[written:end])
		if written += n; err == nil {
			err = s.flushAnswers()
		}
	}
	return written, err
}

// A frameTracker follows the frames from a provider, which have been checked, as they pass.
type frameTracker struct {
	head      []byte // of the next frame, so far
	frame     ws.Header
	left      int64 // of its payload
	inMessage bool
}

func (t *frameTracker) betweenMessages() bool { return len(t.head) == 0 && t.left == 0 && !t.inMessage }

// advance takes some of p, up to the end of a frame at most, and returns how much.
func (t *frameTracker) advance(p []byte, to *turns) (n int) {
	if t.left > 0 {
		n = int(min(t.left, int64(len(p))))
		if t.left -= int64(n); t.frame.OpCode.IsData() {
			to.readReply(p[:n])
		}
	} else {
		n, t.head = 1, append(t.head, p[0])
		header, err := ws.ReadHeader(bytes.NewReader(t.head))
		if err != nil {
			return n
		}
		t.head, t.frame, t.left = t.head[:0], header, header.Length
		t.inMessage = t.inMessage || header.OpCode.IsData()
	}
	if t.left == 0 && t.frame.Fin && t.frame.OpCode.IsData() {
		t.inMessage = false
		to.endOfMessage()
	}
	return n
}
