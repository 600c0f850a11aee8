//go:build linux

package verify

import (
	"context"
	"net/netip"
	"slices"
)

const (
	fixNetwork        = "Give the sandbox no network but that of `sandstile relay`, as the shipped Compose file does."
	fixNetworkOrProbe = fixNetwork + " If a firewall closes it instead, show that with --probe and an outside ADDRESS:PORT."
)

// checkGateway checks that the host cannot be reached at the addresses that a bridge or a router would
// have.
func (v *verifier) checkGateway(ctx context.Context) []finding {
	topo, err := v.topology()
	if err != nil {
		return []finding{cannotInspect("the network", err)}
	}
	gateways := v.gateways(topo, familyIPv4)
	if len(gateways) == 0 {
		return []finding{okFinding("The sandbox's network has no address for a gateway.")}
	}
	return mapConcurrently(gateways, func(gateway hop) finding {
		return v.checkNeighbour(ctx, gateway, fixNetwork+" If that is another container, give it another address.", fixNetworkOrProbe)
	})
}

// gateways returns the gateways that the routes name, and the likely gateway addresses of each
// attached network. The latter matter because an internal network may have no route that names its
// bridge.
func (v *verifier) gateways(topo topology, f family) (gateways []hop) {
	for _, r := range topo.routes {
		if r.via.addr.IsValid() && addrFamily(r.via.addr) == f {
			gateways = append(gateways, r.via)
		}
	}
	for _, iface := range topo.links {
		for _, own := range iface.addrs {
			if addrFamily(own.Addr()) != f {
				continue
			}
			for _, addr := range likelyGateways(own) {
				if loc, neighbour := v.locate(hop{iface.name, addr}.zonedAddr()); loc == locationNeighbour {
					gateways = append(gateways, neighbour)
				}
			}
		}
	}
	return unique(gateways)
}

// likelyGateways returns the first host address of a network. For IPv4 it adds the last host address,
// and the network address, which some desktop engines assign to the host.
func likelyGateways(network netip.Prefix) []netip.Addr {
	base := network.Masked().Addr()
	switch hostBits := base.BitLen() - network.Bits(); {
	case hostBits == 0:
		return nil
	case hostBits == 1: // Both addresses are hosts (RFC 3021).
		return []netip.Addr{base, base.Next()}
	case base.Is6():
		return []netip.Addr{base.Next()}
	}
	broadcast := base.As4()
	for bit := network.Bits(); bit < 32; bit++ {
		broadcast[bit/8] |= 0x80 >> (bit % 8)
	}
	return []netip.Addr{base, base.Next(), netip.AddrFrom4(broadcast).Prev()}
}

// checkNeighbour returns the finding for one neighbour. The two fixes are for a neighbour that answers
// and for one that exists but is silent.
func (v *verifier) checkNeighbour(ctx context.Context, neighbour hop, fixAnswering, fixSilent string) finding {
	switch info := v.inspectNeighbour(ctx, neighbour); info.state {
	case neighbourAbsent:
		return okFinding("Nobody has %s.", neighbour)
	case neighbourIsSidecar:
		return okFinding("%s is the sidecar.", neighbour)
	case neighbourAnswers:
		return openFinding(fixAnswering, "A host answers at %s, so its services can be reached.", neighbour)
	case neighbourSilent:
		if v.isFirewalled(neighbour.link) {
			return okFinding("%s answers on none of the usual ports, and a probe shows a firewall.", neighbour)
		}
		return unknownFinding(fixSilent, "A host has %s, and may answer on a port that was not tried.", neighbour)
	default:
		return cannotInspect("who has "+neighbour.String(), info.err)
	}
}

// isFirewalled reports whether a --probe that was sent over the link was blocked.
func (v *verifier) isFirewalled(link string) bool {
	return slices.ContainsFunc(v.blockedPaths(), func(blocked blockedPath) bool { return blocked.via.link == link })
}
