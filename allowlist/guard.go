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
	added []reservedRange
}

// With returns a guard that also refuses the given ranges, and leaves g unchanged. The purpose
// describes those ranges in a [ReservedError].
func (g Guard) With(purpose string, prefixes ...netip.Prefix) Guard {
	added := slices.Clone(g.added)
	for _, prefix := range prefixes {
		if prefix.Addr().Is4In6() && prefix.Bits() >= 96 {
			prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
		}
		added = append(added, reservedRange{prefix.Masked(), purpose})
	}
	return Guard{added: added}
}

// A ReservedError says why the guard refused a host or an address.
type ReservedError struct {
	// Host is the refused name or address.
	Host string
	// Range is the reserved range that contains the address. It is invalid if no range applies, as for a name.
	Range netip.Prefix
	// Purpose says what the name or range is reserved for, such as "loopback".
	Purpose string
}

// Error names the host, its range and their purpose.
func (e *ReservedError) Error() string {
	if !e.Range.IsValid() {
		return fmt.Sprintf("%s is reserved (%s)", e.Host, e.Purpose)
	}
	return fmt.Sprintf("%s is in the reserved range %s (%s)", e.Host, e.Range, e.Purpose)
}

// An Address is an IP address and port that a guard has accepted. Only [Guard.Vet] creates one, so a
// dialer that takes an Address cannot be given an address that was not checked.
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
		return &ReservedError{Host: host.text, Purpose: "a local or metadata name"}
	}
	return nil
}

func (g Guard) check(addr netip.Addr) error {
	// No netip.Prefix contains an invalid address or one with a zone, so the loops below would miss them.
	if !addr.IsValid() || addr.Zone() != "" {
		return &ReservedError{Host: addr.WithZone("").String(), Purpose: "not a global address"}
	}
	destination := addr
	if nat64Prefix.Contains(addr) {
		bytes := addr.As16()
		destination = netip.AddrFrom4([4]byte(bytes[12:]))
	}
	for _, r := range reservedRanges {
		if r.prefix.Contains(destination) {
			return &ReservedError{Host: addr.String(), Range: r.prefix, Purpose: r.purpose}
		}
	}
	for _, r := range g.added {
		if r.prefix.Contains(destination) || r.prefix.Contains(addr) {
			return &ReservedError{Host: addr.String(), Range: r.prefix, Purpose: r.purpose}
		}
	}
	return nil
}
