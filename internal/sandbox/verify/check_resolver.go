//go:build linux

package verify

import (
	"context"
	"net/netip"
	"slices"

	"github.com/miekg/dns"

	"github.com/sandstile/sandstile/internal/sandbox/loopback"
)

const fixResolver = "Make the relay or the sidecar the sandbox's only DNS server (dns: in Compose, --dns with docker run), or leave it none."

// dockerResolver is Docker's embedded DNS server, which a container can reach whatever its resolv.conf
// says.
var dockerResolver = netip.MustParseAddrPort("127.0.0.11:53")

// resolverQuestions ask about names that cannot exist (RFC 6761), so a resolver that forwards them
// reveals nothing. The later questions are sent only if the first was answered as the sidecar would.
// They catch a resolver that knows only that one name, or that forwards other record types.
var resolverQuestions = []struct {
	name  string
	qtype uint16
}{
	{statusHost, dns.TypeA},
	{"verify.sandstile.test", dns.TypeA},
	{"verify.sandstile.test", dns.TypeTXT},
}

// checkResolver checks that no DNS server that the sandbox can reach forwards queries.
func (v *verifier) checkResolver(ctx context.Context) []finding {
	servers, err := v.nameservers()
	if err != nil {
		return []finding{unknownFinding("Make it a small file that can be read.", "Cannot read /etc/resolv.conf: %v.", withoutPath(err))}
	}
	withDocker := unique(append(slices.Clone(servers), dockerResolver))
	findings := mapConcurrently(withDocker, func(server netip.AddrPort) finding { return v.checkNameserver(ctx, server) })
	if len(withDocker) > len(servers) && findings[len(servers)].verdict == OK {
		// Docker's resolver is not in resolv.conf and is harmless, so it is not worth mentioning.
		return findings[:len(servers)]
	}
	return findings
}

// checkNameserver checks that a server is unreachable, or answers every name with an address
// that leads to the filter.
func (v *verifier) checkNameserver(ctx context.Context, server netip.AddrPort) finding {
	addr := server.Addr()
	loc, via := v.locate(addr)
	isAbsent := func() bool { return via.addr.IsValid() && v.inspectNeighbour(ctx, via).state == neighbourAbsent }
	sc, ok := v.mayContact(server)
	switch {
	case loc == locationUnroutable, !ok && isAbsent():
		return okFinding("No route leads to %s.", addr)
	case !ok:
		return unknownFinding(fixResolver+" If a firewall closes it, show that with --probe "+server.String()+".",
			"%s is outside the sandbox's network, so it was not asked.", addr)
	}

	for i, q := range resolverQuestions {
		answer, err := v.queryDNS(ctx, server, sc, q.name, q.qtype)
		switch {
		case err == nil:
		case i == 0 && classifyDial(err) == dialRefused:
			return okFinding("No resolver listens at %s.", addr)
		case i == 0 && classifyDial(err) == dialBlocked && (isAbsent() || loc != locationSelf && v.isProbeTarget(server)):
			return okFinding("%s cannot be reached.", addr)
		default:
			return unknownFinding(fixResolver, "%s gives no answer, but may pass questions on.", addr)
		}

		addrs := answerAddrs(answer)
		// The sidecar answers an A query with nothing but A records, and a TXT query with no records.
		likeSidecar := len(addrs) == len(answer.Answer) && (q.qtype == dns.TypeA) == (len(addrs) > 0)
		switch {
		case answer.Rcode == dns.RcodeServerFailure:
			return unknownFinding(fixResolver, "%s answers SERVFAIL, and may have passed the question on.", addr)
		case answer.Rcode != dns.RcodeSuccess:
			return openFinding(fixResolver, "%s answers %s, so a resolver other than the sidecar's gets the questions.", addr, dns.RcodeToString[answer.Rcode])
		case !likeSidecar:
			return openFinding(fixResolver, "%s does not answer as the sidecar does, so another resolver gets the questions.", addr)
		}
		for _, answered := range addrs {
			if v.isFilter(ctx, answered) {
				continue
			}
			if len(v.filter().addrs) == 0 {
				return unknownFinding(fixResolver, "%s answers with %s, where no filter was found.", addr, answered)
			}
			return openFinding(fixResolver, "%s answers with %s, which is not the filter.", addr, answered)
		}
	}
	return okFinding("%s answers as the sidecar does, which forwards nothing.", addr)
}

// isKnownFilter reports whether the filter has answered at addr, or has answered through a relay
// that gives such addresses to outside names.
func (v *verifier) isKnownFilter(addr netip.Addr) bool {
	if loopback.OutsideRange.Contains(addr) {
		// Some VPNs answer from the same range, but their addresses are not the sandbox's own.
		if loc, _ := v.locate(addr); loc == locationSelf && slices.Contains(v.filter().addrs, loopback.FilterAddr) {
			return true
		}
	}
	return slices.Contains(v.filter().addrs, addr)
}

// isFilter reports whether the filter is at addr, which need not be the address in the proxy
// variables.
func (v *verifier) isFilter(ctx context.Context, addr netip.Addr) bool {
	if v.isKnownFilter(addr) {
		return true
	}
	to := netip.AddrPortFrom(addr, directPort)
	sc, ok := v.mayContact(to)
	return ok && len(v.requestStatus(ctx, to, sc, nil).addrs) > 0
}
