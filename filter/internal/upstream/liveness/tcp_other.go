//go:build !linux

package liveness

import (
	"net"
	"time"
)

// isRetransmitting cannot tell on this system, so it leaves a dead connection to TCP's own timeout.
func isRetransmitting(net.Conn, time.Duration) bool { return false }
