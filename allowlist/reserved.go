package allowlist

import (
	"net/netip"
	"strings"
)

type reservedRange struct {
	prefix  netip.Prefix
	purpose string
}

// reservedRanges lists the addresses that [Guard] always refuses: IANA's special-purpose address
// registries (RFC 6890), multicast, and ranges that are withdrawn but may still be routed. An error
// names the first range that matches.
var reservedRanges = []reservedRange{
	{netip.MustParsePrefix("0.0.0.0/8"), "this network"},                 // RFC 791
	{netip.MustParsePrefix("10.0.0.0/8"), "private"},                     // RFC 1918
	{netip.MustParsePrefix("100.64.0.0/10"), "carrier-grade NAT"},        // RFC 6598
	{netip.MustParsePrefix("127.0.0.0/8"), "loopback"},                   // RFC 1122
	{netip.MustParsePrefix("168.63.129.16/32"), "Azure platform"},        // outside the registries
	{netip.MustParsePrefix("169.254.0.0/16"), "link-local and metadata"}, // RFC 3927
	{netip.MustParsePrefix("172.16.0.0/12"), "private"},                  // RFC 1918
	{netip.MustParsePrefix("192.0.0.0/24"), "protocol assignments"},      // RFC 6890
	{netip.MustParsePrefix("192.0.2.0/24"), "documentation"},             // RFC 5737
	{netip.MustParsePrefix("192.31.196.0/24"), "AS112"},                  // RFC 7535
	{netip.MustParsePrefix("192.52.193.0/24"), "multicast tunnelling"},   // RFC 7450
	{netip.MustParsePrefix("192.88.99.0/24"), "6to4 relay"},              // RFC 7526
	{netip.MustParsePrefix("192.168.0.0/16"), "private"},                 // RFC 1918
	{netip.MustParsePrefix("192.175.48.0/24"), "AS112"},                  // RFC 7534
	{netip.MustParsePrefix("198.18.0.0/15"), "benchmarking"},             // RFC 2544
	{netip.MustParsePrefix("198.51.100.0/24"), "documentation"},          // RFC 5737
	{netip.MustParsePrefix("203.0.113.0/24"), "documentation"},           // RFC 5737
	{netip.MustParsePrefix("224.0.0.0/4"), "multicast"},                  // RFC 5771
	{netip.MustParsePrefix("240.0.0.0/4"), "future use and broadcast"},   // RFC 1112

	{netip.MustParsePrefix("::1/128"), "loopback"},               // RFC 4291
	{netip.MustParsePrefix("::/128"), "unspecified"},             // RFC 4291
	{netip.MustParsePrefix("::/96"), "IPv4-compatible"},          // RFC 4291
	{netip.MustParsePrefix("::ffff:0:0/96"), "IPv4-mapped"},      // RFC 4291
	{netip.MustParsePrefix("64:ff9b:1::/48"), "local NAT64"},     // RFC 8215
	{netip.MustParsePrefix("2001::/32"), "Teredo"},               // RFC 4380
	{netip.MustParsePrefix("2001::/23"), "protocol assignments"}, // RFC 2928
	{netip.MustParsePrefix("2001:db8::/32"), "documentation"},    // RFC 3849
	{netip.MustParsePrefix("2002::/16"), "6to4"},                 // RFC 3056
	{netip.MustParsePrefix("2620:4f:8000::/48"), "AS112"},        // RFC 7534
	{netip.MustParsePrefix("3ffe::/16"), "6bone"},                // RFC 3701
	{netip.MustParsePrefix("3fff::/20"), "documentation"},        // RFC 9637
	{netip.MustParsePrefix("fc00::/7"), "unique local"},          // RFC 4193
	{netip.MustParsePrefix("fe80::/10"), "link-local"},           // RFC 4291
	{netip.MustParsePrefix("fec0::/10"), "site-local"},           // RFC 3879
	{netip.MustParsePrefix("ff00::/8"), "multicast"},             // RFC 4291

	// All public IPv6 addresses are in 2000::/3. Refusing everything else covers the registry's
	// other entries, including future ones.
	{netip.MustParsePrefix("::/3"), "not global unicast"},
	{netip.MustParsePrefix("4000::/2"), "not global unicast"},
	{netip.MustParsePrefix("8000::/1"), "not global unicast"},
}

// privateRanges are those of reservedRanges in which a [Backend] may be.
var privateRanges = []netip.Prefix{
	netip.MustParsePrefix("10.0.0.0/8"),
	netip.MustParsePrefix("100.64.0.0/10"),
	netip.MustParsePrefix("172.16.0.0/12"),
	netip.MustParsePrefix("192.168.0.0/16"),
	netip.MustParsePrefix("fc00::/7"),
}

// privateMetadata lists the clouds' metadata services that lie inside privateRanges.
var privateMetadata = []reservedRange{
	{netip.MustParsePrefix("100.96.0.96/32"), "cloud metadata"},         // Volcengine
	{netip.MustParsePrefix("100.100.100.200/32"), "cloud metadata"},     // Alibaba
	{netip.MustParsePrefix("fd00:42::42/128"), "cloud metadata"},        // Scaleway
	{netip.MustParsePrefix("fd00:c1::a9fe:a9fe/128"), "cloud metadata"}, // Oracle
	{netip.MustParsePrefix("fd00:100::100:200/128"), "cloud metadata"},  // Alibaba
	{netip.MustParsePrefix("fd00:ec2::/32"), "cloud metadata"},          // AWS
	{netip.MustParsePrefix("fd00:a9fe:a9fe::1/128"), "cloud metadata"},  // Akamai
	{netip.MustParsePrefix("fd20:ce::254/128"), "cloud metadata"},       // Google
}

// An address in nat64Prefix has an IPv4 address in its last four bytes (RFC 6052). The guard checks
// that IPv4 address instead of refusing the whole prefix, because an IPv6-only network has no other
// route to IPv4 hosts.
var nat64Prefix = netip.MustParsePrefix("64:ff9b::/96")

// isReservedName reports whether name is known to mean this machine, its local
// network or a cloud's metadata service.
func isReservedName(name string) bool {
	switch name {
	case "metadata", "metadata.goog", "instance-data", "metadata.tencentyun.com":
		return true
	}
	return isReservedDomain(name)
}

// isReservedDomain reports whether name and all names below it are reserved.
func isReservedDomain(name string) bool {
	switch lastLabel(name) {
	case "localhost", "local", "internal":
		return true
	}
	return false
}

// isPrivateName reports whether name is one of the reserved names that a [Backend] may have. Those are
// the names under .internal and .local, except for the clouds' metadata services.
func isPrivateName(name string) bool {
	switch first, domain, _ := strings.Cut(name, "."); {
	case first == "instance-data": // AWS has one under each region's domain.
		return false
	case first == "metadata" && (domain == "internal" || domain == "google.internal" || domain == "aws.internal" || domain == "azure.internal"):
		return false
	}
	return strings.HasSuffix(name, ".internal") || strings.HasSuffix(name, ".local")
}
