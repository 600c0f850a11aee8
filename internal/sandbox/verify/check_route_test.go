//go:build linux

package verify

import (
	"errors"
	"net/netip"
	"testing"
)

func TestRouteCheckVerdicts(t *testing.T) {
	runCases(t, Route, map[string]checkCase{
		"a live gateway":                  {addSilentGateway, Unknown, "cannot be seen"},
		"a blocked probe":                 {podWithProbes("198.51.100.1:443"), OK, "no probe got through"},
		"one of two probes got through":   {podWithProbes("198.51.100.1:443", "198.51.100.2:443"), Unknown, "default route"},
		"a probe of a neighbour":          {podWithProbes("10.0.0.99:443"), Unknown, "default route"},
		"a probe that ends at the filter": {podWithProbes("example.com:443"), Unknown, "default route"},
		"a probe that was never sent":     {podWithProbes("198.51.100.3:443"), Unknown, "default route"},
		"a probe of the resolver alone": {func(s *fakeSandbox) {
			podWithProbes("198.51.100.1:53")(s)
			s.appendFile("/etc/resolv.conf", "nameserver 198.51.100.1\n")
		}, Unknown, "default route"},
		"a probe through another gateway": {func(s *fakeSandbox) {
			podWithProbes("198.51.100.1:443")(s)
			s.topo.routes = append(s.topo.routes, route{prefix("192.168.0.0/16"), hop{"eth0", addr("10.0.0.2")}})
		}, Unknown, "192.168.0.0/16"},
		"a default route with no gateway": {func(s *fakeSandbox) { s.topo.routes[1].via.addr = netip.Addr{} }, Unknown, "through eth0"},
		"half the internet on the link": {func(s *fakeSandbox) {
			s.topo.links[0].addrs[0], s.topo.routes[0].to = prefix("10.0.0.3/1"), prefix("0.0.0.0/1")
		}, Unknown, "0.0.0.0/1"},
		"no netlink": {func(s *fakeSandbox) { s.topoErr = errors.New("denied") }, Unknown, "denied"},
	})
}
