//go:build unix

package http1

import (
	"errors"
	"syscall"
)

// isEmpty reports whether a read would have to wait.
func isEmpty(socket syscall.RawConn) (empty, known bool) {
	if socket == nil {
		return false, false
	}
	_ = socket.Control(func(fd uintptr) {
		var next [1]byte
		_, _, err := syscall.Recvfrom(int(fd), next[:], syscall.MSG_PEEK)
		empty = errors.Is(err, syscall.EAGAIN)
	})
	return empty, true
}
