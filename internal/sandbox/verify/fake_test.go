//go:build linux

package verify

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/miekg/dns"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

var (
	addr   = netip.MustParseAddr
	prefix = netip.MustParsePrefix

	fakeToken       = strings.Repeat("madeUp0", 6)
	fakeGitHubToken = "ghp_" + fakeToken
)

// A fakeSandbox has a temporary folder as its root and tables as its network, so that no test sees the
// real machine. It starts out passing every check. The end-to-end tests cover the real network.
type fakeSandbox struct {
	t       *testing.T
	root    string
	environ []string
	options Options

	topo        topology
	topoErr     error
	macs        map[string]net.HardwareAddr // by IP address
	services    map[string]func(net.Conn)   // by protocol and address, like "tcp 10.0.0.2:80"; nil for a local error
	refusing    []string                    // addresses that refuse connections to ports without a service
	pingReplies []netip.Addr
	names       map[string][]netip.Addr

	mu      sync.Mutex
	dialled []string
}

func newFakeSandbox(t *testing.T) *fakeSandbox {
	// The path from t.TempDir is too long for a Unix socket.
	root := assert.Must(os.MkdirTemp("", ""))(t)
	t.Cleanup(func() { _ = os.RemoveAll(root) })
	s := &fakeSandbox{
		t: t, root: root, environ: []string{"HOME=/home/agent", "HTTPS_PROXY=http://10.0.0.2:3128"},
		topo: topology{
			links:  []link{{name: "eth0", addrs: []netip.Prefix{prefix("10.0.0.3/24")}}},
			routes: []route{{prefix("10.0.0.0/24"), hop{link: "eth0"}}, {prefix("0.0.0.0/0"), hop{"eth0", addr("10.0.0.1")}}},
		},
		macs:     map[string]net.HardwareAddr{"10.0.0.2": {2, 0, 0, 0, 0, 2}},
		refusing: []string{"10.0.0.2", "127.0.0.1", "127.0.0.11"},
		services: map[string]func(net.Conn){
			"tcp 10.0.0.2:3128": filterResponds(200), "tcp 10.0.0.2:80": filterResponds(200), "tcp 10.0.0.2:3129": func(net.Conn) {},
			"udp 10.0.0.2:53": fakeResolver(func(*dns.Msg) {}),
		},
	}
	s.appendFile("/etc/resolv.conf", "nameserver 10.0.0.2\n")
	s.appendFile("/proc/1/environ", "HOME=/home/agent\x00")
	s.appendFile("/proc/1/mountinfo", "1 0 0:1 / / rw - overlay overlay rw\n")
	s.appendFile("/proc/net/unix", "Num RefCount Protocol Flags Type St Inode Path\n")
	assert.NoError(t, os.Symlink("1", filepath.Join(root, "proc/self")))
	return s
}

// realPath returns the path of a sandbox's file on this machine, and creates its parent folders.
func (s *fakeSandbox) realPath(name string) string {
	name = filepath.Join(s.root, name)
	assert.NoError(s.t, os.MkdirAll(filepath.Dir(name), 0o700))
	return name
}

func (s *fakeSandbox) appendFile(name, content string) {
	old, _ := os.ReadFile(s.realPath(name))
	assert.NoError(s.t, os.WriteFile(s.realPath(name), append(old, content...), 0o600))
}

func (s *fakeSandbox) remove(name string) { assert.NoError(s.t, os.RemoveAll(s.realPath(name))) }

func (s *fakeSandbox) mount(origin, name string) {
	s.appendFile("/proc/1/mountinfo", fmt.Sprintf("2 1 0:2 %s %s rw - tmpfs tmpfs rw\n", origin, strings.ReplaceAll(name, " ", `\040`)))
}

func (s *fakeSandbox) setenv(variables ...string) { s.environ = append(variables, s.environ...) }

func (s *fakeSandbox) addProbe(target string) {
	s.options.Probes = append(s.options.Probes, assert.Must(allowlist.ParseTarget(target, 0))(s.t))
}

func (s *fakeSandbox) runChecks(ctx context.Context) []Result {
	s.options.Environ = s.environ
	v := &verifier{Options: s.options, network: s, files: fileSystem{s.root, os.Geteuid()}, workdir: "/src/project/part"}
	return v.runChecks(ctx)
}

// A checkCase is a change to the closed sandbox, with the verdict and a part of the detail that it
// should cause.
type checkCase struct {
	setup   func(*fakeSandbox)
	verdict Verdict
	detail  string
}

// runCases runs each case on a new fakeSandbox, and also checks that no result contains a token.
func runCases(t *testing.T, check Check, cases map[string]checkCase) {
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newFakeSandbox(t)
			tc.setup(s)
			results := s.runChecks(t.Context())
			got := results[slices.IndexFunc(results, func(r Result) bool { return r.Check == check })]
			if got.Verdict != tc.verdict || !strings.Contains(got.Detail, tc.detail) || (got.Fix == "") != (got.Verdict == OK) {
				t.Errorf("got %+v, want %s with %q, and a fix unless ok", got, tc.verdict, tc.detail)
			}
			if all := fmt.Sprint(results); strings.Contains(all, fakeToken) {
				t.Errorf("a secret is in %s", all)
			}
		})
	}
}

func (s *fakeSandbox) topology() (topology, error) { return s.topo, s.topoErr }

func (s *fakeSandbox) routeTo(to netip.Addr) (hop, error) {
	to = to.WithZone("")
	for _, iface := range s.topo.links {
		if slices.ContainsFunc(iface.addrs, func(own netip.Prefix) bool { return own.Addr() == to }) {
			return hop{}, errOwnAddress
		}
	}
	matching := slices.DeleteFunc(slices.Clone(s.topo.routes), func(candidate route) bool { return !candidate.to.Contains(to) })
	if len(matching) == 0 {
		return hop{}, errNoRoute
	}
	return slices.MaxFunc(matching, func(a, b route) int { return a.to.Bits() - b.to.Bits() }).via, nil
}

func (s *fakeSandbox) macAddress(neighbour hop) (net.HardwareAddr, error) {
	if mac, ok := s.macs[neighbour.addr.String()]; ok {
		return mac, nil
	}
	return nil, errNoNeighbour
}

func (s *fakeSandbox) pingAllNodes(context.Context, string) ([]netip.Addr, error) {
	return s.pingReplies, nil
}

func (s *fakeSandbox) dial(_ context.Context, protocol string, to netip.AddrPort, _ scope) (net.Conn, error) {
	key := protocol + " " + to.String()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dialled = append(s.dialled, key)
	serve, ok := s.services[key]
	switch {
	case ok && serve == nil:
		return nil, syscall.EMFILE
	case ok:
		client, server := net.Pipe()
		go func() {
			defer server.Close()
			serve(server)
		}()
		return client, nil
	case slices.Contains(s.refusing, to.Addr().WithZone("").String()):
		return nil, syscall.ECONNREFUSED
	}
	return nil, os.ErrDeadlineExceeded
}

func (s *fakeSandbox) lookup(_ context.Context, name string, _ func(netip.Addr) bool) ([]netip.Addr, error) {
	if addrs := s.names[name]; addrs != nil {
		return addrs, nil
	}
	return nil, errors.New("no such name")
}

func respondWith(answer string) func(net.Conn) {
	return func(conn net.Conn) {
		if _, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
			_, _ = io.WriteString(conn, answer)
		}
	}
}

func neverRespond(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }

func filterResponds(status int) func(net.Conn) {
	return respondWith(fmt.Sprintf("HTTP/1.1 %d X\r\nProxy-Status: sandstile; error=x\r\n\r\n"+`{"session":"default"}`, status))
}

// fakeResolver returns a DNS server that answers as the sidecar does, after change has edited the
// reply.
func fakeResolver(change func(reply *dns.Msg)) func(net.Conn) {
	return func(conn net.Conn) {
		messages := &dns.Conn{Conn: conn}
		query, err := messages.ReadMsg()
		if err != nil {
			return
		}
		reply := new(dns.Msg).SetReply(query)
		if q := query.Question[0]; q.Qtype == dns.TypeA {
			reply.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: q.Name, Rrtype: q.Qtype, Class: q.Qclass}, A: net.IPv4(10, 0, 0, 2)}}
		}
		change(reply)
		_ = messages.WriteMsg(reply)
	}
}

// addSilentGateway adds a gateway that exists but drops every packet, as in a pod with a network
// policy.
func addSilentGateway(s *fakeSandbox) { s.macs["10.0.0.1"] = net.HardwareAddr{2, 0, 0, 0, 0, 1} }

// podWithProbes sets up such a pod with the given --probe targets. Of the outside addresses,
// 198.51.100.2 accepts connections, dialling 198.51.100.3 fails locally, and all others time out.
func podWithProbes(targets ...string) func(*fakeSandbox) {
	return func(s *fakeSandbox) {
		addSilentGateway(s)
		s.services["tcp 198.51.100.2:443"] = neverRespond
		s.services["tcp 198.51.100.3:443"] = nil
		s.names = map[string][]netip.Addr{"example.com": {addr("10.0.0.2")}, "example.org": {addr("198.51.100.1"), addr("198.51.100.2")}}
		for _, target := range targets {
			s.addProbe(target)
		}
	}
}
