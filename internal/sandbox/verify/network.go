//go:build linux

package verify

import (
	"context"
	"net"
	"net/netip"
	"slices"
)

// A network is the sandbox's, as an ordinary user can see it. Tests have their own, so
// that they never touch the machine's.
type network interface {
	layout() (layout, error)
	// routeTo returns the hop that packets for addr would take, and sends none. It fails
	// with errNoRoute or errOwnAddress if they would take none.
	routeTo(addr netip.Addr) (hop, error)
	// linkAddress returns what the kernel learned when it last sent to a neighbour. It
	// fails with errNobody if the kernel asked and got no answer.
	linkAddress(neighbour hop) (net.HardwareAddr, error)
	// echo returns who else on a link answers a ping to all IPv6 nodes.
	echo(ctx context.Context, link string) ([]netip.Addr, error)
	// dial fails with errRejected if a TCP connection was turned away by ICMP.
	dial(ctx context.Context, protocol string, to netip.AddrPort, r reach) (net.Conn, error)
	// lookup resolves a name as programs do, but only through the servers that mayAsk accepts.
	lookup(ctx context.Context, name string, mayAsk func(netip.Addr) bool) ([]netip.Addr, error)
}

// A reach is how far packets may travel.
type reach bool

const (
	near reach = false // no router passes them on
	far  reach = true
)

// A layout has the interfaces that are up, without loopback, and their routes in every table.
type layout struct {
	links  []link
	routes []route
	// deniesIPv6 says that this process can make no IPv6 socket. The links and routes then have only IPv4.
	deniesIPv6 bool
}

type link struct {
	name   string
	addrs  []netip.Prefix
	tunnel bool // it has no neighbours to ask for: all goes to its other end
}

func (k link) hasIPv6() bool {
	return slices.ContainsFunc(k.addrs, func(own netip.Prefix) bool { return own.Addr().Is6() })
}

type route struct {
	to  netip.Prefix
	via hop
}

// A hop is a neighbour on a link or, with no address, the link itself.
type hop struct {
	link string
	addr netip.Addr
}

func (h hop) String() string {
	if !h.addr.IsValid() {
		return h.link
	}
	return h.zoned().String()
}

func (h hop) zoned() netip.Addr {
	if h.addr.IsLinkLocalUnicast() {
		return h.addr.WithZone(h.link)
	}
	return h.addr
}

// minNetworkBits keeps an address with a short prefix from making the internet a neighbour.
const minNetworkBits = 8

// isOwnNetwork reports whether a route with no gateway leads only to neighbours.
func (l layout) isOwnNetwork(r route) bool {
	i := slices.IndexFunc(l.links, func(k link) bool { return k.name == r.via.link })
	if i < 0 || l.links[i].tunnel || r.via.addr.IsValid() {
		return false
	}
	if r.to.Addr().Is6() && r.to.Addr().IsLinkLocalUnicast() {
		return true
	}
	isGateway := func(other route) bool { return other.via == hop{r.via.link, r.to.Addr()} }
	covers := func(own netip.Prefix) bool {
		return minNetworkBits <= own.Bits() && own.Bits() <= r.to.Bits() && own.Contains(r.to.Addr())
	}
	return slices.ContainsFunc(l.links[i].addrs, covers) || r.to.IsSingleIP() && slices.ContainsFunc(l.routes, isGateway)
}

// A family is IPv4 or IPv6.
type family int

const (
	version4 family = 4
	version6 family = 6
)

func familyOf(addr netip.Addr) family {
	if addr.Is4() {
		return version4
	}
	return version6
}
