package httpserver

import "sync"

const bufferSize = 32 << 10

// Buffers lends the buffers through which bodies are copied. It is an
// [net/http/httputil.BufferPool].
var Buffers = &bufferPool{sync.Pool{New: func() any { return new([bufferSize]byte) }}}

type bufferPool struct {
	pool sync.Pool
}

func (p *bufferPool) Get() []byte    { return p.pool.Get().(*[bufferSize]byte)[:] }
func (p *bufferPool) Put(buf []byte) { p.pool.Put((*[bufferSize]byte)(buf)) }
