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

// maxNeighbours is how many neighbours are probed on one link.
const maxNeighbours = 32

// checkIPv6 checks that IPv6 offers no way out, neither by a route nor through a link-local neighbour.
func (v *verifier) checkIPv6(ctx context.Context) []finding {
	topo, err := v.topology()
	if err != nil {
		return []finding{cannotInspect("the network", err)}
	}
	if topo.deniesIPv6 {
		return []finding{okFinding("This process, and all that it starts, can make no IPv6 socket.")}
	}
	findings := slices.Concat(mapConcurrently(topo.links, func(iface link) []finding { return v.checkIPv6Link(ctx, topo, iface) })...)
	findings = append(findings, v.checkRoutes(ctx, topo, familyIPv6, fixIPv6OrProbe)...)
	if len(findings) == 0 {
		return []finding{okFinding("The sandbox has no IPv6 address or route.")}
	}
	return findings
}

// checkIPv6Link checks the IPv6 addresses and the neighbours of one interface.
func (v *verifier) checkIPv6Link(ctx context.Context, topo topology, iface link) (findings []finding) {
	if !iface.hasIPv6() {
		return nil
	}
	for _, own := range iface.addrs {
		isIPv6 := func(blocked blockedPath) bool { return blocked.family == familyIPv6 }
		if addr := own.Addr(); addr.Is6() && !addr.IsLinkLocalUnicast() && !slices.ContainsFunc(v.blockedPaths(), isIPv6) {
			findings = append(findings, openFinding(fixIPv6OrProbe, "%s has the routable address %s.", iface.name, addr))
		}
	}

	// A bridge has a link-local address even when it has no other, and no route names it.
	neighbours := slices.DeleteFunc(v.gateways(topo, familyIPv6), func(gateway hop) bool { return gateway.link != iface.name })
	pinged, err := v.ipv6Neighbours(ctx, iface)
	// A --probe cannot replace the ping, because a firewall that blocks the probe often ignores
	// link-local addresses.
	if err != nil {
		findings = append(findings, unknownFinding(fixIPv6+" Or allow ping, with the sysctl net.ipv4.ping_group_range.",
			"Cannot ask who is on %s: %v.", iface.name, err))
	}
	if len(pinged) > maxNeighbours {
		findings = append(findings, unknownFinding(fixIPv6, "%d hosts are on %s, too many to try.", len(pinged), iface.name))
		pinged = pinged[:maxNeighbours]
	}
	neighbours = append(neighbours, pinged...)
	// An IPv4 gateway may have a firewall only for IPv4, so its link-local address is tried too.
	for _, gateway := range v.gateways(topo, familyIPv4) {
		if addr, ok := linkLocalFromMAC(v.inspectNeighbour(ctx, gateway).mac); ok && gateway.link == iface.name {
			neighbours = append(neighbours, hop{iface.name, addr})
		}
	}
	perNeighbour := mapConcurrently(unique(neighbours), func(neighbour hop) finding {
		return v.checkNeighbour(ctx, neighbour, fixIPv6, fixLinkOrProbe)
	})
	for _, f := range perNeighbour {
		if f.verdict != OK {
			findings = append(findings, f)
		}
	}
	return append(findings, okFinding("No host but the sidecar answers over IPv6 on %s.", iface.name))
}

// A pingResult holds the answers to a ping of all nodes on a link.
type pingResult struct {
	neighbours []hop
	err        error
}

// ipv6Neighbours returns the hosts that answer a ping on an interface. It pings each interface only
// once.
func (v *verifier) ipv6Neighbours(ctx context.Context, iface link) ([]hop, error) {
	result := v.pings.get(iface.name, func() pingResult {
		addrs, err := v.network.pingAllNodes(ctx, iface.name)
		var neighbours []hop
		for _, addr := range addrs {
			neighbours = append(neighbours, hop{iface.name, addr})
		}
		return pingResult{neighbours, err}
	})
	return result.neighbours, result.err
}

// linkLocalFromMAC returns the link-local address that Linux derives from a MAC address by default
// (RFC 4291, appendix A).
func linkLocalFromMAC(mac net.HardwareAddr) (netip.Addr, bool) {
	if len(mac) != 6 {
		return netip.Addr{}, false
	}
	return netip.AddrFrom16([16]byte{0xfe, 0x80, 8: mac[0] ^ 2, mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5]}), true
}
