package resolve

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"time"

	"github.com/miekg/dns"
)

const (
	rounds       = 2 // over all servers
	queryTimeout = 2 * time.Second
	udpSize      = 1232 // the largest that no common path fragments
	maxAliases   = 16
)

// ask returns the first usable answer to q and how long it may be kept. A name
// that does not exist has no addresses and no error.
func ask(ctx context.Context, servers []netip.AddrPort, q question) (addrs []netip.Addr, ttl time.Duration, err error) {
	for range rounds {
		for _, server := range servers {
			var reply *dns.Msg
			if reply, err = askServer(ctx, server, q); err == nil {
				addrs, ttl = readAnswer(reply, q)
				return addrs, ttl, nil
			}
			err = fmt.Errorf("server %s: %w", server, err)
		}
	}
	return nil, 0, err
}

func askServer(ctx context.Context, server netip.AddrPort, q question) (*dns.Msg, error) {
	reply, err := exchange(ctx, "udp", server, q)
	if reply != nil && reply.Truncated { // which may also have failed to unpack
		reply, err = exchange(ctx, "tcp", server, q)
	}
	switch {
	case err != nil:
		return nil, err
	case reply.Rcode != dns.RcodeSuccess && reply.Rcode != dns.RcodeNameError:
		return nil, fmt.Errorf("answered %s", dns.RcodeToString[reply.Rcode])
	case !reply.Response || reply.Truncated || len(reply.Question) != 1 || !q.is(reply.Question[0]):
		return nil, errors.New("answered another question")
	}
	return reply, nil
}

func (q question) is(other dns.Question) bool {
	return other.Qtype == q.qtype && other.Qclass == dns.ClassINET && strings.EqualFold(other.Name, q.name)
}

func exchange(ctx context.Context, network string, server netip.AddrPort, q question) (*dns.Msg, error) {
	client := dns.Client{Net: network, Timeout: queryTimeout}
	conn, err := client.DialContext(ctx, server.String())
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	// The client does not watch ctx while it waits.
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	query := new(dns.Msg).SetQuestion(q.name, q.qtype).SetEdns0(udpSize, false)
	reply, _, err := client.ExchangeWithConnContext(ctx, query, conn)
	return reply, err
}

// readAnswer follows the aliases from q's name and returns the addresses at
// their end. Records for any other name are ignored.
func readAnswer(reply *dns.Msg, q question) (addrs []netip.Addr, ttl time.Duration) {
	name, seconds := q.name, uint32(maxTTL/time.Second)
	for range maxAliases {
		alias := ""
		for _, record := range reply.Answer {
			header := record.Header()
			if !strings.EqualFold(header.Name, name) {
				continue
			}
			seconds = min(seconds, header.Ttl)
			if cname, ok := record.(*dns.CNAME); ok {
				alias = cname.Target
			} else if addr, ok := address(record); ok && header.Rrtype == q.qtype {
				addrs = append(addrs, addr)
			}
		}
		if len(addrs) > 0 || alias == "" {
			break
		}
		name = alias
	}
	if len(addrs) == 0 {
		seconds = min(seconds, negativeTTL(reply))
	}
	return addrs, time.Duration(seconds) * time.Second
}

func address(record dns.RR) (netip.Addr, bool) {
	switch record := record.(type) {
	case *dns.A:
		return netip.AddrFromSlice(record.A.To4())
	case *dns.AAAA:
		return netip.AddrFromSlice(record.AAAA)
	}
	return netip.Addr{}, false
}

// negativeTTL is how long the lack of an address may be kept (RFC 2308, section 5).
func negativeTTL(reply *dns.Msg) uint32 {
	for _, record := range reply.Ns {
		if soa, ok := record.(*dns.SOA); ok {
			return min(soa.Hdr.Ttl, soa.Minttl)
		}
	}
	return 0
}

func isTimeout(err error) bool {
	netErr, ok := errors.AsType[net.Error](err)
	return ok && netErr.Timeout()
}
