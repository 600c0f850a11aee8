//go:build unix

package relay_test

import (
	"io"
	"syscall"
	"testing"

	"github.com/sandstile/sandstile/filter/internal/quota"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestBytesAfterUrgentDataArrive(t *testing.T) {
	forEachCopier(t, func(t *testing.T, open openFunc) {
		tunnel := open("", quota.New(1<<20))
		const size = 40_000 // This is enough for the next read to use splice.
		assert.Must(tunnel.origin.Write(randomBytes(size)))(t)
		assert.Must(io.ReadFull(tunnel.sandbox, make([]byte, size)))(t)

		socket := assert.Must(tunnel.origin.SyscallConn())(t)
		assert.NoError(t, socket.Control(func(fd uintptr) {
			assert.NoError(t, syscall.Sendto(int(fd), []byte("!"), syscall.MSG_OOB, nil))
		}))
		wantRelayed(t, tunnel.origin, tunnel.sandbox, "", randomBytes(10_000))
	})
}
