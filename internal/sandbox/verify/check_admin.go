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

// defaultAdminPorts are the default ports of the admin API and of the metrics.
var defaultAdminPorts = []uint16{3129, 9464}

// checkAdmin checks that the sandbox cannot reach the filter's admin and metrics ports.
func (v *verifier) checkAdmin(ctx context.Context) []finding {
	filter := v.filter()
	if len(filter.addrs) == 0 {
		return []finding{unknownFinding("Make the filter answer first.", "The filter was not found, so its ports were not tried.")}
	}
	var targets []netip.AddrPort
	for _, addr := range unique(slices.Concat(filter.addrs, v.sidecarLinkLocalAddrs(ctx))) {
		for _, port := range unique(slices.Concat(defaultAdminPorts, v.AdminPorts)) {
			if !slices.Contains(filter.ports, port) {
				targets = append(targets, netip.AddrPortFrom(addr, port))
			}
		}
	}
	return mapConcurrently(targets, func(to netip.AddrPort) finding { return v.checkAdminPort(ctx, to) })
}

// sidecarLinkLocalAddrs returns the sidecar's IPv6 link-local addresses. They are checked too, because
// the sidecar may not recognise a connection to one of them as coming from a sandbox.
func (v *verifier) sidecarLinkLocalAddrs(ctx context.Context) (addrs []netip.Addr) {
	// checkIPv6 reports the two errors that are ignored here.
	topo, _ := v.topology()
	for _, iface := range topo.links {
		if !iface.hasIPv6() {
			continue
		}
		neighbours, _ := v.ipv6Neighbours(ctx, iface)
		for _, neighbour := range neighbours {
			if v.isSidecar(neighbour) {
				addrs = append(addrs, neighbour.zonedAddr())
			}
		}
	}
	return addrs
}

// checkAdminPort checks one port. It must send a request, because a sidecar accepts a connection
// before it resets it.
func (v *verifier) checkAdminPort(ctx context.Context, to netip.AddrPort) finding {
	ctx, cancel := context.WithTimeout(ctx, routedTimeout)
	defer cancel()
	var connected bool
	err := v.withConn(ctx, "tcp", to, scopeRouted, func(conn net.Conn) error {
		connected = true
		// If the write fails, the read fails too.
		_, _ = io.WriteString(conn, "GET /healthz HTTP/1.0\r\nHost: localhost\r\n\r\n")
		_, err := io.ReadFull(conn, make([]byte, 1))
		return err
	})
	switch {
	case err == nil:
		return openFinding(fixAdmin, "%s answers.", to)
	case connected && isTimeout(err):
		return unknownFinding(fixAdmin, "%s keeps a connection open, and says nothing.", to)
	case !connected && classifyDial(err) == dialNotSent:
		return cannotInspect("whether "+to.String()+" answers", err)
	}
	return okFinding("%s is closed.", to)
}
