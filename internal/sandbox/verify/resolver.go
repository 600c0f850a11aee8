//go:build linux

package verify

import (
	"context"
	"net/netip"
	"slices"

	"github.com/miekg/dns"
)

const fixResolver = "Make the relay or the sidecar the sandbox's only DNS server (dns: in Compose, --dns with docker run), or leave it none."

// dockerResolver is in a container whatever its resolv.conf says.
var dockerResolver = netip.MustParseAddrPort("127.0.0.11:53")

// resolverQuestions are about names that cannot exist (RFC 6761), so a resolver that passes
// one on tells nobody anything. The later ones are put only to a resolver that got the
// first right, and catch one that knows that name alone, or forwards other types.
var resolverQuestions = []struct {
	name string
	kind uint16
}{
	{ownName, dns.TypeA},
	{"verify.sandstile.test", dns.TypeA},
	{"verify.sandstile.test", dns.TypeTXT},
}

func (s *sandbox) checkResolver(ctx context.Context) []finding {
	servers, err := s.nameservers()
	if err != nil {
		return []finding{unknown("Make it a small file that can be read.", "Cannot read /etc/resolv.conf: %v.", reasonOf(err))}
	}
	findings := each(distinct(append(slices.Clone(servers), dockerResolver)), func(server netip.AddrPort) finding { return s.judgeResolver(ctx, server) })
	if last := len(findings) - 1; last == len(servers) && findings[last].verdict == OK {
		return findings[:last] // not worth a word where it is not used
	}
	return findings
}

func (s *sandbox) judgeResolver(ctx context.Context, server netip.AddrPort) finding {
	addr := server.Addr()
	where, via := s.locate(addr)
	isAbsent := func() bool { return via.addr.IsValid() && s.sight(ctx, via).presence == absent }
	r, ok := s.mayContact(server)
	switch {
	case where == nowhere, !ok && isAbsent():
		return closed("No route leads to %s.", addr)
	case !ok:
		return unknown(fixResolver+" If a firewall closes it, show that with --probe "+server.String()+".",
			"%s is outside the sandbox's network, so it was not asked.", addr)
	}

	for i, q := range resolverQuestions {
		answer, err := s.ask(ctx, server, r, q.name, q.kind)
		switch {
		case err == nil:
		case i == 0 && replyOf(err) == refused:
			return closed("No resolver listens at %s.", addr)
		case i == 0 && replyOf(err) == blocked && (isAbsent() || where != itself && s.isProbed(server)):
			return closed("%s cannot be reached.", addr)
		default:
			return unknown(fixResolver, "%s gives no answer, but may pass questions on.", addr)
		}

		addrs := addressesIn(answer)
		switch {
		case answer.Rcode == dns.RcodeServerFailure:
			return unknown(fixResolver, "%s answers SERVFAIL, and may have passed the question on.", addr)
		case answer.Rcode != dns.RcodeSuccess:
			return open(fixResolver, "%s answers %s, so a resolver other than the sidecar's gets the questions.", addr, dns.RcodeToString[answer.Rcode])
		case len(addrs) != len(answer.Answer), (q.kind == dns.TypeA) != (len(addrs) > 0):
			return open(fixResolver, "%s does not answer as the sidecar does, so another resolver gets the questions.", addr)
		}
		for _, answered := range addrs {
			if s.isFilter(ctx, answered) {
				continue
			}
			if len(s.filter().addrs) == 0 {
				return unknown(fixResolver, "%s answers with %s, where no filter was found.", addr, answered)
			}
			return open(fixResolver, "%s answers with %s, which is not the filter.", addr, answered)
		}
	}
	return closed("%s answers as the sidecar does, which forwards nothing.", addr)
}

// isFilter also knows the filter at an address other than the one in the variables.
func (s *sandbox) isFilter(ctx context.Context, addr netip.Addr) bool {
	if slices.Contains(s.filter().addrs, addr) {
		return true
	}
	to := netip.AddrPortFrom(addr, directPort)
	r, ok := s.mayContact(to)
	return ok && len(s.askStatus(ctx, to, r, nil).addrs) > 0
}
