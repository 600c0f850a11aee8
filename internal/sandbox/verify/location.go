//go:build linux

package verify

import (
	"errors"
	"net/netip"
	"slices"

	"github.com/sandstile/sandstile/allowlist"
)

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
