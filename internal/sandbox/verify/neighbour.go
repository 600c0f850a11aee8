//go:build linux

package verify

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
)

var errNobody = errors.New("nobody has the address")

// hostPorts are those that a host's firewall most often leaves open: ssh, DNS, the web,
// rpcbind, Docker and the kubelet. A host with no firewall answers on any, if only to refuse.
var hostPorts = []uint16{22, 53, 80, 111, 443, 2375, 2376, 10250}

// A presence is what a neighbour's address showed when it was knocked at.
type presence int

const (
	unclear   presence = iota
	absent             // nobody has it
	silent             // somebody has it, and no port answered
	answering          // if only to refuse
	sidecar            // it is the sidecar's, which is meant to answer
)

type sighting struct {
	presence    presence
	linkAddress net.HardwareAddr // of one who is silent
	err         error            // why it is unclear
}

// sight knocks at a neighbour, once however many checks ask.
func (s *sandbox) sight(ctx context.Context, neighbour hop) sighting {
	return s.sightings.get(neighbour, func() sighting { return s.knockAt(ctx, neighbour) })
}

func (s *sandbox) knockAt(ctx context.Context, neighbour hop) sighting {
	if s.isSidecar(neighbour) {
		return sighting{presence: sidecar}
	}
	errs := each(hostPorts, func(port uint16) error {
		return s.knock(ctx, netip.AddrPortFrom(neighbour.zoned(), port), near)
	})
	if slices.ContainsFunc(errs, func(err error) bool { return replyOf(err) >= refused }) {
		return sighting{presence: answering}
	}
	if i := slices.IndexFunc(errs, func(err error) bool { return replyOf(err) == notTried }); i >= 0 {
		return sighting{err: errs[i]}
	}
	linkAddress, err := s.network.linkAddress(neighbour)
	switch {
	case errors.Is(err, errNobody):
		return sighting{presence: absent}
	case err != nil:
		return sighting{err: err}
	}
	return sighting{presence: silent, linkAddress: linkAddress}
}

// isSidecar knows the sidecar by its address, or under another by its link address.
func (s *sandbox) isSidecar(neighbour hop) bool {
	return slices.ContainsFunc(s.filter().sidecars, func(addr netip.Addr) bool {
		where, known := s.locate(addr)
		if where != nextDoor || known.link != neighbour.link {
			return false
		}
		if known == neighbour {
			return true
		}
		if !neighbour.addr.Is6() || !neighbour.addr.IsLinkLocalUnicast() {
			return false
		}
		own, _ := s.network.linkAddress(known)
		other, _ := s.network.linkAddress(neighbour)
		return len(own) > 0 && slices.Equal(own, other)
	})
}
