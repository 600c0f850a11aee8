//go:build unix

package relay_test

import (
	"io"
	"syscall"
	"testing"

	"github.com/sandstile/sandstile/filter/internal/quota"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestBytesBehindAnUrgentOneArrive(t *testing.T) {
	onBothRelays(t, func(t *testing.T, open opener) {
		tunnel := open("", quota.New(1<<20))
		defer tunnel.meter.Stop()
		testnet.Must(tunnel.origin.Write(random(40_000)))(t) // so much that the next read is spliced
		testnet.Must(io.ReadFull(tunnel.sandbox, make([]byte, 40_000)))(t)
		testnet.Check(t, testnet.Must(tunnel.origin.SyscallConn())(t).Control(func(socket uintptr) {
			testnet.Check(t, syscall.Sendto(int(socket), []byte("!"), syscall.MSG_OOB, nil))
		}))
		wantPassed(t, tunnel.origin, tunnel.sandbox, "", random(10_000))
	})
}
