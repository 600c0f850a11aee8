//go:build linux

package verify

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"

	"github.com/sandstile/sandstile/allowlist"
)

var errNoNeighbour = errors.New("nobody has the address")

// commonHostPorts are the ports that a host's firewall most often leaves open: ssh, DNS, HTTP,
// rpcbind, HTTPS, Docker and the kubelet. A host without a firewall answers on any port, at least with
// a reset.
var commonHostPorts = []uint16{22, 53, 80, 111, 443, 2375, 2376, 10250}

// A neighbourState is what probing an address on the sandbox's own network showed.
type neighbourState int

const (
	neighbourUnknown   neighbourState = iota // not probed, because of a local error
	neighbourAbsent                          // an unused address
	neighbourSilent                          // a host on which no port answered
	neighbourAnswers                         // a host that accepted or refused a connection
	neighbourIsSidecar                       // the sidecar, which is expected to answer
)

type neighbourInfo struct {
	state neighbourState
	mac   net.HardwareAddr // set for neighbourSilent
	err   error            // set for neighbourUnknown
}

// inspectNeighbour probes a neighbour once, and gives every check the same result.
func (v *verifier) inspectNeighbour(ctx context.Context, neighbour hop) neighbourInfo {
	return v.neighbours.get(neighbour, func() neighbourInfo { return v.probeNeighbour(ctx, neighbour) })
}

// probeNeighbour connects to a neighbour's common ports. If none answers, the kernel's neighbour table
// tells a silent host from an absent one.
func (v *verifier) probeNeighbour(ctx context.Context, neighbour hop) neighbourInfo {
	if v.isSidecar(neighbour) {
		return neighbourInfo{state: neighbourIsSidecar}
	}
	errs := mapConcurrently(commonHostPorts, func(port uint16) error {
		return v.probeTCP(ctx, netip.AddrPortFrom(neighbour.zonedAddr(), port), scopeLink)
	})
	if slices.ContainsFunc(errs, func(err error) bool { return classifyDial(err).reachedTarget() }) {
		return neighbourInfo{state: neighbourAnswers}
	}
	if i := slices.IndexFunc(errs, func(err error) bool { return classifyDial(err) == dialNotSent }); i >= 0 {
		return neighbourInfo{err: errs[i]}
	}
	mac, err := v.network.macAddress(neighbour)
	switch {
	case errors.Is(err, errNoNeighbour):
		return neighbourInfo{state: neighbourAbsent}
	case err != nil:
		return neighbourInfo{err: err}
	}
	return neighbourInfo{state: neighbourSilent, mac: mac}
}

// isSidecar reports whether a neighbour is the sidecar. It recognises the sidecar's link-local IPv6
// address by its MAC address.
func (v *verifier) isSidecar(neighbour hop) bool {
	return slices.ContainsFunc(v.filter().sidecars, func(addr netip.Addr) bool {
		loc, known := v.locate(addr)
		if loc != locationNeighbour || known.link != neighbour.link {
			return false
		}
		if known == neighbour {
			return true
		}
		if !neighbour.addr.Is6() || !neighbour.addr.IsLinkLocalUnicast() {
			return false
		}
		sidecarMAC, _ := v.network.macAddress(known)
		neighbourMAC, _ := v.network.macAddress(neighbour)
		return len(sidecarMAC) > 0 && slices.Equal(sidecarMAC, neighbourMAC)
	})
}

var (
	errNoRoute    = errors.New("there is no route")
	errOwnAddress = errors.New("it is the sandbox's own address")
)

// A location says where an address is, seen from the sandbox.
type location int

const (
	locationOutside    location = iota // beyond the sandbox's network, or unknown
	locationUnroutable                 // without a route
	locationSelf                       // one of the sandbox's own addresses
	locationNeighbour                  // on the sandbox's own network
)

// locate finds an address's location from the routing tables, without sending anything. The hop is the
// neighbour itself, or the next hop towards an outside address.
func (v *verifier) locate(addr netip.Addr) (location, hop) {
	if topo, _ := v.topology(); topo.deniesIPv6 && addr.Is6() {
		return locationUnroutable, hop{}
	}
	if addr.IsLoopback() {
		return locationSelf, hop{}
	}
	via, err := v.network.routeTo(addr)
	switch {
	case errors.Is(err, errNoRoute):
		return locationUnroutable, hop{}
	case errors.Is(err, errOwnAddress):
		return locationSelf, hop{}
	case err != nil:
		return locationOutside, hop{}
	}
	addr = addr.WithZone("")
	if topo, err := v.topology(); err == nil && topo.isOnLink(route{netip.PrefixFrom(addr, addr.BitLen()), via}) {
		return locationNeighbour, hop{via.link, addr}
	}
	return locationOutside, via
}

// mayContact reports whether verify may connect to an address, and with which scope. It keeps the
// promise that no outside host is contacted unless a --probe names it. Only the proxy in the proxy
// variables is dialled without this check.
func (v *verifier) mayContact(to netip.AddrPort) (sc scope, ok bool) {
	if v.isProbeTarget(to) {
		return scopeRouted, true
	}
	loc, _ := v.locate(to.Addr())
	return scopeLink, loc == locationSelf || loc == locationNeighbour
}

func (v *verifier) isProbeTarget(to netip.AddrPort) bool {
	return slices.ContainsFunc(v.Probes, func(probe allowlist.Target) bool {
		addr, _ := probe.Host.Addr()
		return netip.AddrPortFrom(addr, probe.Port) == to
	})
}
