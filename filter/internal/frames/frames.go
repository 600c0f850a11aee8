// Package frames follows the frames that one side of an HTTP/2 connection sends. It validates
// nothing, because the client or server that reads the same bytes does.
package frames

import "encoding/binary"

// These numbers are from RFC 9113, sections 3.4, 4.1 and 6.
const (
	prefaceSize  = 24
	headerSize   = 9
	prioritySize = 5

	flagAck        = 0x1
	flagEndStream  = 0x1
	flagEndHeaders = 0x4
	flagPadded     = 0x8
	flagPriority   = 0x20
)

// MaxSize is the largest frame that the proxy accepts, which is the least that HTTP/2 allows.
// Each connection keeps a buffer of this size.
const MaxSize = 16 << 10

// A Type is the type of a frame.
type Type byte

// These are the types that matter to a proxy.
const (
	Data         Type = 0x0
	Headers      Type = 0x1
	ResetStream  Type = 0x3
	Settings     Type = 0x4
	Ping         Type = 0x6
	GoAway       Type = 0x7
	WindowUpdate Type = 0x8
	Continuation Type = 0x9
)

// A Frame is a frame's header and the first bytes of its payload.
type Frame struct {
	Type   Type
	Stream uint32
	Length int

	flags byte
	start [8]byte
}

// IsAck reports whether a PING or SETTINGS frame acknowledges one from the other side.
func (f Frame) IsAck() bool { return f.flags&flagAck != 0 }

// EndsStream reports whether f is the last frame that its sender has for the stream.
func (f Frame) EndsStream() bool {
	return f.Type == ResetStream || (f.Type == Data || f.Type == Headers) && f.flags&flagEndStream != 0
}

// EndsHeaders reports whether f is the last frame of a header block.
func (f Frame) EndsHeaders() bool {
	return (f.Type == Headers || f.Type == Continuation) && f.flags&flagEndHeaders != 0
}

// Word returns the first or the second four bytes of the payload, without the reserved bit.
func (f Frame) Word(index int) uint32 { return word(f.start[4*index:]) }

func word(p []byte) uint32 { return binary.BigEndian.Uint32(p) &^ (1 << 31) }

// fragmentBounds returns where the header block fragment lies within the payload of a HEADERS or
// CONTINUATION frame. The first byte of the payload must have arrived.
func (f Frame) fragmentBounds() (from, to int) {
	from, to = 0, f.Length
	if f.Type == Headers && f.flags&flagPadded != 0 {
		from, to = 1, to-int(f.start[0])
	}
	if f.Type == Headers && f.flags&flagPriority != 0 {
		from += prioritySize
	}
	return from, to
}

// A HeaderState says whether the sender is in the middle of headers or trailers.
type HeaderState int

// These are the header states.
const (
	NoHeaders       HeaderState = iota
	InOneFrame                  // the block has a single frame
	InSeveralFrames             // the block has CONTINUATION frames, so it may decode to a lot
)

// A Follower follows one direction of a connection. Its zero value is at the start of what a
// client sends. All of its callbacks are optional.
type Follower struct {
	// FromServer says that the bytes do not start with the client's preface.
	FromServer bool
	// OnStart is called when a frame's header has passed.
	OnStart func(Frame)
	// OnFrame is called when a frame's last byte has passed.
	OnFrame func(Frame)
	// OnSettings is given each piece of the payload of a SETTINGS frame, and may change it.
	OnSettings func(piece []byte)
	// OnHeaderBlock is given each piece of a header block, without padding and priority.
	OnHeaderBlock func(piece []byte)

	prefaceRead int
	header      [headerSize]byte
	headerRead  int
	frame       Frame
	payloadLeft int
	state       HeaderState
}

// HeaderState returns the state after the bytes so far.
func (f *Follower) HeaderState() HeaderState { return f.state }

// BetweenFrames reports whether a frame of another stream could follow the bytes so far.
func (f *Follower) BetweenFrames() bool {
	return f.prefaceLeft() == 0 && f.headerRead == 0 && f.state == NoHeaders
}

// Remaining returns how many bytes are missing from the current part: the preface, a frame's
// header, or its payload.
func (f *Follower) Remaining() int {
	switch {
	case f.prefaceLeft() > 0:
		return f.prefaceLeft()
	case f.headerRead < headerSize:
		return headerSize - f.headerRead
	}
	return f.payloadLeft
}

func (f *Follower) prefaceLeft() int {
	if f.FromServer {
		return 0
	}
	return prefaceSize - f.prefaceRead
}

// Follow takes the next bytes, and returns how many frames end in them.
func (f *Follower) Follow(p []byte) (ended int) {
	for len(p) > 0 {
		n := min(len(p), f.Remaining())
		switch {
		case f.prefaceLeft() > 0:
			f.prefaceRead += n
		case f.headerRead < headerSize:
			f.headerRead += copy(f.header[f.headerRead:], p)
			if f.headerRead == headerSize {
				f.startFrame()
			}
		default:
			f.payload(p[:n])
		}
		p = p[n:]
		if f.headerRead == headerSize && f.payloadLeft == 0 {
			f.endFrame()
			ended++
		}
	}
	return ended
}

func (f *Follower) startFrame() {
	f.payloadLeft = int(f.header[0])<<16 | int(f.header[1])<<8 | int(f.header[2])
	f.frame = Frame{Type: Type(f.header[3]), Stream: word(f.header[5:]), Length: f.payloadLeft, flags: f.header[4]}
	switch {
	case f.frame.Type == Headers && f.frame.EndsHeaders():
		f.state = InOneFrame
	case f.frame.Type == Headers, f.frame.Type == Continuation:
		f.state = InSeveralFrames
	}
	if f.OnStart != nil {
		f.OnStart(f.frame)
	}
}

func (f *Follower) payload(piece []byte) {
	offset := f.frame.Length - f.payloadLeft
	f.payloadLeft -= len(piece)
	if offset < len(f.frame.start) {
		copy(f.frame.start[offset:], piece)
	}
	switch kind := f.frame.Type; {
	case kind == Settings && f.OnSettings != nil:
		f.OnSettings(piece)
	case (kind == Headers || kind == Continuation) && f.OnHeaderBlock != nil:
		from, to := f.frame.fragmentBounds()
		from, to = max(from-offset, 0), min(to-offset, len(piece))
		if from < to {
			f.OnHeaderBlock(piece[from:to])
		}
	}
}

func (f *Follower) endFrame() {
	f.headerRead = 0
	if f.frame.EndsHeaders() {
		f.state = NoHeaders
	}
	if f.OnFrame != nil {
		f.OnFrame(f.frame)
	}
}
