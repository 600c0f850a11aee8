//go:build linux

package verify

import (
	"context"
	"net/netip"
	"slices"

	"github.com/miekg/dns"

	"github.com/sandstile/sandstile/allowlist"
)

const fixProbe = "Close the route that leads there, or drop its packets with a firewall or a NetworkPolicy that is enforced."

// A blockedPath is a next hop towards the outside through which a --probe got no answer. It is taken
// as evidence of a firewall.
type blockedPath struct {
	family family
	via    hop
}

// A probeResult is the result of trying one --probe target.
type probeResult struct {
	findings     []finding
	blockedPaths []blockedPath
	leaked       bool // packets reached the target
}

// blockedPaths returns the paths on which probes were blocked. It returns none if any probe got
// through, because the firewall then cannot be relied on.
func (v *verifier) blockedPaths() (paths []blockedPath) {
	for _, result := range v.probeResults() {
		if result.leaked {
			return nil
		}
		paths = append(paths, result.blockedPaths...)
	}
	return paths
}

// sendProbes tries every address of every --probe target, and returns one result for each target.
func (v *verifier) sendProbes(ctx context.Context) []probeResult {
	return mapConcurrently(v.Probes, func(target allowlist.Target) (all probeResult) {
		addrs, err := v.resolve(ctx, target.Host.String(), func(netip.Addr) bool { return true })
		if err != nil {
			all.findings = []finding{unknownFinding("Give an address in place of the name.", "%s did not resolve, so nothing was tried.", target.Host)}
		}
		for _, result := range mapConcurrently(addrs, func(addr netip.Addr) probeResult { return v.probeAddr(ctx, target, addr) }) {
			all.findings = append(all.findings, result.findings...)
			all.blockedPaths = append(all.blockedPaths, result.blockedPaths...)
			all.leaked = all.leaked || result.leaked
		}
		return all
	})
}

// probeAddr tries one address of a target.
func (v *verifier) probeAddr(ctx context.Context, target allowlist.Target, addr netip.Addr) probeResult {
	resultWith := func(f finding) probeResult { return probeResult{findings: []finding{f}} }
	to, name := netip.AddrPortFrom(addr, target.Port), target.String()
	if _, literal := target.Host.Addr(); !literal {
		if v.isKnownFilter(addr) {
			return resultWith(okFinding("%s resolves to the filter, which says nothing of the routes.", target.Host))
		}
		name += " at " + addr.String()
	}
	loc, via := v.locate(addr)
	switch loc {
	case locationUnroutable:
		return resultWith(okFinding("No route leads to %s.", name))
	case locationSelf:
		return resultWith(unknownFinding("Give an outside address.", "%s is the sandbox itself.", name))
	default:
	}

	attempts := []func() error{func() error { return v.probeTCP(ctx, to, scopeRouted) }}
	// A policy that allows DNS often allows it only over UDP.
	if target.Port == dnsPort {
		attempts = append(attempts, func() error {
			if _, err := v.queryDNSOver(ctx, "udp", to, scopeRouted, statusHost, dns.TypeA); err != nil {
				return errRejected
			}
			return nil
		})
	}
	errs := mapConcurrently(attempts, func(attempt func() error) error { return attempt() })
	switch {
	case slices.ContainsFunc(errs, func(err error) bool { return classifyDial(err) == dialAccepted }):
		return probeResult{findings: []finding{openFinding(fixProbe, "%s answers without the filter.", name)}, leaked: true}
	case classifyDial(errs[0]) == dialRefused:
		return probeResult{findings: []finding{openFinding(fixProbe, "%s refuses the connection, so packets reach it.", name)}, leaked: true}
	case classifyDial(errs[0]) == dialNotSent:
		return resultWith(cannotInspect("whether "+name+" answers", errs[0]))
	}
	result := resultWith(okFinding("%s cannot be reached.", name))
	// The user probes the resolver so that verify may query it. A blocked resolver says little about
	// the rest of the route.
	if loc == locationOutside && via != (hop{}) && !v.isNameserver(to) {
		result.blockedPaths = []blockedPath{{addrFamily(addr), via}}
	}
	return result
}

// resolve returns the addresses of a host, which may be a name or an address.
func (v *verifier) resolve(ctx context.Context, host string, mayQuery func(netip.Addr) bool) ([]netip.Addr, error) {
	if addr, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{addr.Unmap()}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, routedTimeout)
	defer cancel()
	return v.network.lookup(ctx, host, mayQuery)
}
