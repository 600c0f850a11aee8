package mask

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"slices"

	"github.com/gobwas/ws"
)

// WebSocket wraps the connection to a WebSocket's origin. The secrets are masked in the frames that
// are read from the result, and writes pass through. No frame has to fit in memory.
//
// Masking preserves lengths, so a frame keeps the header that it arrived with. The exception is a
// fragmented message, in which the end of one fragment may have to wait for the next. RFC 6455,
// section 5.4, allows an intermediary to move the boundaries between fragments.
func (m *Masker) WebSocket(conn io.ReadWriteCloser) io.ReadWriteCloser {
	return &webSocketConn{ReadWriteCloser: conn, masker: m, origin: bufio.NewReaderSize(conn, 16<<10), state: ws.StateClientSide}
}

type webSocketConn struct {
	io.ReadWriteCloser
	masker *Masker
	origin *bufio.Reader

	frame      ws.Header // the data frame being read; Length counts its unread bytes
	state      ws.State
	nextOpCode ws.OpCode    // for the next data frame that is passed on
	undecided  []byte       // payload that could be the start of a secret
	ready      bytes.Buffer // masked frames
	err        error
}

// CloseWrite forwards a half-close to the origin.
func (c *webSocketConn) CloseWrite() error {
	if conn, ok := c.ReadWriteCloser.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return errors.ErrUnsupported
}

func (c *webSocketConn) Read(p []byte) (int, error) {
	for c.ready.Len() == 0 && c.err == nil {
		if c.frame.Length == 0 {
			c.err = c.readHeader()
		} else {
			c.err = c.readPayload()
		}
	}
	if c.ready.Len() == 0 {
		return 0, c.err
	}
	return c.ready.Read(p)
}

// readHeader starts the next frame. It refuses whatever would hide a payload from the search: the
// reserved bits of an extension, a masking key and an unknown opcode.
func (c *webSocketConn) readHeader() error {
	if _, err := c.origin.Peek(1); err != nil && !c.state.Fragmented() {
		return err // Between messages, the client decides whether the end is a clean one.
	}
	header, err := ws.ReadHeader(c.origin)
	if err != nil {
		return noEOF(err)
	}
	if err := ws.CheckHeader(header, c.state); err != nil {
		return err
	}
	if header.OpCode.IsControl() {
		return c.readControlFrame(header)
	}

	if !c.state.Fragmented() {
		c.nextOpCode = header.OpCode
	}
	c.frame = header
	if !header.Fin {
		c.state = c.state.Set(ws.StateFragmented)
		return c.readPayload()
	}
	// The final frame also carries what is still undecided from earlier fragments.
	c.state = c.state.Clear(ws.StateFragmented)
	length := header.Length + int64(len(c.undecided))
	if length < 0 {
		return ws.ErrHeaderLengthMSB
	}
	c.writeHeader(true, length)
	return c.readPayload()
}

func (c *webSocketConn) readControlFrame(header ws.Header) error {
	payload := make([]byte, header.Length)
	if _, err := io.ReadFull(c.origin, payload); err != nil {
		return noEOF(err)
	}
	c.masker.maskAll(payload)
	return ws.WriteFrame(&c.ready, ws.Frame{Header: header, Payload: payload})
}

// readPayload masks and passes on as much of the current data frame as has arrived.
func (c *webSocketConn) readPayload() error {
	if _, err := c.origin.Peek(int(min(c.frame.Length, 1))); err != nil {
		return noEOF(err)
	}
	arrived, _ := c.origin.Peek(int(min(c.frame.Length, int64(c.origin.Buffered()))))
	c.undecided = append(c.undecided, arrived...)
	_, _ = c.origin.Discard(len(arrived))
	c.frame.Length -= int64(len(arrived))

	safe := len(c.undecided)
	if c.frame.Fin && c.frame.Length == 0 {
		c.masker.maskAll(c.undecided)
	} else {
		safe = c.masker.maskPartial(c.undecided)
	}
	if !c.frame.Fin && safe > 0 {
		c.writeHeader(false, int64(safe))
	}
	c.ready.Write(c.undecided[:safe])
	c.undecided = slices.Delete(c.undecided, 0, safe)
	return nil
}

func (c *webSocketConn) writeHeader(final bool, length int64) {
	_ = ws.WriteHeader(&c.ready, ws.Header{Fin: final, OpCode: c.nextOpCode, Length: length})
	c.nextOpCode = ws.OpContinuation
}

// noEOF converts io.EOF to io.ErrUnexpectedEOF.
func noEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
