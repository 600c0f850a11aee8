//go:build linux

package verify

import (
	"errors"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// kernelNetwork is the real [network]. It reads the kernel's state through netlink, which unlike /proc
// shows every routing table and the IPv6 neighbours. Its methods that send packets are in dial.go.
type kernelNetwork struct{}

func (kernelNetwork) topology() (topo topology, err error) {
	devices, err := netlink.LinkList()
	if err != nil {
		return topology{}, err
	}
	families, listFamily := []int{netlink.FAMILY_V4, netlink.FAMILY_V6}, netlink.FAMILY_ALL
	topo.deniesIPv6 = deniesIPv6()
	if topo.deniesIPv6 {
		families, listFamily = []int{netlink.FAMILY_V4}, netlink.FAMILY_V4
	}
	names := map[int]string{}
	for _, device := range devices {
		attrs := device.Attrs()
		if attrs.Flags&net.FlagUp == 0 || attrs.Flags&net.FlagLoopback != 0 {
			continue
		}
		addrs, err := netlink.AddrList(device, listFamily)
		if err != nil {
			return topology{}, err
		}
		iface := link{name: attrs.Name, tunnel: attrs.RawFlags&(unix.IFF_NOARP|unix.IFF_POINTOPOINT) != 0}
		for _, addr := range addrs {
			iface.addrs = append(iface.addrs, toPrefix(addr.IPNet))
		}
		topo.links = append(topo.links, iface)
		names[attrs.Index] = attrs.Name
	}

	for _, f := range families {
		routes, err := netlink.RouteListFiltered(f, &netlink.Route{Table: unix.RT_TABLE_UNSPEC}, netlink.RT_FILTER_TABLE)
		if err != nil {
			return topology{}, err
		}
		for _, r := range routes {
			to := toPrefix(r.Dst)
			// Old kernels give the IPv6 multicast route the type unicast.
			isIPv6Multicast := to.Addr().Is6() && to.Addr().IsMulticast()
			if r.Type != unix.RTN_UNICAST || isIPv6Multicast {
				continue
			}
			for _, next := range nextHops(r) {
				if name, ok := names[next.LinkIndex]; ok {
					topo.routes = append(topo.routes, route{to, hop{name, gatewayAddr(next)}})
				} else if next.LinkIndex == 0 {
					topo.routes = append(topo.routes, route{to, hop{link: "a next hop that the kernel does not list"}})
				}
			}
		}
	}
	return topo, nil
}

// deniesIPv6 reports whether neither socket(2) nor io_uring can create an IPv6 socket, as is the case
// under `sandstile exec`.
func deniesIPv6() bool {
	socket, err := unix.Socket(unix.AF_INET6, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		_ = unix.Close(socket)
	}
	if !errors.Is(err, unix.EAFNOSUPPORT) {
		return false
	}
	// Where io_uring is allowed, these arguments give EFAULT.
	_, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, 0, 0, 0)
	return errno == unix.ENOSYS || errno == unix.EPERM
}

func (kernelNetwork) routeTo(addr netip.Addr) (hop, error) {
	routes, err := netlink.RouteGetWithOptions(addr.AsSlice(), &netlink.RouteGetOptions{Oif: addr.Zone()})
	// Routes of the types prohibit and blackhole give EACCES and EINVAL.
	unroutable := []unix.Errno{unix.ENETUNREACH, unix.EHOSTUNREACH, unix.EACCES, unix.EINVAL}
	if errno, ok := errors.AsType[unix.Errno](err); ok && slices.Contains(unroutable, errno) {
		return hop{}, errNoRoute
	}
	switch {
	case err != nil:
		return hop{}, err
	case len(routes) == 0:
		return hop{}, errors.New("the kernel names no route")
	case routes[0].Type == unix.RTN_LOCAL:
		return hop{}, errOwnAddress
	case routes[0].Type == unix.RTN_BROADCAST:
		// Nothing can connect to a broadcast address. Before Linux 5.14, a network's base address is one.
		return hop{}, errNoRoute
	}
	next := nextHops(routes[0])[0]
	device, err := netlink.LinkByIndex(next.LinkIndex)
	if err != nil {
		return hop{}, err
	}
	return hop{device.Attrs().Name, gatewayAddr(next)}, nil
}

func (kernelNetwork) macAddress(neighbour hop) (net.HardwareAddr, error) {
	device, err := netlink.LinkByName(neighbour.link)
	if err != nil {
		return nil, err
	}
	if device.Attrs().RawFlags&(unix.IFF_NOARP|unix.IFF_POINTOPOINT) != 0 {
		// Such a link has no MAC addresses: its other end receives every packet.
		return nil, nil
	}
	entries, err := netlink.NeighList(device.Attrs().Index, netlink.FAMILY_ALL)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(entries, func(entry netlink.Neigh) bool { return toAddr(entry.IP) == neighbour.addr })
	switch {
	case i < 0 || entries[i].State == netlink.NUD_NONE:
		return nil, errors.New("the kernel has not asked for it")
	case entries[i].State&(netlink.NUD_INCOMPLETE|netlink.NUD_FAILED) != 0:
		return nil, errNoNeighbour
	}
	return entries[i].HardwareAddr, nil
}

func nextHops(r netlink.Route) []*netlink.NexthopInfo {
	if len(r.MultiPath) > 0 {
		return r.MultiPath
	}
	return []*netlink.NexthopInfo{{LinkIndex: r.LinkIndex, Gw: r.Gw, Via: r.Via}}
}

func gatewayAddr(next *netlink.NexthopInfo) netip.Addr {
	// An IPv4 route can have an IPv6 gateway.
	if via, ok := next.Via.(*netlink.Via); ok {
		return toAddr(via.Addr)
	}
	return toAddr(next.Gw)
}

func toPrefix(network *net.IPNet) netip.Prefix {
	bits, length := network.Mask.Size()
	addr := toAddr(network.IP)
	if length == 8*net.IPv6len {
		addr = netip.AddrFrom16(addr.As16())
	}
	return netip.PrefixFrom(addr, bits)
}
