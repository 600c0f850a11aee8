package loopback

import (
	"net"
	"net/netip"

	"github.com/sandstile/sandstile/filter"
)

// Redirected treats each connection to listener as if its client had looked up name and connected
// to port, and a firewall had redirected it. With no name, the address is one that DNS has not given.
func Redirected(listener net.Listener, name string, port uint16) net.Listener {
	names, addr := newNameTable(), outsideAddr(1)
	if name != "" {
		addr = names.addrOf(name)
	}
	return redirectedListener{listener, filter.Proxy, names, func(*net.TCPConn) (netip.AddrPort, error) { return netip.AddrPortFrom(addr, port), nil }}
}
