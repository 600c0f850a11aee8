// Package frames follows the borders of the frames that an h2 client sends. It checks
// nothing: the server that reads the same bytes does.
package frames

// These are from RFC 9113, sections 3.4, 4.1, 6.2 and 6.10.
const (
	prefaceSize = 24
	headerSize  = 9

	headersFrame      = 0x1
	continuationFrame = 0x9
	endHeadersFlag    = 0x4
)

// A Head says whether a client is in the midst of a request's head or trailers.
type Head int

// The states of a head.
const (
	NoHead    Head = iota
	Begun          // within its only frame
	Continued      // it has several, and the server keeps all that they unpack to
)

// A Follower follows one connection. Its zero value is at the start.
type Follower struct {
	preface int // how much of it has passed
	header  [headerSize]byte
	filled  int // of header
	left    int // of the frame's payload
	head    Head
	last    bool // the frame ends the head
}

// Head returns the state after the bytes so far.
func (f *Follower) Head() Head { return f.head }

// Follow takes the next bytes, and returns how many frames end in them.
func (f *Follower) Follow(p []byte) (ended int) {
	n := min(len(p), prefaceSize-f.preface)
	f.preface, p = f.preface+n, p[n:]
	for len(p) > 0 {
		if f.filled < headerSize {
			n = copy(f.header[f.filled:], p)
			if f.filled += n; f.filled == headerSize {
				f.begin()
			}
		} else {
			n = min(len(p), f.left)
			f.left -= n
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
	f.last = f.header[4]&endHeadersFlag != 0
	switch kind := f.header[3]; {
	case kind == headersFrame && f.last:
		f.head = Begun
	case kind == headersFrame, kind == continuationFrame:
		f.head = Continued
	}
}

func (f *Follower) end() {
	if f.filled = 0; f.last {
		f.head = NoHead
	}
}
