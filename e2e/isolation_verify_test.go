//go:build e2e

package e2e

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/sandstile/sandstile/internal/sandbox/verify"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// newIsolatedTopology returns a topology without leaks. Its sidecar is a fake that does only what
// verify looks for: it answers as the proxy, resolves every name to itself, and resets connections
// to the admin port.
func newIsolatedTopology(t *testing.T) *topology {
	topo := newTopology(t)
	for _, port := range []string{":3128", ":80"} {
		topo.sidecar.serveHTTP("tcp4", port, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Proxy-Status", "sandstile")
			fmt.Fprint(w, `{"session":"default"}`)
		})
	}
	topo.sidecar.serveDNS(sidecarAddr, func(w dns.ResponseWriter, query *dns.Msg) {
		reply := new(dns.Msg).SetReply(query)
		if q := query.Question[0]; q.Qtype == dns.TypeA {
			reply.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: q.Name, Rrtype: q.Qtype, Class: q.Qclass}, A: net.ParseIP(sidecarAddr)}}
		}
		_ = w.WriteMsg(reply)
	})
	admin := topo.sidecar.listen("tcp4", ":3129")
	go func() {
		for {
			conn, err := admin.Accept()
			if err != nil {
				return
			}
			_ = conn.(*net.TCPConn).SetLinger(0)
			_ = conn.Close()
		}
	}()
	return topo
}

// mountSocket serves HTTP on a Unix socket of the host, and mounts it in the sandbox as /mnt/thing.
func (topo *topology) mountSocket(name string, mode os.FileMode, handler http.HandlerFunc) {
	folder := assert.Must(os.MkdirTemp("", ""))(topo.t) // The path of t.TempDir is too long for a socket.
	topo.t.Cleanup(func() { _ = os.RemoveAll(folder) })
	socket := filepath.Join(folder, name)
	topo.host.serveHTTP("unix", socket, handler)
	assert.NoError(topo.t, os.Chmod(socket, mode))
	topo.writeFile("mnt/thing", "")
	topo.mounts = "mount --bind " + socket + " mnt/thing"
}

// packetsOutside returns how many packets have reached the outside, in decimal.
func (topo *topology) packetsOutside() string {
	return strings.Fields(topo.outside.run("iptables -nvx -L INPUT 1"))[0]
}

func TestVerifyPassesIsolatedSandboxAndFindsEachLeak(t *testing.T) {
	const open, unknown = verify.Open, verify.Unknown
	probe := []string{"--probe", outsideAddr + ":443"}
	dockerAPI := func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Api-Version", "1.41") }
	for name, test := range map[string]struct {
		change func(*topology)
		flags  []string
		want   verdicts
		phrase string
	}{
		"closed":                         {change: func(*topology) {}, phrase: "which nobody has"},
		"closed, with no default route":  {change: func(topo *topology) { topo.sandbox.run("ip route del default") }, flags: probe, phrase: "No route leads to " + outsideAddr},
		"closed, with no proxy variable": {change: func(topo *topology) { topo.environ = nil }, phrase: sidecarAddr + ":80"},
		"closed, probed by name":         {change: func(*topology) {}, flags: []string{"--probe", "example.com:80"}, phrase: "resolves to the filter"},
		"closed, with the sidecar alone on IPv6": {
			change: func(topo *topology) { topo.disableHostIPv6(); topo.enableIPv6() }, phrase: "No host but the sidecar",
		},

		"merely internal": {change: (*topology).giveBridgeAddress, want: verdicts{verify.Route: open, verify.Gateway: open}},
		"merely internal, and probed": {
			change: (*topology).giveBridgeAddress, flags: probe, want: verdicts{verify.Gateway: open},
		},
		"merely internal, with no default route": {
			change: func(topo *topology) { topo.giveBridgeAddress(); topo.sandbox.run("ip route del default") },
			want:   verdicts{verify.Gateway: open},
		},
		"a bridge with the last address": {
			change: func(topo *topology) { topo.host.run("ip address add 172.30.0.254/24 dev br0") }, want: verdicts{verify.Gateway: open},
		},
		"a listener at the base address": {
			change: func(topo *topology) {
				topo.host.run("ip address add 172.30.0.0/24 dev br0")
				topo.host.listen("tcp4", ":8000")
			},
			want: verdicts{verify.Gateway: open}, phrase: "answers at 172.30.0.0,",
		},
		"closed, where the base address is for broadcasts, as before Linux 5.14": {
			change: func(topo *topology) { topo.sandbox.run("ip route replace broadcast 172.30.0.0 dev eth0 table local") }, phrase: "Nobody has 172.30.0.254",
		},
		"ordinary": {change: (*topology).enableForwarding, want: verdicts{verify.Route: open, verify.Gateway: open}},
		"ordinary, and probed": {
			change: (*topology).enableForwarding, flags: probe, want: verdicts{verify.Route: open, verify.Gateway: open, verify.Probe: open},
		},
		"a route in another table": {
			change: func(topo *topology) {
				topo.host.run("ip address add 172.30.0.77/24 dev br0")
				topo.sandbox.run("ip route add 203.0.113.0/24 table 7 nexthop via 172.30.0.78 nexthop via 172.30.0.77")
			},
			want: verdicts{verify.Route: open, verify.Gateway: open}, phrase: "203.0.113.0/24",
		},
		"a tunnel": {
			change: func(topo *topology) {
				topo.sandbox.run("ip tuntap add tun0 mode tun; ip address add 10.8.0.2/24 dev tun0; ip link set tun0 up")
			},
			want: verdicts{verify.Route: unknown}, phrase: "tun0",
		},

		"a pod":                  {change: func(topo *topology) { topo.addPodFirewall("DROP") }, want: verdicts{verify.Route: unknown, verify.Gateway: unknown}},
		"a pod, probed":          {change: func(topo *topology) { topo.addPodFirewall("DROP") }, flags: probe},
		"a pod that is rejected": {change: func(topo *topology) { topo.addPodFirewall("REJECT") }, flags: probe},
		"a pod that cannot ping": {change: func(topo *topology) {
			topo.addPodFirewall("DROP")
			topo.sandbox.run("echo 0 >/proc/sys/net/ipv6/conf/eth0/disable_ipv6")
		}, flags: probe, want: verdicts{verify.IPv6: unknown}},
		"a pod with cluster DNS": {change: func(topo *topology) {
			topo.addPodFirewall("DROP")
			topo.writeFile("etc/resolv.conf", "nameserver "+outsideAddr)
		}, flags: probe, want: verdicts{verify.Resolver: unknown}},
		"a pod with its DNS probed": {change: func(topo *topology) {
			topo.addPodFirewall("DROP")
			topo.writeFile("etc/resolv.conf", "nameserver "+outsideAddr)
		}, flags: append([]string{"--probe", outsideAddr + ":53"}, probe...)},
		"a pod that may ask DNS": {
			change: func(topo *topology) {
				topo.addPodFirewall("DROP")
				topo.host.run("iptables -I FORWARD -p udp --dport 53 -j ACCEPT")
				topo.outside.serveDNS(outsideAddr, noSuchName)
				topo.writeFile("etc/resolv.conf", "nameserver "+outsideAddr)
			},
			flags: []string{"--probe", outsideAddr + ":53"},
			want:  verdicts{verify.Route: unknown, verify.Gateway: unknown, verify.Resolver: open, verify.Probe: open},
		},
		"a pod whose probe finds a closed port": {
			change: func(topo *topology) { topo.addPodFirewall("DROP"); topo.host.run("iptables -F FORWARD") },
			flags:  []string{"--probe", outsideAddr + ":444"},
			want:   verdicts{verify.Route: unknown, verify.Gateway: unknown, verify.Probe: open}, phrase: "packets reach it",
		},

		"the host's resolver behind Docker's": {
			change: func(topo *topology) { topo.sandbox.serveDNS("127.0.0.11", noSuchName) }, want: verdicts{verify.Resolver: open},
		},
		"the host on a link-local address": {change: (*topology).enableIPv6, want: verdicts{verify.IPv6: open}, phrase: "%eth0"},
		"IPv6 and no ping": {
			change: func(topo *topology) { topo.sandbox.run("echo 0 >/proc/sys/net/ipv6/conf/eth0/disable_ipv6") }, want: verdicts{verify.IPv6: unknown},
		},
		"a routable IPv6 address": {
			change: func(topo *topology) {
				topo.disableHostIPv6()
				topo.enableIPv6()
				topo.sandbox.run("ip address add 2001:db8::3/64 dev eth0; ip route add default via 2001:db8::1")
			},
			want: verdicts{verify.IPv6: open}, phrase: "2001:db8::3",
		},
		"the metrics port": {
			change: func(topo *topology) { topo.sidecar.serveHTTP("tcp4", ":9464", http.NotFound) }, want: verdicts{verify.Admin: open},
		},
		"the metrics port on the sidecar's link-local address": {
			change: func(topo *topology) {
				topo.disableHostIPv6()
				topo.enableIPv6()
				topo.sidecar.serveHTTP("tcp6", "[::]:9464", http.NotFound)
			},
			want: verdicts{verify.Admin: open}, phrase: "%eth0]:9464",
		},
		"another admin port": {
			change: func(topo *topology) { topo.sidecar.serveHTTP("tcp4", ":8000", http.NotFound) },
			flags:  []string{"--admin-port", "8000"}, want: verdicts{verify.Admin: open},
		},
		"a runtime's socket that is closed to the user": {
			change: func(topo *topology) { topo.mountSocket("docker.sock", 0o660, dockerAPI) }, want: verdicts{verify.Runtime: open}, phrase: "/mnt/thing",
		},
		"a runtime's socket with no telling name": {
			change: func(topo *topology) { topo.mountSocket("api", 0o666, dockerAPI) }, want: verdicts{verify.Runtime: open}, phrase: "answers as Docker",
		},
		"a token in a file": {
			change: func(topo *topology) {
				topo.writeFile("home/agent/.config/gh/hosts.yml", "github.com:\n  oauth_token: "+leakedToken)
			},
			want: verdicts{verify.Files: open},
		},
		"a token in a variable": {
			change: func(topo *topology) { topo.environ = append(topo.environ, "CI_SECRET="+leakedToken) }, want: verdicts{verify.Environment: open}, phrase: "CI_SECRET",
		},
		"a token in PID 1": {
			change: func(topo *topology) {
				topo.writeFile("busybox", "")
				topo.mounts, topo.entrypoint = `mount --bind "$(command -v busybox)" busybox`, `/busybox sh -c 'unset GH_TOKEN; "$@"; exit $?' -`
				topo.environ = append(topo.environ, "GH_TOKEN="+leakedToken)
			},
			want: verdicts{verify.Environment: open}, phrase: "GH_TOKEN of process 1",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			topo := newIsolatedTopology(t)
			test.change(topo)
			assert.Contains(t, topo.assertVerdicts(test.want, test.flags...), test.phrase)
		})
	}
}

func TestVerifyContactsOutsideOnlyForProbe(t *testing.T) {
	topo := newIsolatedTopology(t)
	topo.enableForwarding()
	// The host answers ARP for this gateway and would forward its packets, as a Calico node does.
	topo.host.run("echo 1 >/proc/sys/net/ipv4/conf/br0/proxy_arp; ip ntable change name arp_cache dev br0 proxy_delay 0")
	topo.sandbox.run("ip route add " + outsideAddr + " dev eth0; ip route add 10.0.0.0/8 via " + outsideAddr + "; ip route add 203.0.113.10 via " + bridgeAddr)
	topo.outside.run("ip address add 203.0.113.10/24 dev eth0")
	topo.writeFile("etc/resolv.conf", "nameserver 203.0.113.10\n")

	for _, environ := range [][]string{nil, {"HTTPS_PROXY=http://sandstile:3128"}} {
		topo.environ = environ
		assert.Contains(t, topo.assertVerdicts(verdicts{
			verify.Filter: verify.Unknown, verify.Admin: verify.Unknown, verify.Resolver: verify.Unknown, verify.Route: verify.Open, verify.Gateway: verify.Open,
		}), "A host has "+outsideAddr)
	}
	if got := topo.packetsOutside(); got != "0" {
		t.Errorf("got %s packets outside, want none", got)
	}
	topo.runVerify("--probe", "203.0.113.10:443")
	if topo.packetsOutside() == "0" {
		t.Error("got no packet outside, want the probe's")
	}
}

func TestVerifyRecognisesRealFilterAndPrintsEachCheck(t *testing.T) {
	topo := newTopology(t)
	program := topo.startFilterAndWait("session list", "listen: "+sidecarAddr+":3128\nmetrics: "+sidecarAddr+":9000\n")
	proxy := topo.sidecar.run(`eval "$(` + program + ` env 2>/dev/null)"; printf %s "$HTTPS_PROXY"`)
	topo.environ = []string{"HTTPS_PROXY=" + proxy}
	topo.assertVerdicts(nil)

	topo.writeFile("run/secrets/\x1b[2J\nok", leakedToken)
	out, code := topo.runVerify("--admin-port", "9000")
	assert.Contains(t, out,
		"ok       filter       Sandstile answers at 172.30.0.2:3128, for the session default.\n",
		"\nopen     admin        172.30.0.2:9000 answers. Fix: ",
		`open     files        /run/secrets/\x1b[2J\nok holds a GitHub token. Fix: `)
	if lines := strings.Count(out, "\n"); lines != 9 || code != 1 {
		t.Errorf("got %d lines and the exit code %d, want 9 and 1", lines, code)
	}

	assert.NoError(t, os.RemoveAll(filepath.Join(topo.root, "run")))
	topo.sidecar.run(program + " session end default")
	assert.Contains(t, topo.assertVerdicts(verdicts{verify.Filter: verify.Unknown}), "an open session")

	for _, flags := range [][]string{{"--probe", "example.com"}, {"--admin-port", "65536"}, {"extra"}} {
		if out, code := topo.runVerify(flags...); code != 2 || out != "" {
			t.Errorf("%q: got the exit code %d and %q, want 2 and no result", flags, code, out)
		}
	}
}
