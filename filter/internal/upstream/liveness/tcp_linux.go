package liveness

import (
	"net"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandstile/sandstile/filter/internal/netconn"
)

// isRetransmitting reports whether the kernel is retransmitting on conn, and has received no
// acknowledgement for at least minDuration. TCP_USER_TIMEOUT is no substitute, because it would
// also close a connection to a live origin that merely pauses in reading an upload.
func isRetransmitting(conn net.Conn, minDuration time.Duration) bool {
	tcp, ok := netconn.Find[*net.TCPConn](conn)
	if !ok {
		return false
	}
	stalled := false
	socket, _ := tcp.SyscallConn() // It fails only for a zero TCPConn.
	_ = socket.Control(func(fd uintptr) {
		info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
		if err != nil {
			return
		}
		retrying := info.Retransmits > 0 || info.Probes > 0 // Without a route, Linux counts its attempts as probes.
		sinceLastAck := time.Duration(info.Last_ack_recv) * time.Millisecond
		stalled = retrying && sinceLastAck >= minDuration
	})
	return stalled
}
