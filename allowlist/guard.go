package allowlist

import (
	"fmt"
	"net/netip"
	"slices"
)

// A Guard refuses reserved names and addresses. The zero Guard refuses the
// built-in ones; [Guard.With] adds to them and nothing takes one away.
type Guard struct {
	added []reservedRange
}

// With returns a guard that also refuses prefixes. Its errors call them by
// purpose.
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
	Host    string       // the name or address
	Range   netip.Prefix // not valid for a name
	Purpose string       // such as "loopback"
}

func (e *ReservedError) Error() string {
	if !e.Range.IsValid() {
		return fmt.Sprintf("%s is reserved (%s)", e.Host, e.Purpose)
	}
	return fmt.Sprintf("%s is in the reserved range %s (%s)", e.Host, e.Range, e.Purpose)
}

// An Address is one that a guard let through. There is no other way to get one.
type Address struct {
	addrPort netip.AddrPort
}

// AddrPort returns what to dial.
func (a Address) AddrPort() netip.AddrPort { return a.addrPort }

// Vet returns addr and port as an Address, or a [*ReservedError].
func (g Guard) Vet(addr netip.Addr, port uint16) (Address, error) {
	if err := g.check(addr); err != nil {
		return Address{}, err
	}
	return Address{netip.AddrPortFrom(addr, port)}, nil
}

// CheckHost returns a [*ReservedError] for a reserved literal and for a known
// local or metadata name. Any other name may still resolve to a reserved
// address, so each of its addresses needs [Guard.Vet].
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
	// No prefix contains these two kinds, so they would pass below.
	if !addr.IsValid() || addr.Zone() != "" {
		return &ReservedError{Host: addr.WithZone("").String(), Purpose: "not a global address"}
	}
	reached := addr
	if nat64.Contains(addr) {
		bytes := addr.As16()
		reached = netip.AddrFrom4([4]byte(bytes[12:]))
	}
	for _, r := range reservedRanges {
		if r.prefix.Contains(reached) {
			return &ReservedError{Host: addr.String(), Range: r.prefix, Purpose: r.purpose}
		}
	}
	for _, r := range g.added {
		if r.prefix.Contains(reached) || r.prefix.Contains(addr) {
			return &ReservedError{Host: addr.String(), Range: r.prefix, Purpose: r.purpose}
		}
	}
	return nil
}
