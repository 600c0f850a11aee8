package filter

import (
	"context"
	"net"
	"sync/atomic"
	"time"
)

const (
	maxAbandoned   = 64
	abandonedPause = 5 * time.Millisecond
)

// abandoned counts a session's h2 requests that were reset and are still being wound up.
// To send and reset one costs a client far less than that does.
type abandoned struct {
	count atomic.Int64
}

// watch counts a request from the end of its ctx until done is called.
func (a *abandoned) watch(ctx context.Context) (done func()) {
	stop := context.AfterFunc(ctx, func() { a.count.Add(1) })
	return func() {
		if !stop() {
			a.count.Add(-1)
		}
	}
}

// A pacedConn passes nothing on while its session has too many abandoned requests.
type pacedConn struct {
	net.Conn
	abandoned *abandoned
}

func (c pacedConn) NetConn() net.Conn { return c.Conn }

func (c pacedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	for n > 0 && c.abandoned.count.Load() > maxAbandoned {
		time.Sleep(abandonedPause)
	}
	return n, err
}
