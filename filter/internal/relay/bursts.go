package relay

import (
	"io"
	"sync"
	"sync/atomic"
)

// Each direction reads into a small buffer of its own, and borrows a large one
// for as long as reads bring more than the small one holds.
const (
	waitBufferSize  = 2 << 10
	burstBufferSize = 64 << 10
	maxBursts       = 512
)

var burstBuffers = sync.Pool{New: func() any { return new([burstBufferSize]byte) }}

// Bursts limits the large buffers that a group of relays has borrowed, since one
// whose reader has stalled keeps its own. The rest go on with their small ones.
type Bursts struct {
	borrowed atomic.Int32
}

// copy copies until it meets an error, which may be io.EOF.
func (b *Bursts) copy(dst io.Writer, src io.Reader, count func(int)) (readErr, writeErr error) {
	wait := make([]byte, waitBufferSize)
	step := func(buf []byte) (more bool) {
		var n int
		if n, readErr = src.Read(buf); n > 0 {
			n, writeErr = dst.Write(buf[:n])
			count(n)
		}
		return n >= waitBufferSize && readErr == nil && writeErr == nil
	}
	for readErr == nil && writeErr == nil {
		if more := step(wait); more {
			b.burst(step)
		}
	}
	return readErr, writeErr
}

// burst repeats step with a large buffer, if one may be borrowed.
func (b *Bursts) burst(step func([]byte) (more bool)) {
	defer b.borrowed.Add(-1)
	if b.borrowed.Add(1) > maxBursts {
		return
	}
	buf := burstBuffers.Get().(*[burstBufferSize]byte)
	for more := true; more; {
		more = step(buf[:])
	}
	burstBuffers.Put(buf)
}
