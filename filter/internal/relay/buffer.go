package relay

import (
	"sync"

	"github.com/sandstile/sandstile/filter/internal/quota"
)

const (
	smallBufferSize = 2 << 10
	largeBufferSize = 64 << 10
	// largeBufferShare is the percentage of a quota up to which large buffers are lent. One
	// whose reader has stalled is not given back, and a small one does the same work.
	largeBufferShare = 75
)

type (
	smallBuffer = [smallBufferSize]byte
	largeBuffer = [largeBufferSize]byte
)

var (
	smallBuffers = sync.Pool{New: func() any { return new(smallBuffer) }}
	largeBuffers = sync.Pool{New: func() any { return new(largeBuffer) }}
)

func borrowSmall() []byte { return smallBuffers.Get().(*smallBuffer)[:] }

// borrow returns a large buffer if memory has room for it.
func borrow(memory *quota.Quota) []byte {
	if !memory.TakeOptional(largeBufferSize, largeBufferShare) {
		return borrowSmall()
	}
	return largeBuffers.Get().(*largeBuffer)[:]
}

func giveBack(buf []byte, memory *quota.Quota) {
	if len(buf) == smallBufferSize {
		smallBuffers.Put((*smallBuffer)(buf))
		return
	}
	largeBuffers.Put((*largeBuffer)(buf))
	memory.Give(largeBufferSize)
}
