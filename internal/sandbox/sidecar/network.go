// Package sidecar has the parts that `sandstile serve` needs to run next to one sandbox. [Network]
// tells connections from the sandbox apart from all others, [DNSServer] answers the sandbox's queries, and
// [Export] is the shared folder from which the sandbox sets itself up.
package sidecar

import (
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
