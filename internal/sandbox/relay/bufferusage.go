package relay

import (
	"encoding/binary"
	"math/bits"
	"sync"
)

// These are from yamux's specification.
const (
	frameHeaderSize = 12
	frameTypeData   = 0
	frameFlagSYN    = 1
)

// unreportedBufferSize is how much may wait unread without being counted. Any connection has that
// much waiting now and then, such as a request's headers.
const unreportedBufferSize = 4 << 10

// A bufferUsage estimates the size of the buffer in which yamux keeps a stream's unread bytes, so
// that the filter can count it against its memory limit. That buffer can grow to twice the window
// of 256 KiB, and never shrinks. Most connections send little, so counting each at the full size
// would leave room for few.
type bufferUsage struct {
	mu       sync.Mutex
	unread   int
	size     int64
	reported int64       // the part of size that onGrowth has been told
	onGrowth func(int64) // may be nil
}

// add counts n bytes that are about to arrive or, if n is negative, that have been read.
func (u *bufferUsage) add(n int) {
	u.mu.Lock()
	u.unread += n
	if u.unread > unreportedBufferSize {
		nextPowerOfTwo := int64(1) << bits.Len(uint(u.unread-1))
		u.size = max(u.size, 2*nextPowerOfTwo)
	}
	growth, onGrowth := u.size-u.reported, u.onGrowth
	if onGrowth != nil {
		u.reported = u.size
	}
	u.mu.Unlock()
	if onGrowth != nil && growth > 0 {
		onGrowth(growth)
	}
}

// setOnGrowth reports the size so far to onGrowth, and later each growth. Nil stops the reports.
func (u *bufferUsage) setOnGrowth(onGrowth func(int64)) {
	u.mu.Lock()
	u.onGrowth = onGrowth
	u.mu.Unlock()
	u.add(0)
}

// A frameScanner parses the headers of incoming yamux frames, because yamux does not tell how many
// bytes are waiting in a stream.
type frameScanner struct {
	header      [frameHeaderSize]byte
	headerLen   int // bytes of header that have arrived
	payloadLeft int // bytes of the current frame's payload that have not

	usages sync.Map // from a stream's id (uint32) to its *bufferUsage
}

// scan takes the next bytes of the input, which may end anywhere in a frame.
func (s *frameScanner) scan(p []byte) {
	for len(p) > 0 {
		if s.payloadLeft > 0 {
			n := min(len(p), s.payloadLeft)
			s.payloadLeft -= n
			p = p[n:]
			continue
		}
		n := copy(s.header[s.headerLen:], p)
		s.headerLen += n
		p = p[n:]
		if s.headerLen == frameHeaderSize {
			s.headerLen = 0
			s.parseHeader()
		}
	}
}

func (s *frameScanner) parseHeader() {
	frameType := s.header[1]
	flags := binary.BigEndian.Uint16(s.header[2:])
	streamID := binary.BigEndian.Uint32(s.header[4:])
	length := binary.BigEndian.Uint32(s.header[8:])

	if flags&frameFlagSYN != 0 && streamID != 0 { // A ping has the flag too, with the id 0.
		s.usages.Store(streamID, new(bufferUsage))
	}
	if frameType != frameTypeData {
		return
	}
	s.payloadLeft = int(length & (1<<31 - 1)) // The mask keeps a 32-bit int from turning negative.
	if usage, ok := s.usages.Load(streamID); ok {
		usage.(*bufferUsage).add(s.payloadLeft)
	}
}

// usage returns a stream's bufferUsage. A stream that this side has opened is not tracked, and
// gets one that stays at zero.
func (s *frameScanner) usage(streamID uint32) *bufferUsage {
	if usage, ok := s.usages.Load(streamID); ok {
		return usage.(*bufferUsage)
	}
	return new(bufferUsage)
}

func (s *frameScanner) forget(streamID uint32) { s.usages.Delete(streamID) }
