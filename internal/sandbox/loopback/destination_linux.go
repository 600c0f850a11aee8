package loopback

import (
	"encoding/binary"
	"errors"
	"net"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/sandstile/sandstile/filter"
)

// A redirectedListener accepts the connections that the firewall sends to one of the filter's ports.
type redirectedListener struct {
	net.Listener
	protocol filter.Protocol
	names    *nameTable
	// destination returns the address that a client has connected to.
	destination func(*net.TCPConn) (netip.AddrPort, error)
}

// Accept returns the next connection in a form that suits the listener's protocol. It resets those
// to an address that stands for no name.
func (l redirectedListener) Accept() (net.Conn, error) {
	for {
		accepted, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		conn := accepted.(*net.TCPConn)
		to, err := l.destination(conn)
		name, known := l.names.nameOf(to.Addr())
		switch {
		case err != nil, !known && to.Addr() != FilterAddr:
			_ = conn.SetLinger(0)
			_ = conn.Close()
		case known && l.protocol == filter.Proxy:
			return newSOCKSConn(conn, socksRequest(name, to.Port())), nil
		default: // The client names its target itself.
			return conn, nil
		}
	}
}

// originalDestination returns a connection's destination from before the firewall changed it.
func originalDestination(conn *net.TCPConn) (netip.AddrPort, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return netip.AddrPort{}, err
	}
	// The option's value is a sockaddr_in. Package unix has no getter for that, but this one has room for it.
	var value *unix.IPv6Mreq
	var errOption error
	err = raw.Control(func(fd uintptr) {
		value, errOption = unix.GetsockoptIPv6Mreq(int(fd), unix.SOL_IP, unix.SO_ORIGINAL_DST)
	})
	if err := errors.Join(err, errOption); err != nil {
		return netip.AddrPort{}, err
	}
	port, addr := value.Multiaddr[2:4], value.Multiaddr[4:8]
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte(addr)), binary.BigEndian.Uint16(port)), nil
}
