package environment

import (
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/publicsuffix"

	"github.com/sandstile/sandstile/allowlist"
)

// ownHosts are the spellings of itself that every sandbox has. It must reach them directly, because the
// proxy refuses them as reserved. Clients disagree on the syntax, and skip a form that they do not know.
// The exception is httpx, which fails on an IPv6 address in brackets and on an IPv6 range.
var ownHosts = []string{
	"localhost", "127.0.0.1", "::1", "0.0.0.0", "::",
	".localhost",                // Node's http module and axios match subdomains only after a dot.
	"127.0.0.0/8",               // curl, Go and requests know this form of a range.
	"127.0.0.0-127.255.255.255", // Node's http module knows only this one.
	"127.0.0.2", "127.0.1.1",    // The other clients know no ranges. Debian gives a host's name the second address.
}

// defaultBypass returns the hosts that every sandbox reaches without the proxy. The proxy is among
// them, or else Node would proxy the requests that axios has already addressed to it. Its item has
// the port, so that it covers nothing else on that machine, and so an IPv6 address cannot be written.
func defaultBypass(proxy allowlist.Target) []string {
	if host := proxy.Host.String(); !strings.Contains(host, ":") {
		return append(slices.Clone(ownHosts), fmt.Sprint(host, ":", proxy.Port))
	}
	return ownHosts
}

// Bypass adds items in the syntax of NO_PROXY to the hosts that tools reach without the proxy. NO_PROXY
// is the one list of those, and every other tool's setting is derived from it.
func (e *Environment) Bypass(items ...string) {
	var all []string
	for _, item := range slices.Concat(splitNoProxy(e.Env["NO_PROXY"]), items) {
		if !slices.Contains(all, item) {
			all = append(all, item)
		}
	}
	e.Env["NO_PROXY"] = strings.Join(all, ",")
	e.Env["no_proxy"] = e.Env["NO_PROXY"]
	e.setJavaBypass()
}

func splitNoProxy(value string) []string { return strings.Fields(strings.ReplaceAll(value, ",", " ")) }

// MergeNoProxy merges a sandbox's own NO_PROXY into e's, because it names the sandbox's neighbours.
// [Environment.Inherit] does not do this, because on a user's machine the variable may name hosts that
// must not bypass the filter.
func (e *Environment) MergeNoProxy(getenv func(name string) string) {
	e.Bypass(splitNoProxy(getenv("NO_PROXY") + "," + getenv("no_proxy"))...)
}

// BypassSelf adds a sandbox's host name and the addresses of its interfaces.
func (e *Environment) BypassSelf(hostname string, addrs []net.Addr) {
	var items []string
	if hostname = strings.ToLower(hostname); !mayEndPublicName(hostname) {
		items = append(items, hostname)
	}
	for _, addr := range addrs {
		if own, ok := addr.(*net.IPNet); ok && own.IP.IsGlobalUnicast() {
			items = append(items, own.IP.String())
		}
	}
	e.Bypass(items...)
}

// longLabel matches a name with no dot that is longer than a port and than most top-level domains.
var longLabel = regexp.MustCompile(`^[\w-]{6,}$`)

// mayEndPublicName reports whether a host name in NO_PROXY could take other hosts past the filter.
// Clients match an item as a suffix, so "dev" covers go.dev, and in requests "om" covers all of .com.
func mayEndPublicName(hostname string) bool {
	_, isTopLevelDomain := publicsuffix.PublicSuffix("name." + hostname)
	return isTopLevelDomain || !longLabel.MatchString(hostname)
}

// BypassPatterns returns NO_PROXY as the patterns that Java, Maven and Yarn take, in which * stands
// for any text. It leaves out what they cannot say, such as a port, because a wider pattern would take
// more past the filter.
func (e *Environment) BypassPatterns() []string {
	return bypassPatterns(splitNoProxy(e.Env["NO_PROXY"]))
}

func bypassPatterns(items []string) (patterns []string) {
	for _, item := range items {
		for _, pattern := range patternsOf(strings.ToLower(item)) {
			if !slices.Contains(patterns, pattern) {
				patterns = append(patterns, pattern)
			}
		}
	}
	return patterns
}

var (
	// hostName matches a name, whose last label cannot be a number.
	hostName       = regexp.MustCompile(`^([\w-]+\.)*[\w-]*[a-z][\w-]*$`)
	subdomainsOnly = regexp.MustCompile(`^\*?\.`)
)

func patternsOf(item string) []string {
	if addr, err := netip.ParseAddr(strings.Trim(item, "[]")); err == nil {
		if addr.Is6() {
			return []string{"[" + addr.WithZone("").String() + "]"}
		}
		return []string{addr.String()}
	}
	if prefix, err := netip.ParsePrefix(item); err == nil && prefix.Addr().Is4() {
		return rangePatterns(prefix.Masked())
	}
	switch name := subdomainsOnly.ReplaceAllString(item, ""); {
	case item == "*":
		return []string{item}
	case !hostName.MatchString(name):
		return nil
	case name != item:
		return []string{"*." + name}
	case strings.Contains(name, "."):
		return []string{name, "*." + name}
	default: // A service that is named "app" must not cover that top-level domain.
		return []string{name}
	}
}

// rangePatterns spells an IPv4 range in whole octets, as in 10.2.* and 10.3.* for 10.2.0.0/15.
func rangePatterns(prefix netip.Prefix) (patterns []string) {
	octets := max(1, (prefix.Bits()+7)/8)
	for offset := range 1 << (8*octets - prefix.Bits()) {
		addr := prefix.Addr().As4()
		addr[octets-1] += byte(offset)
		parts := strings.Split(netip.AddrFrom4(addr).String(), ".")[:octets]
		if octets < len(addr) {
			parts = append(parts, "*")
		}
		patterns = append(patterns, strings.Join(parts, "."))
	}
	return patterns
}
