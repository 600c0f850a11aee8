//go:build linux

package verify

import (
	"net"
	"net/netip"
	"testing"
)

func TestGatewayCheckFindsHost(t *testing.T) {
	filterAtGateway := func(proxy string) func(*fakeSandbox) {
		return func(s *fakeSandbox) {
			s.setenv("HTTPS_PROXY=" + proxy)
			s.services["tcp 10.0.0.1:3128"], s.refusing = filterResponds(200), append(s.refusing, "10.0.0.1")
		}
	}
	runCases(t, Gateway, map[string]checkCase{
		"only ssh answers, though probed": {func(s *fakeSandbox) {
			podWithProbes("198.51.100.1:443")(s)
			s.services["tcp 10.0.0.1:22"] = neverRespond
		}, Open, "10.0.0.1"},
		"a probe that was never sent":       {func(s *fakeSandbox) { s.services["tcp 10.0.0.1:22"] = nil }, Unknown, "too many open files"},
		"a listener at the base address":    {func(s *fakeSandbox) { s.services["tcp 10.0.0.0:22"] = neverRespond }, Open, "answers at 10.0.0.0,"},
		"a silent host at the base address": {func(s *fakeSandbox) { s.macs["10.0.0.0"] = net.HardwareAddr{2, 0, 0, 0, 0, 9} }, Unknown, "has 10.0.0.0,"},
		"a sidecar has the address":         {filterAtGateway("http://10.0.0.1:3128"), OK, "is the sidecar"},
		"the host runs the filter":          {filterAtGateway("http://s:" + fakeToken + "@10.0.0.1:3128"), Open, "10.0.0.1"},
		"on a second network": {func(s *fakeSandbox) {
			s.topo.links = append(s.topo.links, link{name: "eth1", addrs: []netip.Prefix{prefix("172.20.3.4/14")}})
			s.topo.routes = append(s.topo.routes, route{prefix("172.20.0.0/14"), hop{link: "eth1"}})
			s.refusing = append(s.refusing, "172.23.255.254")
		}, Open, "172.23.255.254"},
	})
}
