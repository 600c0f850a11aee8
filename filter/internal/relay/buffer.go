package relay

import (
	"sync"

	"github.com/sandstile/sandstile/filter/internal/quota"
)

const (
	smallBufferSize = 2 << 10
	largeBufferSize = 64 << 10
	// largeBufferPercent is how much of a quota may be in use for a large buffer to be granted.
	// A relay keeps its buffer for as long as the receiver stalls, and a small one works too.
	largeBufferPercent = 75
)

type (
	smallBuffer = [smallBufferSize]byte
	largeBuffer = [largeBufferSize]byte
)

var (
	smallBuffers = sync.Pool{New: func() any { return new(smallBuffer) }}
	largeBuffers = sync.Pool{New: func() any { return new(largeBuffer) }}
)

func getSmallBuffer() []byte { return smallBuffers.Get().(*smallBuffer)[:] }

// getBuffer returns a large buffer if memory has room for it, and otherwise a small one.
func getBuffer(memory *quota.Quota) []byte {
	if !memory.TakeOptional(largeBufferSize, largeBufferPercent) {
		return getSmallBuffer()
	}
	return largeBuffers.Get().(*largeBuffer)[:]
}

// putBuffer returns buf to its pool. Only a large buffer was charged to memory.
func putBuffer(buf []byte, memory *quota.Quota) {
	if len(buf) == smallBufferSize {
		smallBuffers.Put((*smallBuffer)(buf))
		return
	}
	largeBuffers.Put((*largeBuffer)(buf))
	memory.Give(largeBufferSize)
}
