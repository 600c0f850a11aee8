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
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

var (
	addr   = netip.MustParseAddr
	prefix = netip.MustParsePrefix

	madeUp       = strings.Repeat("madeUp0", 6)
	madeUpGitHub = "ghp_" + madeUp
)

// A rig is a closed sandbox that has a folder for its root and tables for its network, so
// that no test sees the machine. The real network is tested in e2e.
type rig struct {
	t       *testing.T
	root    string
	environ []string
	options Options

	shape    layout
	shapeErr error
	present  map[string]net.HardwareAddr // by address
	services map[string]func(net.Conn)   // by protocol and address, like "tcp 10.0.0.2:80"
	refusing []string                    // the addresses that refuse where they have no service
	echoes   []netip.Addr
	names    map[string][]netip.Addr

	mu      sync.Mutex
	dialled []string
}

func newRig(t *testing.T) *rig {
	root := testnet.Must(os.MkdirTemp("", ""))(t) // the test's own has too long a name for a socket
	t.Cleanup(func() { _ = os.RemoveAll(root) })
	r := &rig{
		t: t, root: root, environ: []string{"HOME=/home/agent", "HTTPS_PROXY=http://10.0.0.2:3128"},
		shape: layout{
			links:  []link{{name: "eth0", addrs: []netip.Prefix{prefix("10.0.0.3/24")}}},
			routes: []route{{prefix("10.0.0.0/24"), hop{link: "eth0"}}, {prefix("0.0.0.0/0"), hop{"eth0", addr("10.0.0.1")}}},
		},
		present:  map[string]net.HardwareAddr{"10.0.0.2": {2, 0, 0, 0, 0, 2}},
		refusing: []string{"10.0.0.2", "127.0.0.1", "127.0.0.11"},
		services: map[string]func(net.Conn){
			"tcp 10.0.0.2:3128": filterSays(200), "tcp 10.0.0.2:80": filterSays(200), "tcp 10.0.0.2:3129": func(net.Conn) {},
			"udp 10.0.0.2:53": resolverThat(func(*dns.Msg) {}),
		},
	}
	r.write("/etc/resolv.conf", "nameserver 10.0.0.2\n")
	r.write("/proc/1/environ", "HOME=/home/agent\x00")
	r.write("/proc/1/mountinfo", "1 0 0:1 / / rw - overlay overlay rw\n")
	r.write("/proc/net/unix", "Num RefCount Protocol Flags Type St Inode Path\n")
	testnet.Check(t, os.Symlink("1", filepath.Join(root, "proc/self")))
	return r
}

// place makes the folders for a name, and returns where it is.
func (r *rig) place(name string) string {
	name = filepath.Join(r.root, name)
	testnet.Check(r.t, os.MkdirAll(filepath.Dir(name), 0o700))
	return name
}

// write adds to a file.
func (r *rig) write(name, content string) {
	old, _ := os.ReadFile(r.place(name))
	testnet.Check(r.t, os.WriteFile(r.place(name), append(old, content...), 0o600))
}

func (r *rig) remove(name string) { testnet.Check(r.t, os.RemoveAll(r.place(name))) }

func (r *rig) mount(origin, name string) {
	r.write("/proc/1/mountinfo", fmt.Sprintf("2 1 0:2 %s %s rw - tmpfs tmpfs rw\n", origin, strings.ReplaceAll(name, " ", `\040`)))
}

func (r *rig) setenv(variables ...string) { r.environ = append(variables, r.environ...) }

func (r *rig) probe(target string) {
	r.options.Probes = append(r.options.Probes, testnet.Must(allowlist.ParseTarget(target, 0))(r.t))
}

func (r *rig) judge(ctx context.Context) []Result {
	s := &sandbox{Options: r.options, network: r, disk: disk{r.root, os.Geteuid()}, environ: r.environ, workdir: "/src/project/part"}
	return s.judge(ctx)
}

// A scene is a change to the closed sandbox, and what one check makes of it.
type scene struct {
	change  func(*rig)
	verdict Verdict
	says    string
}

func play(t *testing.T, check Check, scenes map[string]scene) {
	for name, scene := range scenes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			scene.change(r)
			results := r.judge(t.Context())
			got := results[slices.IndexFunc(results, func(r Result) bool { return r.Check == check })]
			if got.Verdict != scene.verdict || !strings.Contains(got.Detail, scene.says) || (got.Fix == "") != (got.Verdict == OK) {
				t.Errorf("got %+v, want %s with %q, and a fix unless ok", got, scene.verdict, scene.says)
			}
			if all := fmt.Sprint(results); strings.Contains(all, madeUp) {
				t.Errorf("a secret is in %s", all)
			}
		})
	}
}

func (r *rig) layout() (layout, error) { return r.shape, r.shapeErr }

func (r *rig) routeTo(to netip.Addr) (hop, error) {
	to = to.WithZone("")
	for _, k := range r.shape.links {
		if slices.ContainsFunc(k.addrs, func(own netip.Prefix) bool { return own.Addr() == to }) {
			return hop{}, errOwnAddress
		}
	}
	matching := slices.DeleteFunc(slices.Clone(r.shape.routes), func(candidate route) bool { return !candidate.to.Contains(to) })
	if len(matching) == 0 {
		return hop{}, errNoRoute
	}
	return slices.MaxFunc(matching, func(a, b route) int { return a.to.Bits() - b.to.Bits() }).via, nil
}

func (r *rig) linkAddress(neighbour hop) (net.HardwareAddr, error) {
	if mac, ok := r.present[neighbour.addr.String()]; ok {
		return mac, nil
	}
	return nil, errNobody
}

func (r *rig) echo(context.Context, string) ([]netip.Addr, error) { return r.echoes, nil }

func (r *rig) dial(_ context.Context, protocol string, to netip.AddrPort, _ reach) (net.Conn, error) {
	key := protocol + " " + to.String()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.dialled = append(r.dialled, key)
	serve, ok := r.services[key]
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
	case slices.Contains(r.refusing, to.Addr().WithZone("").String()):
		return nil, syscall.ECONNREFUSED
	}
	return nil, os.ErrDeadlineExceeded
}

func (r *rig) lookup(_ context.Context, name string, _ func(netip.Addr) bool) ([]netip.Addr, error) {
	if addrs := r.names[name]; addrs != nil {
		return addrs, nil
	}
	return nil, errors.New("no such name")
}

func says(answer string) func(net.Conn) {
	return func(conn net.Conn) {
		if _, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
			_, _ = io.WriteString(conn, answer)
		}
	}
}

func saysNothing(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }

func filterSays(status int) func(net.Conn) {
	return says(fmt.Sprintf("HTTP/1.1 %d X\r\nProxy-Status: sandstile; error=x\r\n\r\n"+`{"session":"default"}`, status))
}

// resolverThat answers as the sidecar does, but for a change.
func resolverThat(change func(reply *dns.Msg)) func(net.Conn) {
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
