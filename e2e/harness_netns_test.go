//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"testing"

	"github.com/miekg/dns"
	"golang.org/x/sys/unix"

	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// A netns is a network namespace that lasts as long as the test.
type netns struct {
	t    *testing.T
	file *os.File
}

// onDisposableThread runs f on an OS thread that exits afterwards, so f may change the thread's
// namespace.
func onDisposableThread(t *testing.T, f func() error) {
	t.Helper()
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		// The main thread never exits, and /proc shows its namespace as that of the process. So
		// this goroutine keeps the main thread busy, and f runs on another one.
		if unix.Gettid() == unix.Getpid() {
			defer runtime.UnlockOSThread()
			inner := make(chan error)
			go func() {
				runtime.LockOSThread()
				inner <- f()
			}()
			done <- <-inner
			return
		}
		done <- f()
	}()
	assert.NoError(t, <-done)
}

func newNetns(t *testing.T) *netns {
	ns := &netns{t: t}
	onDisposableThread(t, func() error {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return err
		}
		var err error
		ns.file, err = os.Open("/proc/thread-self/ns/net")
		return err
	})
	t.Cleanup(func() { _ = ns.file.Close() })
	ns.run("ip link set lo up; echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad")
	return ns
}

// path returns a path by which other programs can enter the namespace.
func (ns *netns) path() string { return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), ns.file.Fd()) }

func (ns *netns) command(args ...string) *exec.Cmd {
	return exec.CommandContext(ns.t.Context(), "nsenter", append([]string{"--net=" + ns.path()}, args...)...)
}

// run runs a script in the namespace, and returns its output. The script must succeed.
func (ns *netns) run(script string) string {
	ns.t.Helper()
	out, err := ns.command("sh", "-ec", script).CombinedOutput()
	if err != nil {
		ns.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

// openInNetns opens a socket in the namespace, and closes it when the test ends.
func openInNetns[T io.Closer](ns *netns, open func() (T, error)) (socket T) {
	onDisposableThread(ns.t, func() error {
		if err := unix.Setns(int(ns.file.Fd()), unix.CLONE_NEWNET); err != nil {
			return err
		}
		var err error
		socket, err = open()
		return err
	})
	ns.t.Cleanup(func() { _ = socket.Close() })
	return socket
}

func (ns *netns) listen(protocol, address string) net.Listener {
	return openInNetns(ns, func() (net.Listener, error) { return new(net.ListenConfig).Listen(ns.t.Context(), protocol, address) })
}

func (ns *netns) serveHTTP(protocol, address string, handler http.HandlerFunc) {
	listener := ns.listen(protocol, address)
	go func() { _ = http.Serve(listener, handler) }()
}

func (ns *netns) serveDNS(addr string, handler dns.HandlerFunc) {
	packets := openInNetns(ns, func() (net.PacketConn, error) {
		return new(net.ListenConfig).ListenPacket(ns.t.Context(), "udp4", addr+":53")
	})
	testnet.StartDNS(ns.t, &dns.Server{PacketConn: packets, Handler: handler})
}
