//go:build !linux

package liveness

import (
	"net"
	"time"
)

// unacknowledged leaves it to the system to give up on bytes that are never acknowledged.
func unacknowledged(net.Conn, time.Duration) bool { return false }
