// Package sidecar has what serve needs to stand beside one sandbox: the border of the
// sandbox's network, a DNS listener for it, and the export that sets it up.
package sidecar

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
)

// A Network is the addresses that sandboxes have.
type Network []netip.Prefix

// Has reports whether a sandbox may have the address.
func (n Network) Has(addr netip.Addr) bool {
	addr = addr.Unmap().WithZone("")
	return slices.ContainsFunc(n, func(prefix netip.Prefix) bool { return prefix.Contains(addr) })
}

// HasLoopback reports whether a sandbox may be on this machine's loopback.
func (n Network) HasLoopback() bool {
	return slices.ContainsFunc(n, func(prefix netip.Prefix) bool { return prefix.Addr().IsLoopback() })
}

// Inside returns a listener that drops all but sandboxes, and tells dropped of each.
func (n Network) Inside(listener net.Listener, dropped func(netip.Addr)) net.Listener {
	return gate{listener, n.Has, dropped}
}

// Outside returns a listener that drops sandboxes. That takes in any peer with an IPv6
// link-local address, which a sandbox has without being given one.
func (n Network) Outside(listener net.Listener, dropped func(netip.Addr)) net.Listener {
	return gate{listener, func(peer netip.Addr) bool {
		return peer.IsValid() && !n.Has(peer) && (peer.Is4() || !peer.IsLinkLocalUnicast())
	}, dropped}
}

type gate struct {
	net.Listener
	admits  func(netip.Addr) bool
	dropped func(netip.Addr)
}

func (g gate) Accept() (net.Conn, error) {
	for {
		conn, err := g.Listener.Accept()
		if err != nil {
			return nil, err
		}
		peer := addressOf(conn.RemoteAddr())
		if g.admits(peer) {
			return conn, nil
		}
		if tcp, ok := conn.(*net.TCPConn); ok {
			_ = tcp.SetLinger(0) // which leaves nothing of it in the kernel
		}
		_ = conn.Close()
		g.dropped(peer)
	}
}

func addressOf(addr net.Addr) netip.Addr {
	parsed, _ := netip.ParseAddrPort(addr.String())
	return parsed.Addr().Unmap()
}

// A Link is this machine's addresses on one interface, each with the length of its network.
type Link []netip.Prefix

// Links returns the machine's links, without loopback and link-local addresses.
func Links() ([]Link, error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	links := make([]Link, len(interfaces))
	for i, each := range interfaces {
		addrs, err := each.Addrs()
		if err != nil {
			return nil, err
		}
		for _, addr := range addrs {
			if prefix, err := netip.ParsePrefix(addr.String()); err == nil && prefix.Addr().IsGlobalUnicast() {
				links[i] = append(links[i], prefix)
			}
		}
	}
	return links, nil
}

// OnlyIPv4 returns the links that have IPv4 addresses, without their other addresses.
func OnlyIPv4(links []Link) (kept []Link) {
	for _, link := range links {
		if link = slices.DeleteFunc(slices.Clone(link), func(own netip.Prefix) bool { return own.Addr().Is6() }); len(link) > 0 {
			kept = append(kept, link)
		}
	}
	return kept
}

// Among returns the links that are on n, in n's order. It fails if n leaves out a part of
// one, such as its IPv6: a sandbox could take an address there, and pass for someone else.
func (n Network) Among(links []Link) (own []Link, err error) {
	for _, prefix := range n {
		for _, link := range links {
			if !slices.ContainsFunc(link, prefix.Overlaps) || slices.ContainsFunc(own, func(l Link) bool { return slices.Equal(l, link) }) {
				continue
			}
			for _, part := range link {
				if !slices.ContainsFunc(n, func(p netip.Prefix) bool { return p.Bits() <= part.Bits() && p.Contains(part.Addr()) }) {
					return nil, fmt.Errorf("the sandbox's network also has %s, from where it could reach the admin API: add that to sandbox_network", part.Masked())
				}
			}
			own = append(own, link)
		}
	}
	return own, nil
}
