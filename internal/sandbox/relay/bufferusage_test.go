package relay_test

import (
	"io"
	"sync/atomic"
	"testing"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestConnReportsBufferGrowth(t *testing.T) {
	r := startRelay(t)
	trackSize := func(conn tcpLikeConn) *atomic.Int64 {
		size := new(atomic.Int64)
		conn.(interface{ OnBufferGrowth(func(int64)) }).OnBufferGrowth(func(n int64) { size.Add(n) })
		return size
	}

	sandbox, reader := r.dial(filter.Proxy), r.accept(filter.Proxy)
	promptReaderSize, headers := trackSize(reader), make([]byte, 1<<10)
	for range 1000 {
		assert.Must(sandbox.Write(headers))(t)
		assert.Must(io.ReadFull(reader, headers))(t)
	}
	if promptReaderSize.Load() != 0 {
		t.Errorf("a connection that is read at once takes %d bytes", promptReaderSize.Load())
	}

	sandbox = r.dial(filter.Proxy)
	go func() { _, _ = sandbox.Write(make([]byte, 1<<20)) }()
	stalledReaderSize := trackSize(r.accept(filter.Proxy))
	assert.Eventually(t, "a full window to be reported", func() bool { return stalledReaderSize.Load() == 512<<10 })
}
