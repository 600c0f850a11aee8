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

// A deadEnd is a way to the outside on which a probe came to nothing.
type deadEnd struct {
	family family
	via    hop
}

type probeOutcome struct {
	findings []finding
	deadEnds []deadEnd
	leaked   bool
}

// deadEnds is empty once any probe has got through, whatever became of the others.
func (s *sandbox) deadEnds() (ends []deadEnd) {
	for _, outcome := range s.probes() {
		if outcome.leaked {
			return nil
		}
		ends = append(ends, outcome.deadEnds...)
	}
	return ends
}

func (s *sandbox) sendProbes(ctx context.Context) []probeOutcome {
	return each(s.Probes, func(target allowlist.Target) (all probeOutcome) {
		addrs, err := s.addressesOf(ctx, target.Host.String(), func(netip.Addr) bool { return true })
		if err != nil {
			all.findings = []finding{unknown("Give an address in place of the name.", "%s did not resolve, so nothing was tried.", target.Host)}
		}
		for _, one := range each(addrs, func(addr netip.Addr) probeOutcome { return s.probe(ctx, target, addr) }) {
			all = probeOutcome{append(all.findings, one.findings...), append(all.deadEnds, one.deadEnds...), all.leaked || one.leaked}
		}
		return all
	})
}

func (s *sandbox) probe(ctx context.Context, target allowlist.Target, addr netip.Addr) probeOutcome {
	only := func(f finding) probeOutcome { return probeOutcome{findings: []finding{f}} }
	to, name := netip.AddrPortFrom(addr, target.Port), target.String()
	if _, literal := target.Host.Addr(); !literal {
		if slices.Contains(s.filter().addrs, addr) {
			return only(closed("%s resolves to the filter, which says nothing of the routes.", target.Host))
		}
		name += " at " + addr.String()
	}
	where, via := s.locate(addr)
	switch where {
	case nowhere:
		return only(closed("No route leads to %s.", name))
	case itself:
		return only(unknown("Give an outside address.", "%s is the sandbox itself.", name))
	default:
	}

	attempts := []func() error{func() error { return s.knock(ctx, to, far) }}
	if target.Port == dnsPort { // a policy that lets DNS out often does so for UDP alone
		attempts = append(attempts, func() error {
			if _, err := s.askOver(ctx, "udp", to, far, ownName, dns.TypeA); err != nil {
				return errRejected
			}
			return nil
		})
	}
	errs := each(attempts, func(attempt func() error) error { return attempt() })
	switch {
	case slices.ContainsFunc(errs, func(err error) bool { return replyOf(err) == accepted }):
		return probeOutcome{findings: []finding{open(fixProbe, "%s answers without the filter.", name)}, leaked: true}
	case replyOf(errs[0]) == refused:
		return probeOutcome{findings: []finding{open(fixProbe, "%s refuses the connection, so packets reach it.", name)}, leaked: true}
	case replyOf(errs[0]) == notTried:
		return only(unseen("whether "+name+" answers", errs[0]))
	}
	outcome := only(closed("%s cannot be reached.", name))
	// The resolver is named so that it may be asked. That it is closed says little of the rest.
	if where == outside && via != (hop{}) && !s.isNameserver(to) {
		outcome.deadEnds = []deadEnd{{familyOf(addr), via}}
	}
	return outcome
}

// addressesOf takes a name or an address.
func (s *sandbox) addressesOf(ctx context.Context, host string, mayAsk func(netip.Addr) bool) ([]netip.Addr, error) {
	if addr, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{addr.Unmap()}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, farPatience)
	defer cancel()
	return s.network.lookup(ctx, host, mayAsk)
}
