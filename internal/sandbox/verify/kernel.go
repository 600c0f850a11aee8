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

// kernel is the real network. This file reads it through netlink, which unlike /proc
// shows every routing table and the IPv6 neighbours.
type kernel struct{}

func (kernel) layout() (l layout, err error) {
	devices, err := netlink.LinkList()
	if err != nil {
		return layout{}, err
	}
	families, addrFamily := []int{netlink.FAMILY_V4, netlink.FAMILY_V6}, netlink.FAMILY_ALL
	if l.deniesIPv6 = deniesIPv6(); l.deniesIPv6 {
		families, addrFamily = []int{netlink.FAMILY_V4}, netlink.FAMILY_V4
	}
	names := map[int]string{}
	for _, device := range devices {
		attrs := device.Attrs()
		if attrs.Flags&net.FlagUp == 0 || attrs.Flags&net.FlagLoopback != 0 {
			continue
		}
		addrs, err := netlink.AddrList(device, addrFamily)
		if err != nil {
			return layout{}, err
		}
		k := link{name: attrs.Name, tunnel: attrs.RawFlags&(unix.IFF_NOARP|unix.IFF_POINTOPOINT) != 0}
		for _, addr := range addrs {
			k.addrs = append(k.addrs, prefixOf(addr.IPNet))
		}
		l.links, names[attrs.Index] = append(l.links, k), attrs.Name
	}

	for _, f := range families {
		routes, err := netlink.RouteListFiltered(f, &netlink.Route{Table: unix.RT_TABLE_UNSPEC}, netlink.RT_FILTER_TABLE)
		if err != nil {
			return layout{}, err
		}
		for _, r := range routes {
			to := prefixOf(r.Dst)
			isIPv6Multicast := to.Addr().Is6() && to.Addr().IsMulticast() // old kernels call that route unicast
			if r.Type != unix.RTN_UNICAST || isIPv6Multicast {
				continue
			}
			for _, next := range nextHops(r) {
				if name, ok := names[next.LinkIndex]; ok {
					l.routes = append(l.routes, route{to, hop{name, gatewayOf(next)}})
				} else if next.LinkIndex == 0 {
					l.routes = append(l.routes, route{to, hop{link: "a next hop that the kernel does not list"}})
				}
			}
		}
	}
	return l, nil
}

// deniesIPv6 reports whether both ways to an IPv6 socket are closed, as they are under sandstile exec.
func deniesIPv6() bool {
	socket, err := unix.Socket(unix.AF_INET6, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		_ = unix.Close(socket)
	}
	if !errors.Is(err, unix.EAFNOSUPPORT) {
		return false
	}
	_, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, 0, 0, 0) // where io_uring is allowed, these arguments give EFAULT
	return errno == unix.ENOSYS || errno == unix.EPERM
}

func (kernel) routeTo(addr netip.Addr) (hop, error) {
	routes, err := netlink.RouteGetWithOptions(addr.AsSlice(), &netlink.RouteGetOptions{Oif: addr.Zone()})
	// The last two are for routes of the types prohibit and blackhole.
	if errno, ok := errors.AsType[unix.Errno](err); ok && slices.Contains([]unix.Errno{unix.ENETUNREACH, unix.EHOSTUNREACH, unix.EACCES, unix.EINVAL}, errno) {
		return hop{}, errNoRoute
	}
	switch {
	case err != nil:
		return hop{}, err
	case len(routes) == 0:
		return hop{}, errors.New("the kernel names no route")
	case routes[0].Type == unix.RTN_LOCAL:
		return hop{}, errOwnAddress
	case routes[0].Type == unix.RTN_BROADCAST: // no connection can be made to it; before Linux 5.14 a network's base address is one
		return hop{}, errNoRoute
	}
	next := nextHops(routes[0])[0]
	device, err := netlink.LinkByIndex(next.LinkIndex)
	if err != nil {
		return hop{}, err
	}
	return hop{device.Attrs().Name, gatewayOf(next)}, nil
}

func (kernel) linkAddress(neighbour hop) (net.HardwareAddr, error) {
	device, err := netlink.LinkByName(neighbour.link)
	if err != nil {
		return nil, err
	}
	if device.Attrs().RawFlags&(unix.IFF_NOARP|unix.IFF_POINTOPOINT) != 0 {
		return nil, nil // whoever is at the other end takes all
	}
	entries, err := netlink.NeighList(device.Attrs().Index, netlink.FAMILY_ALL)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(entries, func(entry netlink.Neigh) bool { return addrOf(entry.IP) == neighbour.addr })
	switch {
	case i < 0 || entries[i].State == netlink.NUD_NONE:
		return nil, errors.New("the kernel has not asked for it")
	case entries[i].State&(netlink.NUD_INCOMPLETE|netlink.NUD_FAILED) != 0:
		return nil, errNobody
	}
	return entries[i].HardwareAddr, nil
}

func nextHops(r netlink.Route) []*netlink.NexthopInfo {
	if len(r.MultiPath) > 0 {
		return r.MultiPath
	}
	return []*netlink.NexthopInfo{{LinkIndex: r.LinkIndex, Gw: r.Gw, Via: r.Via}}
}

func gatewayOf(next *netlink.NexthopInfo) netip.Addr {
	if via, ok := next.Via.(*netlink.Via); ok { // an IPv4 route with an IPv6 gateway
		return addrOf(via.Addr)
	}
	return addrOf(next.Gw)
}

func prefixOf(network *net.IPNet) netip.Prefix {
	bits, length := network.Mask.Size()
	addr := addrOf(network.IP)
	if length == 8*net.IPv6len {
		addr = netip.AddrFrom16(addr.As16())
	}
	return netip.PrefixFrom(addr, bits)
}
