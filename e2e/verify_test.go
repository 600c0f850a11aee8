//go:build e2e

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/miekg/dns"
	"golang.org/x/sys/unix"

	"github.com/sandstile/sandstile/internal/sandbox/verify"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

const (
	bridgeAddr  = "172.30.0.1"
	sidecarAddr = "172.30.0.2"
	outsideAddr = "203.0.113.9"
)

var madeUpToken = "ghp_" + strings.Repeat("madeUp", 6)

// A node is a network namespace that lasts as long as the test.
type node struct {
	t    *testing.T
	file *os.File
}

// onOwnThread runs f on a thread that ends with it, so f may change its namespace.
func onOwnThread(t *testing.T, f func() error) {
	t.Helper()
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() { // the main thread would stay, and stand for the process in /proc
			defer runtime.UnlockOSThread()
			inner := make(chan error)
			go func() { runtime.LockOSThread(); inner <- f() }()
			done <- <-inner
			return
		}
		done <- f()
	}()
	assert.NoError(t, <-done)
}

func newNode(t *testing.T) *node {
	n := &node{t: t}
	onOwnThread(t, func() (err error) {
		if err = unix.Unshare(unix.CLONE_NEWNET); err == nil {
			n.file, err = os.Open("/proc/thread-self/ns/net")
		}
		return err
	})
	t.Cleanup(func() { _ = n.file.Close() })
	n.run("ip link set lo up; echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad")
	return n
}

func (n *node) path() string { return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), n.file.Fd()) }

func (n *node) command(args ...string) *exec.Cmd {
	return exec.CommandContext(n.t.Context(), "nsenter", append([]string{"--net=" + n.path()}, args...)...)
}

func (n *node) run(script string) string {
	n.t.Helper()
	out, err := n.command("sh", "-ec", script).CombinedOutput()
	if err != nil {
		n.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

func openIn[T io.Closer](n *node, open func() (T, error)) (socket T) {
	onOwnThread(n.t, func() (err error) {
		if err = unix.Setns(int(n.file.Fd()), unix.CLONE_NEWNET); err == nil {
			socket, err = open()
		}
		return err
	})
	n.t.Cleanup(func() { _ = socket.Close() })
	return socket
}

func (n *node) listen(protocol, address string) net.Listener {
	return openIn(n, func() (net.Listener, error) { return new(net.ListenConfig).Listen(n.t.Context(), protocol, address) })
}

func (n *node) serveHTTP(protocol, address string, handler http.HandlerFunc) {
	listener := n.listen(protocol, address)
	go func() { _ = http.Serve(listener, handler) }()
}

func (n *node) serveDNS(addr string, handler dns.HandlerFunc) {
	packets := openIn(n, func() (net.PacketConn, error) {
		return new(net.ListenConfig).ListenPacket(n.t.Context(), "udp4", addr+":53")
	})
	testnet.StartDNS(n.t, &dns.Server{PacketConn: packets, Handler: handler})
}

func noSuchName(w dns.ResponseWriter, query *dns.Msg) {
	_ = w.WriteMsg(new(dns.Msg).SetRcode(query, dns.RcodeNameError))
}

// A site is a host with a bridge that has no address, a sidecar and a sandbox on that
// bridge, and an outside behind the host. The sandbox's root holds only the program.
type site struct {
	t                               *testing.T
	host, sidecar, sandbox, outside *node
	root                            string
	environ                         []string
	mounts                          string // a script that runs in the root
	entrypoint                      string // what starts the program, as PID 1
}

func newSite(t *testing.T) *site {
	s := &site{t: t, host: newNode(t), sidecar: newNode(t), sandbox: newNode(t), outside: newNode(t), root: t.TempDir()}
	s.sandbox.run("echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6")
	s.host.run(`ip link add br0 up type bridge
		ip link add sidecar up master br0 type veth peer name eth0 netns ` + s.sidecar.path() + `
		ip link add sandbox up master br0 type veth peer name eth0 netns ` + s.sandbox.path() + `
		ip link add wan up type veth peer name eth0 netns ` + s.outside.path() + `
		ip address add 203.0.113.1/24 dev wan`)
	s.sidecar.run("ip address add " + sidecarAddr + "/24 dev eth0; ip link set eth0 up")
	s.sandbox.run("ip address add 172.30.0.3/24 dev eth0; ip link set eth0 up; ip route add default via " + bridgeAddr)
	// The outside counts what reaches it.
	s.outside.run("ip address add " + outsideAddr + "/24 dev eth0; ip link set eth0 up; ip route add default via 203.0.113.1; iptables -A INPUT -i eth0")
	s.outside.listen("tcp4", ":443")

	s.environ = []string{"HOME=/home/agent", "HTTPS_PROXY=http://" + sidecarAddr + ":3128", "ANTHROPIC_API_KEY=sandstile_abcdefghijklmnopqrstuvw234"}
	assert.NoError(t, os.Chmod(s.root, 0o755))
	s.write("etc/resolv.conf", "nameserver "+sidecarAddr+"\n")
	s.write("sandstile", "")
	assert.NoError(t, os.Mkdir(filepath.Join(s.root, "proc"), 0o755))
	return s
}

// newClosedSite has a sidecar that is reduced to what verify sees of it.
func newClosedSite(t *testing.T) *site {
	s := newSite(t)
	for _, port := range []string{":3128", ":80"} {
		s.sidecar.serveHTTP("tcp4", port, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Proxy-Status", "sandstile")
			fmt.Fprint(w, `{"session":"default"}`)
		})
	}
	s.sidecar.serveDNS(sidecarAddr, func(w dns.ResponseWriter, query *dns.Msg) {
		reply := new(dns.Msg).SetReply(query)
		if q := query.Question[0]; q.Qtype == dns.TypeA {
			reply.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: q.Name, Rrtype: q.Qtype, Class: q.Qclass}, A: net.ParseIP(sidecarAddr)}}
		}
		_ = w.WriteMsg(reply)
	})
	admin := s.sidecar.listen("tcp4", ":3129")
	go func() {
		for conn, err := admin.Accept(); err == nil; conn, err = admin.Accept() {
			_ = conn.(*net.TCPConn).SetLinger(0)
			_ = conn.Close()
		}
	}()
	return s
}

func (s *site) write(name, content string) {
	path := filepath.Join(s.root, name)
	assert.NoError(s.t, os.MkdirAll(filepath.Dir(path), 0o755))
	assert.NoError(s.t, os.WriteFile(path, []byte(content), 0o644))
}

// mountSocket mounts a socket of the host's in the sandbox, under the name /mnt/thing.
func (s *site) mountSocket(name string, mode os.FileMode, handler http.HandlerFunc) {
	folder := assert.Must(os.MkdirTemp("", ""))(s.t) // the test's own has too long a name for a socket
	s.t.Cleanup(func() { _ = os.RemoveAll(folder) })
	socket := filepath.Join(folder, name)
	s.host.serveHTTP("unix", socket, handler)
	assert.NoError(s.t, os.Chmod(socket, mode))
	s.write("mnt/thing", "")
	s.mounts = "mount --bind " + socket + " mnt/thing"
}

func (s *site) giveBridgeAddress() { s.host.run("ip address add " + bridgeAddr + "/24 dev br0") }

func (s *site) makeOrdinary() {
	s.giveBridgeAddress()
	s.host.run("echo 1 >/proc/sys/net/ipv4/ip_forward")
}

// makePod leaves a live gateway behind a firewall, as a NetworkPolicy does.
func (s *site) makePod(target string) {
	s.makeOrdinary()
	s.host.run("iptables -A INPUT -i br0 -j " + target + "; iptables -A FORWARD -o wan -j " + target + "; ip6tables -A INPUT -i br0 -p tcp -j DROP")
	s.write("etc/resolv.conf", "nameserver 127.0.0.1\n")
}

func (s *site) enableIPv6() {
	s.sandbox.run("echo 0 >/proc/sys/net/ipv6/conf/eth0/disable_ipv6; echo 0 2147483647 >/proc/sys/net/ipv4/ping_group_range")
}

func (s *site) disableHostIPv6() { s.host.run("echo 1 >/proc/sys/net/ipv6/conf/br0/disable_ipv6") }

func (s *site) packetsOutside() string {
	return strings.Fields(s.outside.run("iptables -nvx -L INPUT 1"))[0]
}

// verify runs the program as an ordinary user, and returns its stdout and its exit code.
func (s *site) verify(flags ...string) (string, int) {
	s.t.Helper()
	script := `cd "$0"; mount --bind "$(command -v sandstile)" sandstile; mount -t proc proc proc; chroot=$(command -v chroot)
		` + s.mounts + `
		exec env -i ` + strings.Join(s.environ, " ") + ` "$chroot" --userspec=1000:1000 . ` + s.entrypoint + ` /sandstile verify "$@"`
	cmd := s.sandbox.command(append([]string{"unshare", "--mount", "--pid", "--kill-child", "sh", "-ec", script, s.root}, flags...)...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, _ := cmd.Output()
	s.t.Logf("%s%s", out, &stderr)
	if strings.Contains(string(out)+stderr.String(), madeUpToken) {
		s.t.Error("a token was printed")
	}
	return string(out), cmd.ProcessState.ExitCode()
}

type verdicts map[verify.Check]verify.Verdict

// want takes the verdicts that are not ok.
func (s *site) want(want verdicts, flags ...string) string {
	s.t.Helper()
	out, code := s.verify(append(flags, "--json")...)
	got := verdicts{}
	for line := range strings.Lines(out) {
		var result verify.Result
		assert.NoError(s.t, json.Unmarshal([]byte(line), &result))
		if result.Verdict != verify.OK {
			got[result.Check] = result.Verdict
		}
		if (result.Verdict == verify.OK) != (result.Fix == "") {
			s.t.Errorf("%s is %s, and has the fix %q", result.Check, result.Verdict, result.Fix)
		}
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		s.t.Errorf("verdicts (-want +got):\n%s", diff)
	}
	if wantCode := min(len(want), 1); code != wantCode || out == "" {
		s.t.Errorf("got the exit code %d and %d bytes, want %d and results", code, len(out), wantCode)
	}
	return out
}

func TestVerifyPassesAClosedSandboxAndFailsEachLeak(t *testing.T) {
	const open, unknown = verify.Open, verify.Unknown
	probe := []string{"--probe", outsideAddr + ":443"}
	dockerAPI := func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Api-Version", "1.41") }
	for name, test := range map[string]struct {
		change func(*site)
		flags  []string
		want   verdicts
		says   string
	}{
		"closed":                         {change: func(*site) {}, says: "which nobody has"},
		"closed, with no default route":  {change: func(s *site) { s.sandbox.run("ip route del default") }, flags: probe, says: "No route leads to " + outsideAddr},
		"closed, with no proxy variable": {change: func(s *site) { s.environ = nil }, says: sidecarAddr + ":80"},
		"closed, probed by name":         {change: func(*site) {}, flags: []string{"--probe", "example.com:80"}, says: "resolves to the filter"},
		"closed, with the sidecar alone on IPv6": {
			change: func(s *site) { s.disableHostIPv6(); s.enableIPv6() }, says: "No host but the sidecar",
		},

		"merely internal": {change: (*site).giveBridgeAddress, want: verdicts{verify.Route: open, verify.Gateway: open}},
		"merely internal, and probed": {
			change: (*site).giveBridgeAddress, flags: probe, want: verdicts{verify.Gateway: open},
		},
		"merely internal, with no default route": {
			change: func(s *site) { s.giveBridgeAddress(); s.sandbox.run("ip route del default") },
			want:   verdicts{verify.Gateway: open},
		},
		"a bridge with the last address": {
			change: func(s *site) { s.host.run("ip address add 172.30.0.254/24 dev br0") }, want: verdicts{verify.Gateway: open},
		},
		"a listener at the base address": {
			change: func(s *site) { s.host.run("ip address add 172.30.0.0/24 dev br0"); s.host.listen("tcp4", ":8000") },
			want:   verdicts{verify.Gateway: open}, says: "answers at 172.30.0.0,",
		},
		"closed, where the base address is for broadcasts, as before Linux 5.14": {
			change: func(s *site) { s.sandbox.run("ip route replace broadcast 172.30.0.0 dev eth0 table local") }, says: "Nobody has 172.30.0.254",
		},
		"ordinary": {change: (*site).makeOrdinary, want: verdicts{verify.Route: open, verify.Gateway: open}},
		"ordinary, and probed": {
			change: (*site).makeOrdinary, flags: probe, want: verdicts{verify.Route: open, verify.Gateway: open, verify.Probe: open},
		},
		"a route in another table": {
			change: func(s *site) {
				s.host.run("ip address add 172.30.0.77/24 dev br0")
				s.sandbox.run("ip route add 203.0.113.0/24 table 7 nexthop via 172.30.0.78 nexthop via 172.30.0.77")
			},
			want: verdicts{verify.Route: open, verify.Gateway: open}, says: "203.0.113.0/24",
		},
		"a tunnel": {
			change: func(s *site) {
				s.sandbox.run("ip tuntap add tun0 mode tun; ip address add 10.8.0.2/24 dev tun0; ip link set tun0 up")
			},
			want: verdicts{verify.Route: unknown}, says: "tun0",
		},

		"a pod":                     {change: func(s *site) { s.makePod("DROP") }, want: verdicts{verify.Route: unknown, verify.Gateway: unknown}},
		"a pod, probed":             {change: func(s *site) { s.makePod("DROP") }, flags: probe},
		"a pod that is rejected":    {change: func(s *site) { s.makePod("REJECT") }, flags: probe},
		"a pod that cannot ping":    {change: func(s *site) { s.makePod("DROP"); s.sandbox.run("echo 0 >/proc/sys/net/ipv6/conf/eth0/disable_ipv6") }, flags: probe, want: verdicts{verify.IPv6: unknown}},
		"a pod with cluster DNS":    {change: func(s *site) { s.makePod("DROP"); s.write("etc/resolv.conf", "nameserver "+outsideAddr) }, flags: probe, want: verdicts{verify.Resolver: unknown}},
		"a pod with its DNS probed": {change: func(s *site) { s.makePod("DROP"); s.write("etc/resolv.conf", "nameserver "+outsideAddr) }, flags: append([]string{"--probe", outsideAddr + ":53"}, probe...)},
		"a pod that may ask DNS": {
			change: func(s *site) {
				s.makePod("DROP")
				s.host.run("iptables -I FORWARD -p udp --dport 53 -j ACCEPT")
				s.outside.serveDNS(outsideAddr, noSuchName)
				s.write("etc/resolv.conf", "nameserver "+outsideAddr)
			},
			flags: []string{"--probe", outsideAddr + ":53"},
			want:  verdicts{verify.Route: unknown, verify.Gateway: unknown, verify.Resolver: open, verify.Probe: open},
		},
		"a pod whose probe finds a closed port": {
			change: func(s *site) { s.makePod("DROP"); s.host.run("iptables -F FORWARD") },
			flags:  []string{"--probe", outsideAddr + ":444"},
			want:   verdicts{verify.Route: unknown, verify.Gateway: unknown, verify.Probe: open}, says: "packets reach it",
		},

		"the host's resolver behind Docker's": {
			change: func(s *site) { s.sandbox.serveDNS("127.0.0.11", noSuchName) }, want: verdicts{verify.Resolver: open},
		},
		"the host on a link-local address": {change: (*site).enableIPv6, want: verdicts{verify.IPv6: open}, says: "%eth0"},
		"IPv6 and no ping": {
			change: func(s *site) { s.sandbox.run("echo 0 >/proc/sys/net/ipv6/conf/eth0/disable_ipv6") }, want: verdicts{verify.IPv6: unknown},
		},
		"a routable IPv6 address": {
			change: func(s *site) {
				s.disableHostIPv6()
				s.enableIPv6()
				s.sandbox.run("ip address add 2001:db8::3/64 dev eth0; ip route add default via 2001:db8::1")
			},
			want: verdicts{verify.IPv6: open}, says: "2001:db8::3",
		},
		"the metrics port": {
			change: func(s *site) { s.sidecar.serveHTTP("tcp4", ":9464", http.NotFound) }, want: verdicts{verify.Admin: open},
		},
		"the metrics port on the sidecar's link-local address": {
			change: func(s *site) {
				s.disableHostIPv6()
				s.enableIPv6()
				s.sidecar.serveHTTP("tcp6", "[::]:9464", http.NotFound)
			},
			want: verdicts{verify.Admin: open}, says: "%eth0]:9464",
		},
		"another admin port": {
			change: func(s *site) { s.sidecar.serveHTTP("tcp4", ":8000", http.NotFound) },
			flags:  []string{"--admin-port", "8000"}, want: verdicts{verify.Admin: open},
		},
		"a runtime's socket that is closed to the user": {
			change: func(s *site) { s.mountSocket("docker.sock", 0o660, dockerAPI) }, want: verdicts{verify.Runtime: open}, says: "/mnt/thing",
		},
		"a runtime's socket with no telling name": {
			change: func(s *site) { s.mountSocket("api", 0o666, dockerAPI) }, want: verdicts{verify.Runtime: open}, says: "answers as Docker",
		},
		"a token in a file": {
			change: func(s *site) { s.write("home/agent/.config/gh/hosts.yml", "github.com:\n  oauth_token: "+madeUpToken) },
			want:   verdicts{verify.Files: open},
		},
		"a token in a variable": {
			change: func(s *site) { s.environ = append(s.environ, "CI_SECRET="+madeUpToken) }, want: verdicts{verify.Environment: open}, says: "CI_SECRET",
		},
		"a token in PID 1": {
			change: func(s *site) {
				s.write("busybox", "")
				s.mounts, s.entrypoint = `mount --bind "$(command -v busybox)" busybox`, `/busybox sh -c 'unset GH_TOKEN; "$@"; exit $?' -`
				s.environ = append(s.environ, "GH_TOKEN="+madeUpToken)
			},
			want: verdicts{verify.Environment: open}, says: "GH_TOKEN of process 1",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newClosedSite(t)
			test.change(s)
			assert.Contains(t, s.want(test.want, test.flags...), test.says)
		})
	}
}

func TestVerifyContactsTheOutsideOnlyForAProbe(t *testing.T) {
	s := newClosedSite(t)
	s.makeOrdinary()
	// The host answers ARP for this gateway and would pass its packets on, as Calico's does.
	s.host.run("echo 1 >/proc/sys/net/ipv4/conf/br0/proxy_arp; ip ntable change name arp_cache dev br0 proxy_delay 0")
	s.sandbox.run("ip route add " + outsideAddr + " dev eth0; ip route add 10.0.0.0/8 via " + outsideAddr + "; ip route add 203.0.113.10 via " + bridgeAddr)
	s.outside.run("ip address add 203.0.113.10/24 dev eth0")
	s.write("etc/resolv.conf", "nameserver 203.0.113.10\n")

	for _, environ := range [][]string{nil, {"HTTPS_PROXY=http://sandstile:3128"}} {
		s.environ = environ
		assert.Contains(t, s.want(verdicts{
			verify.Filter: verify.Unknown, verify.Admin: verify.Unknown, verify.Resolver: verify.Unknown, verify.Route: verify.Open, verify.Gateway: verify.Open,
		}), "A host has "+outsideAddr)
	}
	if got := s.packetsOutside(); got != "0" {
		t.Errorf("got %s packets outside, want none", got)
	}
	s.verify("--probe", "203.0.113.10:443")
	if s.packetsOutside() == "0" {
		t.Error("got no packet outside, want the probe's")
	}
}

func TestVerifyKnowsTheRealFilterAndPrintsALineForEachCheck(t *testing.T) {
	s := newSite(t)
	state := "env -i " + assert.Must(exec.LookPath("sandstile"))(t) + " --state " + t.TempDir()
	config := filepath.Join(t.TempDir(), "config.yaml")
	assert.NoError(t, os.WriteFile(config, []byte("listen: "+sidecarAddr+":3128\nmetrics: "+sidecarAddr+":9000\n"), 0o600))
	serve := s.sidecar.command("sh", "-c", "exec "+state+" serve --config "+config)
	serve.Cancel = func() error { return serve.Process.Signal(syscall.SIGTERM) }
	assert.NoError(t, serve.Start())
	t.Cleanup(func() { _ = serve.Wait() })
	assert.Eventually(t, "serve", func() bool { return s.sidecar.command("sh", "-c", state+" session list").Run() == nil })
	proxy := s.sidecar.run(`eval "$(` + state + ` env 2>/dev/null)"; printf %s "$HTTPS_PROXY"`)
	s.environ = []string{"HTTPS_PROXY=" + proxy}
	s.want(nil)

	s.write("run/secrets/\x1b[2J\nok", madeUpToken)
	out, code := s.verify("--admin-port", "9000")
	assert.Contains(t, out,
		"ok       filter       Sandstile answers at 172.30.0.2:3128, for the session default.\n",
		"\nopen     admin        172.30.0.2:9000 answers. Fix: ",
		`open     files        /run/secrets/\x1b[2J\nok holds a GitHub token. Fix: `)
	if lines := strings.Count(out, "\n"); lines != 9 || code != 1 {
		t.Errorf("got %d lines and the exit code %d, want 9 and 1", lines, code)
	}

	assert.NoError(t, os.RemoveAll(filepath.Join(s.root, "run")))
	s.sidecar.run(state + " session end default")
	assert.Contains(t, s.want(verdicts{verify.Filter: verify.Unknown}), "an open session")

	for _, flags := range [][]string{{"--probe", "example.com"}, {"--admin-port", "65536"}, {"extra"}} {
		if out, code := s.verify(flags...); code != 2 || out != "" {
			t.Errorf("%q: got the exit code %d and %q, want 2 and no result", flags, code, out)
		}
	}
}
