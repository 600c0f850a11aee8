//go:build linux

package verify

import (
	"context"
	"net/netip"
	"slices"
)

const (
	fixNetwork = "Give the sandbox no network but that of `sandstile relay`, as the shipped Compose file does."
	fixOrProbe = fixNetwork + " If a firewall closes it instead, show that with --probe and an outside ADDRESS:PORT."
)

// checkGateway looks for the host at the addresses that a bridge or a router has.
func (s *sandbox) checkGateway(ctx context.Context) []finding {
	l, err := s.layout()
	if err != nil {
		return []finding{unseen("the network", err)}
	}
	gateways := s.gateways(l, version4)
	if len(gateways) == 0 {
		return []finding{closed("The sandbox's network has no address for a gateway.")}
	}
	return each(gateways, func(gateway hop) finding {
		return s.judgeNeighbour(ctx, gateway, fixNetwork+" If that is another container, give it another address.", fixOrProbe)
	})
}

// gateways returns those of the routes, and both ends of each network: an internal
// network may have no route that names its bridge.
func (s *sandbox) gateways(l layout, f family) (gateways []hop) {
	for _, r := range l.routes {
		if r.via.addr.IsValid() && familyOf(r.via.addr) == f {
			gateways = append(gateways, r.via)
		}
	}
	for _, k := range l.links {
		for _, own := range k.addrs {
			if familyOf(own.Addr()) != f {
				continue
			}
			for _, addr := range endsOf(own) {
				if where, neighbour := s.locate(hop{k.name, addr}.zoned()); where == nextDoor {
					gateways = append(gateways, neighbour)
				}
			}
		}
	}
	return distinct(gateways)
}

// endsOf returns the first address after the base. In IPv4 it adds the last address, and
// the base itself, which some desktop engines give to the host.
func endsOf(network netip.Prefix) []netip.Addr {
	base := network.Masked().Addr()
	switch spare := base.BitLen() - network.Bits(); {
	case spare == 0:
		return nil
	case spare == 1: // RFC 3021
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

func (s *sandbox) judgeNeighbour(ctx context.Context, neighbour hop, fixAnswering, fixSilent string) finding {
	switch seen := s.sight(ctx, neighbour); seen.presence {
	case absent:
		return closed("Nobody has %s.", neighbour)
	case sidecar:
		return closed("%s is the sidecar.", neighbour)
	case answering:
		return open(fixAnswering, "A host answers at %s, so its services can be reached.", neighbour)
	case silent:
		if s.isFirewalled(neighbour.link) {
			return closed("%s answers on none of the usual ports, and a probe shows a firewall.", neighbour)
		}
		return unknown(fixSilent, "A host has %s, and may answer on a port that was not tried.", neighbour)
	default:
		return unseen("who has "+neighbour.String(), seen.err)
	}
}

// isFirewalled reports whether a probe that left by a link came to nothing.
func (s *sandbox) isFirewalled(link string) bool {
	return slices.ContainsFunc(s.deadEnds(), func(end deadEnd) bool { return end.via.link == link })
}
