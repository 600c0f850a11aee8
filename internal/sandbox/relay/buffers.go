package relay

import (
	"encoding/binary"
	"math/bits"
	"sync"
)

// These are from yamux's specification.
const (
	frameHeaderSize = 12
	dataFrame       = 0
	openFlag        = 1
)

// freeBuffer is as much as any connection has waiting now and then, such as a request's head.
const freeBuffer = 4 << 10

// A buffer stands for the one in which yamux keeps a stream's bytes until they are read. It can
// grow to twice the window of 256 KiB, and never shrinks. Most connections send little, so
// counting them all by that size would leave room for few.
type buffer struct {
	mu       sync.Mutex
	unread   int
	size     int64
	reported int64
	onGrowth func(int64) // nil until someone asks
}

// add is told how many bytes are about to arrive, or with a negative count, have been read.
func (b *buffer) add(n int) {
	b.mu.Lock()
	if b.unread += n; b.unread > freeBuffer {
		b.size = max(b.size, 2<<bits.Len(uint(b.unread-1)))
	}
	growth, report := b.size-b.reported, b.onGrowth
	if report != nil {
		b.reported = b.size
	}
	b.mu.Unlock()
	if report != nil && growth > 0 {
		report(growth)
	}
}

// watch has report told of the size so far and of all growth, or with nil, of no more.
func (b *buffer) watch(report func(int64)) {
	b.mu.Lock()
	b.onGrowth = report
	b.mu.Unlock()
	b.add(0)
}

// buffers follows the frames that arrive, since yamux does not tell what waits in a stream.
type buffers struct {
	header [frameHeaderSize]byte
	filled int // of header
	left   int // of a frame's data

	byStream sync.Map // uint32 to *buffer
}

func (b *buffers) follow(p []byte) {
	for len(p) > 0 {
		n := min(len(p), b.left)
		if b.left -= n; n == 0 {
			n = copy(b.header[b.filled:], p)
			if b.filled = (b.filled + n) % frameHeaderSize; b.filled == 0 {
				b.begin()
			}
		}
		p = p[n:]
	}
}

func (b *buffers) begin() {
	kind, flags, stream := b.header[1], binary.BigEndian.Uint16(b.header[2:]), binary.BigEndian.Uint32(b.header[4:])
	if flags&openFlag != 0 && stream != 0 { // a ping has the flag too
		b.byStream.Store(stream, new(buffer))
	}
	if kind != dataFrame {
		return
	}
	b.left = int(binary.BigEndian.Uint32(b.header[8:]) & (1<<31 - 1))
	if known, ok := b.byStream.Load(stream); ok {
		known.(*buffer).add(b.left)
	}
}

// of returns the buffer of a stream. That of one which this side has opened is not followed.
func (b *buffers) of(stream uint32) *buffer {
	if known, ok := b.byStream.Load(stream); ok {
		return known.(*buffer)
	}
	return new(buffer)
}
