//go:build linux

package verify

import (
	"net"
	"testing"

	"github.com/miekg/dns"
)

func TestResolverCheckDetectsForwarding(t *testing.T) {
	answers := func(change func(*dns.Msg)) func(*fakeSandbox) {
		return func(s *fakeSandbox) { s.services["udp 10.0.0.2:53"] = fakeResolver(change) }
	}
	forward := func(reply *dns.Msg) { reply.Rcode, reply.Answer = dns.RcodeNameError, nil }
	forwardsIf := func(is func(*dns.Msg) bool) func(*fakeSandbox) {
		return answers(func(reply *dns.Msg) {
			if is(reply) {
				forward(reply)
			}
		})
	}
	addNameserver := func(server string) func(*fakeSandbox) {
		return func(s *fakeSandbox) { s.appendFile("/etc/resolv.conf", "nameserver "+server+"\n") }
	}
	behindRelay := func(own string) func(*fakeSandbox) {
		return func(s *fakeSandbox) {
			s.setenv("HTTPS_PROXY=http://10.213.0.2:3128")
			s.services["tcp 10.213.0.2:3128"] = filterResponds(200)
			s.topo.links[0].addrs = append(s.topo.links[0].addrs, prefix(own))
			answers(func(reply *dns.Msg) {
				for _, record := range reply.Answer {
					record.(*dns.A).A = net.IPv4(198, 18, 0, 7)
				}
			})(s)
		}
	}
	runCases(t, Resolver, map[string]checkCase{
		"no recursion is asked for":    {forwardsIf(func(m *dns.Msg) bool { return m.RecursionDesired }), OK, "forwards nothing"},
		"it knows one name":            {forwardsIf(func(m *dns.Msg) bool { return m.Question[0].Name != statusHost+"." }), Open, "NXDOMAIN"},
		"it forwards other types":      {forwardsIf(func(m *dns.Msg) bool { return m.Question[0].Qtype != dns.TypeA }), Open, "NXDOMAIN"},
		"it has no address":            {answers(func(m *dns.Msg) { m.Answer = nil }), Open, "does not answer as"},
		"it has another address":       {answers(func(m *dns.Msg) { m.Answer[0].(*dns.A).A = net.IPv4(10, 0, 0, 9) }), Open, "10.0.0.9"},
		"a relay's address for a name": {behindRelay("198.18.0.7/32"), OK, "forwards nothing"},
		"a VPN's address for a name":   {behindRelay("10.213.0.3/32"), Open, "198.18.0.7"},
		"it fails":                     {answers(func(m *dns.Msg) { m.Rcode = dns.RcodeServerFailure }), Unknown, "SERVFAIL"},
		"it is silent":                 {func(s *fakeSandbox) { s.services["udp 10.0.0.2:53"] = neverRespond }, Unknown, "no answer"},
		"it answers over TCP alone": {func(s *fakeSandbox) {
			delete(s.services, "udp 10.0.0.2:53")
			s.services["tcp 10.0.0.2:53"] = fakeResolver(forward)
		}, Open, "NXDOMAIN"},
		"a second one forwards": {func(s *fakeSandbox) {
			addNameserver("10.0.0.8")(s)
			s.services["udp 10.0.0.8:53"] = fakeResolver(forward)
		}, Open, "10.0.0.8"},
		"a neighbour that is not there": {addNameserver("10.0.0.8"), OK, "10.0.0.8 cannot be reached"},
		"behind a gateway nobody has":   {addNameserver("198.51.100.53"), OK, "No route leads to 198.51.100.53"},
		"behind a live gateway":         {func(s *fakeSandbox) { addNameserver("198.51.100.53")(s); addSilentGateway(s) }, Unknown, "not asked"},
		"no file, and one on loopback": {func(s *fakeSandbox) {
			s.remove("/etc/resolv.conf")
			s.services["udp 127.0.0.1:53"] = fakeResolver(forward)
		}, Open, "127.0.0.1"},
	})
}
