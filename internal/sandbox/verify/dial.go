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

func (kernel) dial(ctx context.Context, protocol string, to netip.AddrPort, r reach) (net.Conn, error) {
	level, hopLimit, keepErrors := unix.IPPROTO_IP, unix.IP_TTL, unix.IP_RECVERR
	if to.Addr().Is6() {
		level, hopLimit, keepErrors = unix.IPPROTO_IPV6, unix.IPV6_UNICAST_HOPS, unix.IPV6_RECVERR
	}
	// The target's reset and a firewall's ICMP both come as ECONNREFUSED. Only the
	// socket's queue of errors tells them apart, so a copy outlives the failed dial.
	socket := -1
	dialer := net.Dialer{Control: func(_, _ string, raw syscall.RawConn) (err error) {
		controlErr := raw.Control(func(fd uintptr) {
			if r == near {
				err = unix.SetsockoptInt(int(fd), level, hopLimit, 1)
			}
			if protocol == "tcp" && socket < 0 && unix.SetsockoptInt(int(fd), level, keepErrors, 1) == nil {
				socket, _ = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) // without it, a refusal is the target's
			}
		})
		if err = errors.Join(controlErr, err); err != nil {
			return errors.New("cannot limit how far packets go") // no errno, which would pass for the network's
		}
		return nil
	}}
	conn, err := dialer.DialContext(ctx, protocol, to.String())
	if socket >= 0 {
		if errors.Is(err, unix.ECONNREFUSED) {
			if _, _, _, _, none := unix.Recvmsg(socket, make([]byte, 1), nil, unix.MSG_ERRQUEUE|unix.MSG_DONTWAIT); none == nil {
				err = errRejected
			}
		}
		_ = unix.Close(socket)
	}
	if syscallErr, ok := errors.AsType[*os.SyscallError](err); ok && syscallErr.Syscall == "socket" {
		return nil, errors.New(syscallErr.Error()) // nothing was sent, whatever the errno
	}
	return conn, err
}

func (k kernel) lookup(ctx context.Context, name string, mayAsk func(netip.Addr) bool) ([]netip.Addr, error) {
	resolver := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, protocol, address string) (net.Conn, error) {
		server, err := netip.ParseAddrPort(address)
		if err != nil || !mayAsk(server.Addr()) {
			return nil, errors.New("the server is outside the sandbox's network")
		}
		return k.dial(ctx, protocol, server, far)
	}}
	addrs, err := resolver.LookupNetIP(ctx, "ip", name)
	for i := range addrs {
		addrs[i] = addrs[i].Unmap()
	}
	return distinct(addrs), err
}

// echo asks several times, since on a new link both ends are still testing their addresses.
func (k kernel) echo(ctx context.Context, link string) (others []netip.Addr, err error) {
	conn, err := icmp.ListenPacket("udp6", "::") // a ping socket, which needs no capability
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
		_, err = conn.WriteTo(request, &net.UDPAddr{IP: net.IPv6linklocalallnodes, Zone: link}) // the last one counts
		if err := conn.SetReadDeadline(time.Now().Add(nearPatience / (rounds - 1))); err != nil {
			return nil, err
		}
		for {
			_, from, err := conn.ReadFrom(make([]byte, len(request)))
			if isTimeout(err) {
				break
			} else if err != nil {
				return nil, err
			}
			others = distinct(append(others, addrOf(from.(*net.UDPAddr).IP)))
		}
	}
	return slices.DeleteFunc(others, func(addr netip.Addr) bool {
		_, err := k.routeTo(hop{link, addr}.zoned())
		return errors.Is(err, errOwnAddress)
	}), err
}

func (d disk) dialSocket(ctx context.Context, name string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "unix", d.locate(name))
}
