package websocket

import (
	"bytes"

	"github.com/gobwas/ws"
)

// A frameTracker follows the origin's frames as they pass, and shows their data to a handler.
// The frames have already been validated, when they were masked.
type frameTracker struct {
	handler     Handler
	header      []byte // of the next frame, as far as it has arrived
	frame       ws.Header
	payloadLeft int64
	inMessage   bool
}

func (t *frameTracker) betweenMessages() bool {
	return len(t.header) == 0 && t.payloadLeft == 0 && !t.inMessage
}

// advance consumes some of p, at most up to the end of a frame, and returns how much.
func (t *frameTracker) advance(p []byte) (n int) {
	if t.payloadLeft > 0 {
		n = int(min(t.payloadLeft, int64(len(p))))
		t.payloadLeft -= int64(n)
		if t.frame.OpCode.IsData() {
			t.handler.OriginData(p[:n])
		}
	} else {
		n, t.header = 1, append(t.header, p[0])
		frame, err := ws.ReadHeader(bytes.NewReader(t.header))
		if err != nil {
			return n // The header is not complete yet.
		}
		t.header, t.frame, t.payloadLeft = t.header[:0], frame, frame.Length
		t.inMessage = t.inMessage || frame.OpCode.IsData()
	}
	if t.payloadLeft == 0 && t.frame.Fin && t.frame.OpCode.IsData() {
		t.inMessage = false
		t.handler.OriginMessageEnd()
	}
	return n
}
