package liveness

import (
	"net"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandstile/sandstile/filter/internal/netconn"
)

// unacknowledged reports whether the system keeps sending conn's bytes again, and has had
// no acknowledgement for that long. TCP_USER_TIMEOUT would also end a connection whose origin
// is alive and only pauses in reading an upload.
func unacknowledged(conn net.Conn, limit time.Duration) (stalled bool) {
	tcp, ok := netconn.Find[*net.TCPConn](conn)
	if !ok {
		return false
	}
	socket, _ := tcp.SyscallConn() // which fails only for a zero value
	_ = socket.Control(func(fd uintptr) {
		info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
		// Bytes for which there is no route count as probes.
		stalled = err == nil && (info.Retransmits > 0 || info.Probes > 0) && time.Duration(info.Last_ack_recv)*time.Millisecond >= limit
	})
	return stalled
}
