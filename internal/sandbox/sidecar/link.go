package sidecar

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
)

// A Link holds this machine's addresses on one interface, each with its network's prefix length.
type Link []netip.Prefix

// LocalLinks returns this machine's links, without loopback and link-local addresses.
func LocalLinks() ([]Link, error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	links := make([]Link, len(interfaces))
	for i, iface := range interfaces {
		addrs, err := iface.Addrs()
		if err != nil {
			return nil, err
		}
		for _, addr := range addrs {
			if prefix, err := netip.ParsePrefix(addr.String()); err == nil && prefix.Addr().IsGlobalUnicast() {
				links[i] = append(links[i], prefix)
			}
		}
	}
	return links, nil
}

// OnlyIPv4 returns the links that have IPv4 addresses, with their IPv6 addresses removed.
func OnlyIPv4(links []Link) (result []Link) {
	for _, link := range links {
		link = slices.DeleteFunc(slices.Clone(link), func(prefix netip.Prefix) bool { return prefix.Addr().Is6() })
		if len(link) > 0 {
			result = append(result, link)
		}
	}
	return result
}

// MatchingLinks returns the links that overlap n, in n's order. It fails if n covers only a part of such a
// link, for example its IPv4 but not its IPv6 network. A sandbox could take an address in the rest,
// and would then not be recognised as a sandbox.
func (n Network) MatchingLinks(links []Link) (matching []Link, err error) {
	for _, prefix := range n {
		for _, link := range links {
			added := slices.ContainsFunc(matching, func(l Link) bool { return slices.Equal(l, link) })
			if added || !slices.ContainsFunc(link, prefix.Overlaps) {
				continue
			}
			for _, part := range link {
				covers := func(p netip.Prefix) bool { return p.Bits() <= part.Bits() && p.Contains(part.Addr()) }
				if !slices.ContainsFunc(n, covers) {
					return nil, fmt.Errorf("the sandbox's network also has %s, from where it could reach the admin API: add that to sandbox_network", part.Masked())
				}
			}
			matching = append(matching, link)
		}
	}
	return matching, nil
}

// LinksForListener returns the links on which a listener can be reached, given the address that it is bound to.
func LinksForListener(bound netip.Addr, own []Link) []Link {
	if bound.IsUnspecified() {
		return own
	}
	return []Link{{netip.PrefixFrom(bound, bound.BitLen())}}
}
