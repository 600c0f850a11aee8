// Package sidecar has the parts that `sandstile serve` needs to run next to one sandbox. [Network]
// tells connections from the sandbox apart from all others, [DNSServer] answers the sandbox's queries, and
// [Export] is the shared folder from which the sandbox sets itself up.
package sidecar

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
)

// A Network is the set of addresses that sandboxes can have.
type Network []netip.Prefix

// Contains reports whether a sandbox may have the address.
func (n Network) Contains(addr netip.Addr) bool {
	addr = addr.Unmap().WithZone("")
	return slices.ContainsFunc(n, func(prefix netip.Prefix) bool { return prefix.Contains(addr) })
}

// HasLoopback reports whether a sandbox may be on this machine's loopback.
func (n Network) HasLoopback() bool {
	return slices.ContainsFunc(n, func(prefix netip.Prefix) bool { return prefix.Addr().IsLoopback() })
}

// AcceptSandboxes wraps a listener so that it accepts only sandboxes. It calls onDrop for each connection that
// it drops.
func (n Network) AcceptSandboxes(listener net.Listener, onDrop func(netip.Addr)) net.Listener {
	return filteredListener{listener, n.Contains, onDrop}
}

// RejectSandboxes wraps a listener so that it drops sandboxes, and calls onDrop for each. It also drops every
// peer with an IPv6 link-local address, because a sandbox has one without being assigned it.
func (n Network) RejectSandboxes(listener net.Listener, onDrop func(netip.Addr)) net.Listener {
	return filteredListener{listener, func(peer netip.Addr) bool {
		return peer.IsValid() && !n.Contains(peer) && (peer.Is4() || !peer.IsLinkLocalUnicast())
	}, onDrop}
}

// A filteredListener resets the connections of peers that it does not accept.
type filteredListener struct {
	net.Listener
	accepts func(netip.Addr) bool
	onDrop  func(netip.Addr)
}

func (l filteredListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		peer := peerAddr(conn.RemoteAddr())
		if l.accepts(peer) {
			return conn, nil
		}
		if tcp, ok := conn.(*net.TCPConn); ok {
			// A reset leaves no TIME_WAIT state in the kernel.
			_ = tcp.SetLinger(0)
		}
		_ = conn.Close()
		l.onDrop(peer)
	}
}

func peerAddr(addr net.Addr) netip.Addr {
	parsed, _ := netip.ParseAddrPort(addr.String())
	return parsed.Addr().Unmap()
}

// A Link holds this machine's addresses on one interface, each with its network's prefix length.
type Link []netip.Prefix

// LocalLinks returns this machine's links, without loopback and link-local addresses.
func LocalLinks() ([]Link, error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	links := make([]Link, len(interfaces))
	for i, iface := range interfaces {
		addrs, err := iface.Addrs()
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

// OnlyIPv4 returns the links that have IPv4 addresses, with their IPv6 addresses removed.
func OnlyIPv4(links []Link) (result []Link) {
	for _, link := range links {
		link = slices.DeleteFunc(slices.Clone(link), func(prefix netip.Prefix) bool { return prefix.Addr().Is6() })
		if len(link) > 0 {
			result = append(result, link)
		}
	}
	return result
}

// MatchingLinks returns the links that overlap n, in n's order. It fails if n covers only a part of such a
// link, for example its IPv4 but not its IPv6 network. A sandbox could take an address in the rest,
// and would then not be recognised as a sandbox.
func (n Network) MatchingLinks(links []Link) (matching []Link, err error) {
	for _, prefix := range n {
		for _, link := range links {
			added := slices.ContainsFunc(matching, func(l Link) bool { return slices.Equal(l, link) })
			if added || !slices.ContainsFunc(link, prefix.Overlaps) {
				continue
			}
			for _, part := range link {
				covers := func(p netip.Prefix) bool { return p.Bits() <= part.Bits() && p.Contains(part.Addr()) }
				if !slices.ContainsFunc(n, covers) {
					return nil, fmt.Errorf("the sandbox's network also has %s, from where it could reach the admin API: add that to sandbox_network", part.Masked())
				}
			}
			matching = append(matching, link)
		}
	}
	return matching, nil
}

// LinksForListener returns the links on which a listener can be reached, given the address that it is bound to.
func LinksForListener(bound netip.Addr, own []Link) []Link {
	if bound.IsUnspecified() {
		return own
	}
	return []Link{{netip.PrefixFrom(bound, bound.BitLen())}}
}
