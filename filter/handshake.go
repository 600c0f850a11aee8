package filter

import (
	"crypto/tls"
	"net"
	"sync"
	"time"
)

// orphanTime is how long a handshake with an origin may go on for the pool's sake,
// after its request has ended and no longer counts against a limit.
const orphanTime = 500 * time.Millisecond

// handshakes are the connections that were dialled for one request, until their TLS is up.
type handshakes struct {
	mu       sync.Mutex
	conns    []net.Conn
	deadline time.Time // zero while the request lasts
}

func (h *handshakes) started(conn net.Conn) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.conns = append(h.conns, conn)
	h.limit(h.deadline)
}

// done is not told which has ended, so it frees them all.
func (h *handshakes) done(tls.ConnectionState, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.limit(time.Time{})
	h.conns = nil
}

func (h *handshakes) orphan() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.deadline = time.Now().Add(orphanTime)
	h.limit(h.deadline)
}

func (h *handshakes) limit(deadline time.Time) {
	for _, conn := range h.conns {
		_ = conn.SetDeadline(deadline)
	}
}
