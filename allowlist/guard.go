package allowlist

import (
	"fmt"
	"net/netip"
	"slices"
)

// A Guard refuses reserved names and addresses: loopback, link-local, private, cloud metadata and
// every other special-purpose range. The zero Guard refuses all of these. [Guard.With] adds more
// ranges, and there is no way to remove one.
type Guard struct {
	added         []reservedRange
	localNetworks []reservedRange // open to backends
	backends      Backends
}

// With returns a guard that also refuses the given ranges, and leaves g unchanged. The purpose
// describes those ranges in a [ReservedError].
func (g Guard) With(purpose string, prefixes ...netip.Prefix) Guard {
	g.added = appendRanges(g.added, purpose, prefixes)
	return g
}

// WithLocalNetworks is like [Guard.With], but a [Backend] may be in these ranges.
func (g Guard) WithLocalNetworks(purpose string, prefixes ...netip.Prefix) Guard {
	g.localNetworks = appendRanges(g.localNetworks, purpose, prefixes)
	return g
}

// appendRanges leaves the array of ranges unchanged, since other guards share it.
func appendRanges(ranges []reservedRange, purpose string, prefixes []netip.Prefix) []reservedRange {
	added := slices.Clone(ranges)
	for _, prefix := range prefixes {
		if prefix.Addr().Is4In6() && prefix.Bits() >= 96 {
			prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
		}
		added = append(added, reservedRange{prefix.Masked(), purpose})
	}
	return added
}

// A ReservedError says why the guard refused a host or an address.
type ReservedError struct {
	// Host is the refused name or address.
	Host string
	// Range is the reserved range that contains the address. It is invalid if no range applies, as for a name.
	Range netip.Prefix
	// Purpose says what the name or range is reserved for, such as "loopback".
	Purpose string
	// OpenToBackends is true if a [Backend] could have that name or address.
	OpenToBackends bool
}

// Error names the host, its range and their purpose.
func (e *ReservedError) Error() string {
	if !e.Range.IsValid() {
		return fmt.Sprintf("%s is reserved (%s)", e.Host, e.Purpose)
	}
	return fmt.Sprintf("%s is in the reserved range %s (%s)", e.Host, e.Range, e.Purpose)
}

// An Address is an IP address and port that a guard has accepted. Only [Guard.Vet] and
// [Guard.VetBackend] create one, so a dialer that takes an Address cannot be given one that was not checked.
type Address struct {
	addrPort netip.AddrPort
}

// AddrPort returns the address and port to dial.
func (a Address) AddrPort() netip.AddrPort { return a.addrPort }

// Vet returns addr and port as an [Address], or a [*ReservedError] if addr is reserved.
func (g Guard) Vet(addr netip.Addr, port uint16) (Address, error) {
	if err := g.check(addr); err != nil {
		return Address{}, err
	}
	return Address{netip.AddrPortFrom(addr, port)}, nil
}

// CheckHost returns a [*ReservedError] if host is a reserved address, or a name that is known to be
// local or a metadata service. Any other name may still resolve to a reserved address, so the caller
// must pass each resolved address to [Guard.Vet].
func (g Guard) CheckHost(host Host) error {
	if addr, ok := host.Addr(); ok {
		return g.check(addr)
	}
	if isReservedName(host.text) {
		return &ReservedError{Host: host.text, Purpose: "a local or metadata name", OpenToBackends: isPrivateName(host.text)}
	}
	return nil
}

// check refuses every reserved address.
func (g Guard) check(addr netip.Addr) error {
	r, reserved := findBuiltIn(addr)
	if !reserved {
		r, reserved = findAdded(addr, g.added, g.localNetworks)
	}
	if !reserved {
		return nil
	}
	e := r.refuse(addr)
	e.OpenToBackends = g.checkForBackend(addr) == nil
	return e
}

// checkForBackend refuses the reserved addresses that not even a backend may have.
func (g Guard) checkForBackend(addr netip.Addr) error {
	r, reserved := findBuiltIn(addr)
	if !reserved || slices.Contains(privateRanges, r.prefix) {
		r, reserved = findAdded(addr, privateMetadata, g.added)
	}
	if reserved {
		return r.refuse(addr)
	}
	return nil
}

// findBuiltIn returns the first of reservedRanges that contains the destination of addr.
func findBuiltIn(addr netip.Addr) (reservedRange, bool) {
	// No netip.Prefix contains an invalid address or one with a zone, so the loop below would miss them.
	if !addr.IsValid() || addr.Zone() != "" {
		return reservedRange{purpose: "not a global address"}, true
	}
	destination := destinationOf(addr)
	for _, r := range reservedRanges {
		if r.prefix.Contains(destination) {
			return r, true
		}
	}
	return reservedRange{}, false
}

// findAdded returns the first range in the lists that contains addr or its destination.
func findAdded(addr netip.Addr, lists ...[]reservedRange) (reservedRange, bool) {
	destination := destinationOf(addr)
	for _, list := range lists {
		for _, r := range list {
			if r.prefix.Contains(destination) || r.prefix.Contains(addr) {
				return r, true
			}
		}
	}
	return reservedRange{}, false
}

// destinationOf returns the IPv4 address that a NAT64 address stands for, and any other unchanged.
func destinationOf(addr netip.Addr) netip.Addr {
	if !nat64Prefix.Contains(addr) {
		return addr
	}
	bytes := addr.As16()
	return netip.AddrFrom4([4]byte(bytes[12:]))
}

func (r reservedRange) refuse(addr netip.Addr) *ReservedError {
	return &ReservedError{Host: addr.WithZone("").String(), Range: r.prefix, Purpose: r.purpose}
}
