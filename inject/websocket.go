package inject

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"slices"

	"github.com/gobwas/ws"
)

const webSocketExtensions = "Sec-Websocket-Extensions"

// A maskedSocket is a WebSocket's connection to its origin, with the real value
// masked in the frames that are read from it. No frame has to fit in memory.
//
// Masking keeps lengths, so a frame goes on under the header that it came with.
// Only in a fragmented message do the borders move, as RFC 6455 lets an
// intermediary do (section 5.4): the end of one fragment may have to wait for the
// next.
type maskedSocket struct {
	io.ReadWriteCloser
	mask   *mask
	origin *bufio.Reader

	frame  ws.Header // the data frame being read, with the length that is left of it
	state  ws.State
	opCode ws.OpCode    // of the next data frame to go on
	held   []byte       // of the message, but undecided
	ready  bytes.Buffer // frames, masked
	err    error
}

func newMaskedSocket(conn io.ReadWriteCloser, m *mask) *maskedSocket {
	return &maskedSocket{ReadWriteCloser: conn, mask: m, origin: bufio.NewReaderSize(conn, 16<<10), state: ws.StateClientSide}
}

// CloseWrite passes a half-close on.
func (s *maskedSocket) CloseWrite() error {
	if half, ok := s.ReadWriteCloser.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

func (s *maskedSocket) Read(p []byte) (int, error) {
	for s.ready.Len() == 0 && s.err == nil {
		if s.frame.Length == 0 {
			s.err = s.readHeader()
		} else {
			s.err = s.readPayload()
		}
	}
	if s.ready.Len() == 0 {
		return 0, s.err
	}
	return s.ready.Read(p)
}

// readHeader refuses what would hide a payload from masking: the bits of an
// extension, a masking key, an unknown opcode.
func (s *maskedSocket) readHeader() error {
	if _, err := s.origin.Peek(1); err != nil && !s.state.Fragmented() {
		return err // between messages, the end is the client's to judge
	}
	header, err := ws.ReadHeader(s.origin)
	if err != nil {
		return unexpected(err)
	}
	if err := ws.CheckHeader(header, s.state); err != nil {
		return err
	}
	if header.OpCode.IsControl() {
		return s.readControl(header)
	}

	if !s.state.Fragmented() {
		s.opCode = header.OpCode
	}
	s.frame, s.state = header, s.state.Set(ws.StateFragmented)
	if header.Fin {
		s.state = s.state.Clear(ws.StateFragmented)
		if header.Length += int64(len(s.held)); header.Length < 0 {
			return ws.ErrHeaderLengthMSB
		}
		s.writeHeader(true, header.Length)
	}
	return s.readPayload()
}

func (s *maskedSocket) readControl(header ws.Header) error {
	payload := make([]byte, header.Length)
	if _, err := io.ReadFull(s.origin, payload); err != nil {
		return unexpected(err)
	}
	s.mask.bytes(payload)
	return ws.WriteFrame(&s.ready, ws.Frame{Header: header, Payload: payload})
}

// readPayload passes on what has arrived of a data frame.
func (s *maskedSocket) readPayload() error {
	if _, err := s.origin.Peek(int(min(s.frame.Length, 1))); err != nil {
		return unexpected(err)
	}
	arrived, _ := s.origin.Peek(int(min(s.frame.Length, int64(s.origin.Buffered()))))
	s.held = append(s.held, arrived...)
	_, _ = s.origin.Discard(len(arrived))
	s.frame.Length -= int64(len(arrived))

	decided := len(s.held)
	if s.frame.Fin && s.frame.Length == 0 {
		s.mask.bytes(s.held)
	} else {
		decided = s.mask.soFar(s.held)
	}
	if !s.frame.Fin && decided > 0 {
		s.writeHeader(false, int64(decided))
	}
	s.ready.Write(s.held[:decided])
	s.held = slices.Delete(s.held, 0, decided)
	return nil
}

func (s *maskedSocket) writeHeader(final bool, length int64) {
	_ = ws.WriteHeader(&s.ready, ws.Header{Fin: final, OpCode: s.opCode, Length: length})
	s.opCode = ws.OpContinuation
}

func unexpected(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
