//go:build linux

package verify

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"time"
)

// A network is the sandbox's network as an unprivileged user sees it. Tests use a fake, so that they
// never touch the machine's network.
type network interface {
	topology() (topology, error)
	// routeTo returns the next hop for addr, without sending anything. It fails with errNoRoute or
	// errOwnAddress if packets for addr would not leave the sandbox.
	routeTo(addr netip.Addr) (hop, error)
	// macAddress returns the MAC address that the kernel learned when it last sent to a neighbour.
	// It fails with errNoNeighbour if the kernel asked for it and got no answer.
	macAddress(neighbour hop) (net.HardwareAddr, error)
	// pingAllNodes returns the other hosts on a link that answer a ping to all IPv6 nodes.
	pingAllNodes(ctx context.Context, link string) ([]netip.Addr, error)
	// dial connects to an address. It fails with errRejected if ICMP rejected a TCP connection.
	dial(ctx context.Context, protocol string, to netip.AddrPort, sc scope) (net.Conn, error)
	// lookup resolves a name as other programs do, but uses only the servers that mayQuery accepts.
	lookup(ctx context.Context, name string, mayQuery func(netip.Addr) bool) ([]netip.Addr, error)
}

// A scope limits how far packets may travel.
type scope int

const (
	scopeLink   scope = iota // hop limit 1, which no router forwards
	scopeRouted              // the default hop limit
)

// A topology holds the interfaces that are up, except loopback, and their routes from every table.
type topology struct {
	links  []link
	routes []route
	// deniesIPv6 is set if this process cannot create IPv6 sockets. The links and routes are then
	// limited to IPv4.
	deniesIPv6 bool
}

// A link is a network interface.
type link struct {
	name   string
	addrs  []netip.Prefix
	tunnel bool // point-to-point or without ARP, and so without neighbours
}

func (iface link) hasIPv6() bool {
	return slices.ContainsFunc(iface.addrs, func(own netip.Prefix) bool { return own.Addr().Is6() })
}

type route struct {
	to  netip.Prefix
	via hop
}

// A hop is where a packet goes next: a neighbour on a link, or just the link if addr is not set.
type hop struct {
	link string
	addr netip.Addr
}

func (h hop) String() string {
	if !h.addr.IsValid() {
		return h.link
	}
	return h.zonedAddr().String()
}

// zonedAddr returns the hop's address, with the link as its zone if it is link-local.
func (h hop) zonedAddr() netip.Addr {
	if h.addr.IsLinkLocalUnicast() {
		return h.addr.WithZone(h.link)
	}
	return h.addr
}

// minNetworkBits is the shortest prefix that counts as the sandbox's own network. Without this limit,
// an address such as 10.0.0.3/1 would make half the internet a neighbour.
const minNetworkBits = 8

// isOnLink reports whether a route has no gateway and leads only to neighbours.
func (topo topology) isOnLink(r route) bool {
	i := slices.IndexFunc(topo.links, func(iface link) bool { return iface.name == r.via.link })
	if i < 0 || topo.links[i].tunnel || r.via.addr.IsValid() {
		return false
	}
	if r.to.Addr().Is6() && r.to.Addr().IsLinkLocalUnicast() {
		return true
	}
	// The route must lie within one of the link's networks, or be a host route to a gateway.
	isGateway := func(other route) bool { return other.via == hop{r.via.link, r.to.Addr()} }
	covers := func(own netip.Prefix) bool {
		return minNetworkBits <= own.Bits() && own.Bits() <= r.to.Bits() && own.Contains(r.to.Addr())
	}
	return slices.ContainsFunc(topo.links[i].addrs, covers) || r.to.IsSingleIP() && slices.ContainsFunc(topo.routes, isGateway)
}

// A family is IPv4 or IPv6.
type family int

const (
	familyIPv4 family = 4
	familyIPv6 family = 6
)

func addrFamily(addr netip.Addr) family {
	if addr.Is4() {
		return familyIPv4
	}
	return familyIPv6
}

func (sc scope) timeout() time.Duration {
	if sc == scopeLink {
		return linkTimeout
	}
	return routedTimeout
}
