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

// A place is where an address is, seen from the sandbox.
type place int

const (
	outside place = iota // or not known to be anywhere else
	nowhere              // no route leads there
	itself
	nextDoor // on the sandbox's own network
)

// locate sends nothing. The hop is the neighbour itself, or the way to the outside.
func (s *sandbox) locate(addr netip.Addr) (place, hop) {
	if l, _ := s.layout(); l.deniesIPv6 && addr.Is6() {
		return nowhere, hop{}
	}
	if addr.IsLoopback() {
		return itself, hop{}
	}
	via, err := s.network.routeTo(addr)
	switch {
	case errors.Is(err, errNoRoute):
		return nowhere, hop{}
	case errors.Is(err, errOwnAddress):
		return itself, hop{}
	case err != nil:
		return outside, hop{}
	}
	addr = addr.WithZone("")
	if l, err := s.layout(); err == nil && l.isOwnNetwork(route{netip.PrefixFrom(addr, addr.BitLen()), via}) {
		return nextDoor, hop{via.link, addr}
	}
	return outside, via
}

// mayContact keeps the promise to contact no outside host unless a probe names it.
// Only the proxy that the variables name is dialled without asking here.
func (s *sandbox) mayContact(to netip.AddrPort) (r reach, ok bool) {
	if s.isProbed(to) {
		return far, true
	}
	where, _ := s.locate(to.Addr())
	return near, where == itself || where == nextDoor
}

func (s *sandbox) isProbed(to netip.AddrPort) bool {
	return slices.ContainsFunc(s.Probes, func(probe allowlist.Target) bool {
		addr, _ := probe.Host.Addr()
		return netip.AddrPortFrom(addr, probe.Port) == to
	})
}
