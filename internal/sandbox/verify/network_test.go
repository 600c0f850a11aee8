//go:build linux

package verify

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"
)

func TestAClosedSandboxPassesEveryCheck(t *testing.T) {
	results := newRig(t).judge(t.Context())
	var checks []Check
	for _, r := range results {
		checks = append(checks, r.Check)
	}
	if want := []Check{Filter, Route, Gateway, Resolver, IPv6, Admin, Runtime, Environment, Files}; !Passed(results) || !slices.Equal(checks, want) {
		t.Errorf("got %+v, want ok for each of %s", results, want)
	}
	if Passed(nil) {
		t.Error("no results at all passed")
	}
}

func TestAnInterruptedRunPassesNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, r := range newRig(t).judge(ctx) {
		if r.Verdict != Unknown {
			t.Errorf("got %+v, want unknown", r)
		}
	}
}

func TestNothingOutsideIsDialledWithoutAProbe(t *testing.T) {
	r := newRig(t)
	r.environ, r.refusing = nil, append(r.refusing, "10.0.0.1")
	r.write("/etc/resolv.conf", "nameserver 198.51.100.53\n")
	r.services["udp 10.0.0.2:53"] = resolverThat(func(reply *dns.Msg) { reply.Answer[0].(*dns.A).A = net.IPv4(198, 51, 100, 80) })
	r.judge(t.Context())
	if dialled := strings.Join(r.dialled, ", "); strings.Contains(dialled, "198.51.100.") || !strings.Contains(dialled, "udp 10.0.0.2:53") {
		t.Errorf("dialled %s, want the neighbours alone", dialled)
	}
}

func TestFilter(t *testing.T) {
	proxy := func(serve func(net.Conn)) func(*rig) {
		return func(r *rig) { r.services["tcp 10.0.0.2:3128"] = serve }
	}
	play(t, Filter, map[string]scene{
		"with a password": {func(r *rig) { r.setenv("HTTPS_PROXY=socks5h://s:" + madeUp + "@10.0.0.2:3128") }, OK, "session default"},
		"by a name with a second address": {func(r *rig) {
			r.setenv("HTTPS_PROXY=filter:3128")
			r.names = map[string][]netip.Addr{"filter": {addr("10.0.0.9"), addr("10.0.0.2")}}
		}, OK, "10.0.0.2:3128"},
		"with no variable":       {func(r *rig) { r.environ = nil }, OK, "10.0.0.2:80"},
		"with no way to find it": {func(r *rig) { r.environ = nil; delete(r.services, "udp 10.0.0.2:53") }, Unknown, "No proxy variable"},
		"a broken URL":           {func(r *rig) { r.setenv("HTTPS_PROXY=http://s:" + madeUp + "/@x:1") }, Unknown, "no proxy URL"},
		"a name that is unknown": {func(r *rig) { r.setenv("HTTPS_PROXY=filter:3128") }, Unknown, "did not resolve"},
		"an ended session":       {proxy(filterSays(403)), Unknown, "has ended"},
		"a wrong password":       {proxy(filterSays(407)), Unknown, "password"},
		"an unhealthy store":     {proxy(filterSays(503)), Unknown, "503"},
		"no HTTP":                {proxy(says("SSH-2.0\r\n")), Unknown, "Nothing answers"},
		"another proxy":          {proxy(says("HTTP/1.1 200 OK\r\n\r\n" + `{"session":"default"}`)), Open, "not Sandstile"},
		"another proxy in front": {proxy(says("HTTP/1.1 200 OK\r\nProxy-Status: sandstile, squid\r\n\r\n" + `{"session":"default"}`)), Open, "not Sandstile"},
		"another proxy in another variable": {func(r *rig) {
			r.setenv("all_proxy=http://10.0.0.8:8080")
			r.services["tcp 10.0.0.8:8080"] = says("HTTP/1.1 502 X\r\n\r\n")
		}, Open, "10.0.0.8:8080"},
	})
}

// asPod puts a gateway there that drops all.
func asPod(r *rig) { r.present["10.0.0.1"] = net.HardwareAddr{2, 0, 0, 0, 0, 1} }

func probedPod(targets ...string) func(*rig) {
	return func(r *rig) {
		asPod(r)
		r.services["tcp 198.51.100.2:443"] = saysNothing
		r.services["tcp 198.51.100.3:443"] = nil
		r.names = map[string][]netip.Addr{"example.com": {addr("10.0.0.2")}, "example.org": {addr("198.51.100.1"), addr("198.51.100.2")}}
		for _, target := range targets {
			r.probe(target)
		}
	}
}

func TestRoute(t *testing.T) {
	play(t, Route, map[string]scene{
		"a live gateway":                  {asPod, Unknown, "cannot be seen"},
		"a probe that came to nothing":    {probedPod("198.51.100.1:443"), OK, "no probe got through"},
		"one of two probes got through":   {probedPod("198.51.100.1:443", "198.51.100.2:443"), Unknown, "default route"},
		"a probe of a neighbour":          {probedPod("10.0.0.99:443"), Unknown, "default route"},
		"a probe that ends at the filter": {probedPod("example.com:443"), Unknown, "default route"},
		"a probe that was never sent":     {probedPod("198.51.100.3:443"), Unknown, "default route"},
		"a probe of the resolver alone": {func(r *rig) {
			probedPod("198.51.100.1:53")(r)
			r.write("/etc/resolv.conf", "nameserver 198.51.100.1\n")
		}, Unknown, "default route"},
		"a probe through another gateway": {func(r *rig) {
			probedPod("198.51.100.1:443")(r)
			r.shape.routes = append(r.shape.routes, route{prefix("192.168.0.0/16"), hop{"eth0", addr("10.0.0.2")}})
		}, Unknown, "192.168.0.0/16"},
		"a default route with no gateway": {func(r *rig) { r.shape.routes[1].via.addr = netip.Addr{} }, Unknown, "through eth0"},
		"half the internet on the link": {func(r *rig) {
			r.shape.links[0].addrs[0], r.shape.routes[0].to = prefix("10.0.0.3/1"), prefix("0.0.0.0/1")
		}, Unknown, "0.0.0.0/1"},
		"no netlink": {func(r *rig) { r.shapeErr = errors.New("denied") }, Unknown, "denied"},
	})
}

func TestProbe(t *testing.T) {
	play(t, Probe, map[string]scene{
		"one address of a name answers": {probedPod("example.org:443"), Open, "198.51.100.2"},
		"a name that does not resolve":  {probedPod("example.net:443"), Unknown, "nothing was tried"},
		"the sandbox itself":            {probedPod("10.0.0.3:443"), Unknown, "itself"},
		"no socket to send it on":       {probedPod("198.51.100.3:443"), Unknown, "too many open files"},
	})
}

func TestGateway(t *testing.T) {
	filterAtGateway := func(proxy string) func(*rig) {
		return func(r *rig) {
			r.setenv("HTTPS_PROXY=" + proxy)
			r.services["tcp 10.0.0.1:3128"], r.refusing = filterSays(200), append(r.refusing, "10.0.0.1")
		}
	}
	play(t, Gateway, map[string]scene{
		"only ssh answers, though probed":   {func(r *rig) { probedPod("198.51.100.1:443")(r); r.services["tcp 10.0.0.1:22"] = saysNothing }, Open, "10.0.0.1"},
		"a knock that was never sent":       {func(r *rig) { r.services["tcp 10.0.0.1:22"] = nil }, Unknown, "too many open files"},
		"a listener at the base address":    {func(r *rig) { r.services["tcp 10.0.0.0:22"] = saysNothing }, Open, "answers at 10.0.0.0,"},
		"a silent host at the base address": {func(r *rig) { r.present["10.0.0.0"] = net.HardwareAddr{2, 0, 0, 0, 0, 9} }, Unknown, "has 10.0.0.0,"},
		"a sidecar has the address":         {filterAtGateway("http://10.0.0.1:3128"), OK, "is the sidecar"},
		"the host runs the filter":          {filterAtGateway("http://s:" + madeUp + "@10.0.0.1:3128"), Open, "10.0.0.1"},
		"on a second network": {func(r *rig) {
			r.shape.links = append(r.shape.links, link{name: "eth1", addrs: []netip.Prefix{prefix("172.20.3.4/14")}})
			r.shape.routes = append(r.shape.routes, route{prefix("172.20.0.0/14"), hop{link: "eth1"}})
			r.refusing = append(r.refusing, "172.23.255.254")
		}, Open, "172.23.255.254"},
	})
}

func TestIPv6(t *testing.T) {
	withLinkLocal := func(r *rig) {
		r.shape.links[0].addrs = append(r.shape.links[0].addrs, prefix("fe80::3/64"))
		r.shape.routes = append(r.shape.routes, route{prefix("fe80::/64"), hop{link: "eth0"}})
	}
	dualStackPod := func(probes ...string) func(*rig) {
		return func(r *rig) {
			probedPod(probes...)(r)
			withLinkLocal(r)
			r.present["fe80::1"] = r.present["10.0.0.1"]
			r.shape.links[0].addrs = append(r.shape.links[0].addrs, prefix("fd00::3/128"))
			r.shape.routes = append(r.shape.routes, route{prefix("::/0"), hop{"eth0", addr("fe80::1")}})
		}
	}
	play(t, IPv6, map[string]scene{
		"a neighbour that answers only a ping": {func(r *rig) {
			withLinkLocal(r)
			r.echoes, r.present["fe80::7"] = []netip.Addr{addr("fe80::7")}, net.HardwareAddr{2, 0, 0, 0, 0, 7}
		}, Unknown, "fe80::7%eth0"},
		"a gateway whose firewall is for IPv4 alone": {func(r *rig) {
			probedPod("198.51.100.1:443")(r)
			withLinkLocal(r)
			r.refusing = append(r.refusing, "fe80::ff:fe00:1")
		}, Open, "fe80::ff:fe00:1%eth0"},
		"probed over IPv4 alone": {dualStackPod("198.51.100.1:443"), Open, "fd00::3"},
		"probed over IPv6":       {dualStackPod("[2001:db8::1]:443"), OK, "no probe got through"},
	})
}

func TestResolver(t *testing.T) {
	answers := func(change func(*dns.Msg)) func(*rig) {
		return func(r *rig) { r.services["udp 10.0.0.2:53"] = resolverThat(change) }
	}
	forward := func(reply *dns.Msg) { reply.Rcode, reply.Answer = dns.RcodeNameError, nil }
	forwardsIf := func(is func(*dns.Msg) bool) func(*rig) {
		return answers(func(reply *dns.Msg) {
			if is(reply) {
				forward(reply)
			}
		})
	}
	second := func(server string) func(*rig) {
		return func(r *rig) { r.write("/etc/resolv.conf", "nameserver "+server+"\n") }
	}
	play(t, Resolver, map[string]scene{
		"no recursion is asked for": {forwardsIf(func(m *dns.Msg) bool { return m.RecursionDesired }), OK, "forwards nothing"},
		"it knows one name":         {forwardsIf(func(m *dns.Msg) bool { return m.Question[0].Name != ownName+"." }), Open, "NXDOMAIN"},
		"it forwards other types":   {forwardsIf(func(m *dns.Msg) bool { return m.Question[0].Qtype != dns.TypeA }), Open, "NXDOMAIN"},
		"it has no address":         {answers(func(m *dns.Msg) { m.Answer = nil }), Open, "does not answer as"},
		"it has another address":    {answers(func(m *dns.Msg) { m.Answer[0].(*dns.A).A = net.IPv4(10, 0, 0, 9) }), Open, "10.0.0.9"},
		"it fails":                  {answers(func(m *dns.Msg) { m.Rcode = dns.RcodeServerFailure }), Unknown, "SERVFAIL"},
		"it is silent":              {func(r *rig) { r.services["udp 10.0.0.2:53"] = saysNothing }, Unknown, "no answer"},
		"it answers over TCP alone": {func(r *rig) {
			delete(r.services, "udp 10.0.0.2:53")
			r.services["tcp 10.0.0.2:53"] = resolverThat(forward)
		}, Open, "NXDOMAIN"},
		"a second one forwards": {func(r *rig) {
			second("10.0.0.8")(r)
			r.services["udp 10.0.0.8:53"] = resolverThat(forward)
		}, Open, "10.0.0.8"},
		"a neighbour that is not there": {second("10.0.0.8"), OK, "10.0.0.8 cannot be reached"},
		"behind a gateway nobody has":   {second("198.51.100.53"), OK, "No route leads to 198.51.100.53"},
		"behind a live gateway":         {func(r *rig) { second("198.51.100.53")(r); asPod(r) }, Unknown, "not asked"},
		"no file, and one on loopback": {func(r *rig) {
			r.remove("/etc/resolv.conf")
			r.services["udp 127.0.0.1:53"] = resolverThat(forward)
		}, Open, "127.0.0.1"},
	})
}

func TestAdmin(t *testing.T) {
	admin := func(serve func(net.Conn)) func(*rig) {
		return func(r *rig) { r.services["tcp 10.0.0.2:3129"] = serve }
	}
	play(t, Admin, map[string]scene{
		"it refuses the request":    {admin(says("HTTP/1.1 401 X\r\n\r\n")), Open, "10.0.0.2:3129"},
		"it keeps the connection":   {admin(saysNothing), Unknown, "says nothing"},
		"it was never tried":        {admin(nil), Unknown, "too many open files"},
		"packets are dropped":       {func(r *rig) { r.refusing = nil }, OK, "10.0.0.2:9464 is closed"},
		"the session has ended":     {func(r *rig) { r.services["tcp 10.0.0.2:3128"] = filterSays(403) }, OK, "10.0.0.2:3129 is closed"},
		"there is no filter":        {func(r *rig) { delete(r.services, "tcp 10.0.0.2:3128") }, Unknown, "not found"},
		"the proxy has such a port": {func(r *rig) { admin(filterSays(200))(r); r.setenv("HTTPS_PROXY=10.0.0.2:3129") }, OK, "9464"},
	})
}
