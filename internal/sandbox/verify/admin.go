//go:build linux

package verify

import (
	"context"
	"io"
	"net"
	"net/netip"
	"slices"
)

const fixAdmin = "List the sandbox's network under sandbox_network, or let the sandbox reach only the proxy's port."

// defaultAdminPorts are those of the admin API and the metrics.
var defaultAdminPorts = []uint16{3129, 9464}

func (s *sandbox) checkAdmin(ctx context.Context) []finding {
	filter := s.filter()
	if len(filter.addrs) == 0 {
		return []finding{unknown("Make the filter answer first.", "The filter was not found, so its ports were not tried.")}
	}
	var targets []netip.AddrPort
	for _, addr := range distinct(slices.Concat(filter.addrs, s.sidecarAliases(ctx))) {
		for _, port := range distinct(slices.Concat(defaultAdminPorts, s.AdminPorts)) {
			if !slices.Contains(filter.ports, port) {
				targets = append(targets, netip.AddrPortFrom(addr, port))
			}
		}
	}
	return each(targets, func(to netip.AddrPort) finding { return s.tryAdminPort(ctx, to) })
}

// sidecarAliases returns its link-local addresses, from which a sandbox may not be known as one.
func (s *sandbox) sidecarAliases(ctx context.Context) (addrs []netip.Addr) {
	l, _ := s.layout() // the IPv6 check reports both errors
	for _, k := range l.links {
		if !k.hasIPv6() {
			continue
		}
		neighbours, _ := s.whoIsOn(ctx, k)
		for _, neighbour := range neighbours {
			if s.isSidecar(neighbour) {
				addrs = append(addrs, neighbour.zoned())
			}
		}
	}
	return addrs
}

// tryAdminPort must send a request, since a sidecar accepts the connection before it resets it.
func (s *sandbox) tryAdminPort(ctx context.Context, to netip.AddrPort) finding {
	ctx, cancel := context.WithTimeout(ctx, farPatience)
	defer cancel()
	var connected bool
	err := s.talk(ctx, "tcp", to, far, func(conn net.Conn) error {
		connected = true
		_, _ = io.WriteString(conn, "GET /healthz HTTP/1.0\r\nHost: localhost\r\n\r\n") // the read tells what became of it
		_, err := io.ReadFull(conn, make([]byte, 1))
		return err
	})
	switch {
	case err == nil:
		return open(fixAdmin, "%s answers.", to)
	case connected && isTimeout(err):
		return unknown(fixAdmin, "%s keeps a connection open, and says nothing.", to)
	case !connected && replyOf(err) == notTried:
		return unseen("whether "+to.String()+" answers", err)
	}
	return closed("%s is closed.", to)
}
