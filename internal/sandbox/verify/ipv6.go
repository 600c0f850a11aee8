//go:build linux

package verify

import (
	"context"
	"net"
	"net/netip"
	"slices"
)

const (
	fixIPv6        = "Start the command with sandstile exec, which denies IPv6 sockets, or set the sandbox's sysctl net.ipv6.conf.all.disable_ipv6=1."
	fixIPv6OrProbe = fixIPv6 + " If a firewall closes it instead, show that with --probe and an outside [ADDRESS]:PORT."
	fixLinkOrProbe = fixIPv6 + " If a firewall closes the link instead, show that with --probe and an outside ADDRESS:PORT."
)

// maxNeighbours is how many on one link are knocked at.
const maxNeighbours = 32

func (s *sandbox) checkIPv6(ctx context.Context) []finding {
	l, err := s.layout()
	if err != nil {
		return []finding{unseen("the network", err)}
	}
	if l.deniesIPv6 {
		return []finding{closed("This process, and all that it starts, can make no IPv6 socket.")}
	}
	findings := slices.Concat(each(l.links, func(k link) []finding { return s.judgeIPv6Link(ctx, l, k) })...)
	findings = append(findings, s.judgeRoutes(ctx, l, version6, fixIPv6OrProbe)...)
	if len(findings) == 0 {
		return []finding{closed("The sandbox has no IPv6 address or route.")}
	}
	return findings
}

func (s *sandbox) judgeIPv6Link(ctx context.Context, l layout, k link) (findings []finding) {
	if !k.hasIPv6() {
		return nil
	}
	for _, own := range k.addrs {
		probed := func(end deadEnd) bool { return end.family == version6 }
		if addr := own.Addr(); addr.Is6() && !addr.IsLinkLocalUnicast() && !slices.ContainsFunc(s.deadEnds(), probed) {
			findings = append(findings, open(fixIPv6OrProbe, "%s has the routable address %s.", k.name, addr))
		}
	}

	// A bridge has a link-local address even when it has no other, and no route names it.
	neighbours := slices.DeleteFunc(s.gateways(l, version6), func(gateway hop) bool { return gateway.link != k.name })
	echoed, err := s.whoIsOn(ctx, k)
	if err != nil { // a probe is no substitute, since a firewall that stops it often ignores link-local addresses
		findings = append(findings, unknown(fixIPv6+" Or allow ping, with the sysctl net.ipv4.ping_group_range.",
			"Cannot ask who is on %s: %v.", k.name, err))
	}
	if len(echoed) > maxNeighbours {
		findings = append(findings, unknown(fixIPv6, "%d hosts are on %s, too many to try.", len(echoed), k.name))
		echoed = echoed[:maxNeighbours]
	}
	neighbours = append(neighbours, echoed...)
	for _, gateway := range s.gateways(l, version4) { // whose firewall may be for IPv4 alone
		if addr, ok := linkLocalOf(s.sight(ctx, gateway).linkAddress); ok && gateway.link == k.name {
			neighbours = append(neighbours, hop{k.name, addr})
		}
	}
	for _, f := range each(distinct(neighbours), func(neighbour hop) finding {
		return s.judgeNeighbour(ctx, neighbour, fixIPv6, fixLinkOrProbe)
	}) {
		if f.verdict != OK {
			findings = append(findings, f)
		}
	}
	return append(findings, closed("No host but the sidecar answers over IPv6 on %s.", k.name))
}

// An echo is what came of a ping to all on a link.
type echo struct {
	neighbours []hop
	err        error
}

func (s *sandbox) whoIsOn(ctx context.Context, k link) ([]hop, error) {
	e := s.echoes.get(k.name, func() echo {
		addrs, err := s.network.echo(ctx, k.name)
		var neighbours []hop
		for _, addr := range addrs {
			neighbours = append(neighbours, hop{k.name, addr})
		}
		return echo{neighbours, err}
	})
	return e.neighbours, e.err
}

// linkLocalOf returns the address that Linux gives an interface by default (RFC 4291, appendix A).
func linkLocalOf(mac net.HardwareAddr) (netip.Addr, bool) {
	if len(mac) != 6 {
		return netip.Addr{}, false
	}
	return netip.AddrFrom16([16]byte{0xfe, 0x80, 8: mac[0] ^ 2, mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5]}), true
}
