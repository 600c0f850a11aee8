// Package frames follows the frames that one side of an h2 connection sends. It checks
// nothing: the client or server that reads the same bytes does.
package frames

import "encoding/binary"

// These are from RFC 9113, sections 3.4, 4.1 and 6.
const (
	prefaceSize = 24
	headerSize  = 9

	ackFlag        = 0x1
	endHeadersFlag = 0x4
)

// A Type is the type of a frame.
type Type byte

// The types that matter to a proxy.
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

// A Frame is a frame's header and the start of its payload.
type Frame struct {
	Type   Type
	Stream uint32
	Length int

	flags byte
	start [8]byte
}

// IsAck reports whether a ping or settings are the answer to the other side's.
func (f Frame) IsAck() bool { return f.flags&ackFlag != 0 }

// Word returns the payload's first or second four bytes, without the reserved bit.
func (f Frame) Word(index int) uint32 { return word(f.start[4*index:]) }

func word(p []byte) uint32 { return binary.BigEndian.Uint32(p) &^ (1 << 31) }

// A Head says whether the sender is in the midst of a head or of trailers.
type Head int

// The states of a head.
const (
	NoHead    Head = iota
	Begun          // within its only frame
	Continued      // it has several, and the reader keeps all that they unpack to
)

// A Follower follows one direction of a connection. Its zero value is at the start of a client's.
type Follower struct {
	// FromServer says that there is no preface.
	FromServer bool
	// OnFrame, if set, is told each frame when its last byte has passed.
	OnFrame func(Frame)
	// OnSettings, if set, is given each piece of a settings frame's payload, which it may change.
	OnSettings func(piece []byte)

	preface int // how much of it has passed
	header  [headerSize]byte
	filled  int // of header
	frame   Frame
	left    int // of the frame's payload
	head    Head
}

// Head returns the state after the bytes so far.
func (f *Follower) Head() Head { return f.head }

// Between reports whether a frame of another stream could come after the bytes so far.
func (f *Follower) Between() bool {
	return (f.FromServer || f.preface == prefaceSize) && f.filled == 0 && f.head == NoHead
}

// Follow takes the next bytes, and returns how many frames end in them.
func (f *Follower) Follow(p []byte) (ended int) {
	if !f.FromServer {
		n := min(len(p), prefaceSize-f.preface)
		f.preface, p = f.preface+n, p[n:]
	}
	for len(p) > 0 {
		var n int
		if f.filled < headerSize {
			n = copy(f.header[f.filled:], p)
			if f.filled += n; f.filled == headerSize {
				f.begin()
			}
		} else {
			n = min(len(p), f.left)
			f.payload(p[:n])
		}
		if p = p[n:]; f.filled == headerSize && f.left == 0 {
			f.end()
			ended++
		}
	}
	return ended
}

func (f *Follower) begin() {
	f.left = int(f.header[0])<<16 | int(f.header[1])<<8 | int(f.header[2])
	f.frame = Frame{Type: Type(f.header[3]), Stream: word(f.header[5:]), Length: f.left, flags: f.header[4]}
	switch kind := f.frame.Type; {
	case kind == Headers && f.frame.flags&endHeadersFlag != 0:
		f.head = Begun
	case kind == Headers, kind == Continuation:
		f.head = Continued
	}
}

func (f *Follower) payload(piece []byte) {
	if passed := f.frame.Length - f.left; passed < len(f.frame.start) {
		copy(f.frame.start[passed:], piece)
	}
	if f.frame.Type == Settings && f.OnSettings != nil {
		f.OnSettings(piece)
	}
	f.left -= len(piece)
}

func (f *Follower) end() {
	if f.filled = 0; f.frame.flags&endHeadersFlag != 0 {
		f.head = NoHead
	}
	if f.OnFrame != nil {
		f.OnFrame(f.frame)
	}
}
