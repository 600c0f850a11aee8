//go:build linux

package verify

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv6"
	"golang.org/x/sys/unix"
)

// This file holds all code in the package that opens a connection or sends a packet.

func (kernelNetwork) dial(ctx context.Context, protocol string, to netip.AddrPort, sc scope) (net.Conn, error) {
	level, hopLimitOption, errorQueueOption := unix.IPPROTO_IP, unix.IP_TTL, unix.IP_RECVERR
	if to.Addr().Is6() {
		level, hopLimitOption, errorQueueOption = unix.IPPROTO_IPV6, unix.IPV6_UNICAST_HOPS, unix.IPV6_RECVERR
	}
	// A reset from the target and an ICMP rejection from a firewall both appear as ECONNREFUSED. Only
	// the socket's error queue tells them apart. The dialer closes its socket when it fails, so a
	// duplicate is kept for reading that queue.
	socket := -1
	dialer := net.Dialer{Control: func(_, _ string, raw syscall.RawConn) (err error) {
		controlErr := raw.Control(func(fd uintptr) {
			if sc == scopeLink {
				err = unix.SetsockoptInt(int(fd), level, hopLimitOption, 1)
			}
			if protocol == "tcp" && socket < 0 && unix.SetsockoptInt(int(fd), level, errorQueueOption, 1) == nil {
				// If this fails, every refusal is attributed to the target.
				socket, _ = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0)
			}
		})
		if controlErr != nil || err != nil {
			// The errno is dropped, because classifyDial would take it for the network's answer.
			return errors.New("cannot limit how far packets go")
		}
		return nil
	}}
	conn, err := dialer.DialContext(ctx, protocol, to.String())
	if socket >= 0 {
		if errors.Is(err, unix.ECONNREFUSED) {
			_, _, _, _, queueErr := unix.Recvmsg(socket, make([]byte, 1), nil, unix.MSG_ERRQUEUE|unix.MSG_DONTWAIT)
			if queueErr == nil {
				err = errRejected
			}
		}
		_ = unix.Close(socket)
	}
	if syscallErr, ok := errors.AsType[*os.SyscallError](err); ok && syscallErr.Syscall == "socket" {
		// The errno is dropped, because nothing was sent.
		return nil, errors.New(syscallErr.Error())
	}
	return conn, err
}

func (n kernelNetwork) lookup(ctx context.Context, name string, mayQuery func(netip.Addr) bool) ([]netip.Addr, error) {
	resolver := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, protocol, address string) (net.Conn, error) {
		server, err := netip.ParseAddrPort(address)
		if err != nil || !mayQuery(server.Addr()) {
			return nil, errors.New("the server is outside the sandbox's network")
		}
		return n.dial(ctx, protocol, server, scopeRouted)
	}}
	addrs, err := resolver.LookupNetIP(ctx, "ip", name)
	for i := range addrs {
		addrs[i] = addrs[i].Unmap()
	}
	return unique(addrs), err
}

// pingAllNodes pings several times, because on a new link both ends may still be running duplicate
// address detection.
func (n kernelNetwork) pingAllNodes(ctx context.Context, link string) (others []netip.Addr, err error) {
	// This is an ICMP datagram socket, which needs no capability.
	conn, err := icmp.ListenPacket("udp6", "::")
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	request, err := (&icmp.Message{Type: ipv6.ICMPTypeEchoRequest, Body: &icmp.Echo{}}).Marshal(nil)
	if err != nil {
		return nil, err
	}
	const rounds = 5
	for range rounds {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		// Only the last round's write error is returned.
		_, err = conn.WriteTo(request, &net.UDPAddr{IP: net.IPv6linklocalallnodes, Zone: link})
		if err := conn.SetReadDeadline(time.Now().Add(linkTimeout / (rounds - 1))); err != nil {
			return nil, err
		}
		for {
			_, from, err := conn.ReadFrom(make([]byte, len(request)))
			if isTimeout(err) {
				break
			} else if err != nil {
				return nil, err
			}
			others = unique(append(others, toAddr(from.(*net.UDPAddr).IP)))
		}
	}
	return slices.DeleteFunc(others, func(addr netip.Addr) bool {
		_, err := n.routeTo(hop{link, addr}.zonedAddr())
		return errors.Is(err, errOwnAddress)
	}), err
}

func (fsys fileSystem) dialSocket(ctx context.Context, name string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "unix", fsys.realPath(name))
}
