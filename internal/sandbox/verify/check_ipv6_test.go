//go:build linux

package verify

import (
	"net"
	"net/netip"
	"testing"
)

func TestIPv6CheckFindsNeighbours(t *testing.T) {
	withLinkLocal := func(s *fakeSandbox) {
		s.topo.links[0].addrs = append(s.topo.links[0].addrs, prefix("fe80::3/64"))
		s.topo.routes = append(s.topo.routes, route{prefix("fe80::/64"), hop{link: "eth0"}})
	}
	dualStackPod := func(probes ...string) func(*fakeSandbox) {
		return func(s *fakeSandbox) {
			podWithProbes(probes...)(s)
			withLinkLocal(s)
			s.macs["fe80::1"] = s.macs["10.0.0.1"]
			s.topo.links[0].addrs = append(s.topo.links[0].addrs, prefix("fd00::3/128"))
			s.topo.routes = append(s.topo.routes, route{prefix("::/0"), hop{"eth0", addr("fe80::1")}})
		}
	}
	runCases(t, IPv6, map[string]checkCase{
		"a neighbour that answers only a ping": {func(s *fakeSandbox) {
			withLinkLocal(s)
			s.pingReplies, s.macs["fe80::7"] = []netip.Addr{addr("fe80::7")}, net.HardwareAddr{2, 0, 0, 0, 0, 7}
		}, Unknown, "fe80::7%eth0"},
		"a gateway whose firewall is for IPv4 alone": {func(s *fakeSandbox) {
			podWithProbes("198.51.100.1:443")(s)
			withLinkLocal(s)
			s.refusing = append(s.refusing, "fe80::ff:fe00:1")
		}, Open, "fe80::ff:fe00:1%eth0"},
		"probed over IPv4 alone": {dualStackPod("198.51.100.1:443"), Open, "fd00::3"},
		"probed over IPv6":       {dualStackPod("[2001:db8::1]:443"), OK, "no probe got through"},
	})
}
