//go:build e2e

package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"testing"

	"github.com/miekg/dns"

	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

var full = flag.Bool("full", false, "run the fault tests at the size that the manual reports, and more of the sandbox tests on Podman")

// shortOrFull chooses the size of a test: short in a normal run, and long with the flag -full.
func shortOrFull[T any](short, long T) T {
	if *full {
		return long
	}
	return short
}

func TestMain(m *testing.M) {
	if err := setUpNamespace(); err != nil {
		fmt.Fprintln(os.Stderr, "e2e:", err)
		os.Exit(1)
	}
	os.Exit(m.Run())
}

// setUpNamespace routes every IPv4 address to the listeners of this network namespace. It does
// not assign those addresses to an interface, because sandstile refuses a machine's own addresses.
// It fails unless the namespace is new, so that it never changes a real network.
func setUpNamespace() error {
	interfaces, err := net.Interfaces()
	if err != nil {
		return err
	}
	for _, link := range interfaces {
		if link.Flags&net.FlagUp != 0 {
			return errors.New("this is not a new network namespace: run the tests with e2e/run")
		}
	}
	out, err := exec.CommandContext(context.Background(), "sh", "-ec", `
		ip link set lo up
		ip route add local 0.0.0.0/0 dev lo
		conf=$(mktemp)
		printf 'nameserver 127.0.0.1\nsearch corp.test\noptions ndots:5\n' >"$conf"
		mount --bind "$conf" /etc/resolv.conf
		rm "$conf"`).CombinedOutput()
	if err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
}

// startResolver runs the DNS server that /etc/resolv.conf names, until the test ends.
func startResolver(t testing.TB, handler dns.HandlerFunc) {
	packets := assert.Must(new(net.ListenConfig).ListenPacket(t.Context(), "udp", "127.0.0.1:53"))(t)
	testnet.StartDNS(t, &dns.Server{PacketConn: packets, Handler: handler})
}

// noSuchName answers every DNS query with NXDOMAIN.
func noSuchName(w dns.ResponseWriter, query *dns.Msg) {
	_ = w.WriteMsg(new(dns.Msg).SetRcode(query, dns.RcodeNameError))
}

// A singleCleanupTB captures a helper's cleanup function, so that a test can call it early.
type singleCleanupTB struct {
	testing.TB
	cleanup func()
}

func (tb *singleCleanupTB) Cleanup(cleanup func()) { tb.cleanup = cleanup }

func TestResolverPortIsFreeAfterCleanup(t *testing.T) {
	for range 20_000 {
		tb := &singleCleanupTB{TB: t}
		startResolver(tb, noSuchName)
		tb.cleanup()
	}
}
