package resolve

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/miekg/dns"
)

const (
	attemptsPerServer = 2
	queryTimeout      = 2 * time.Second
	// udpPayloadSize is the largest EDNS payload that common network paths do not fragment.
	udpPayloadSize = 1232
	maxCNAMEChain  = 16
)

// A question is a DNS name and a record type. It is also the key of the cache.
type question struct {
	name  string
	qtype uint16 // dns.TypeNone for the system's resolver, which returns both address families
}

func (q question) matches(other dns.Question) bool {
	return other.Qtype == q.qtype && other.Qclass == dns.ClassINET && strings.EqualFold(other.Name, q.name)
}

// queryServers tries the servers in order. It returns the first usable answer to q, and how long
// that may be cached. For a name that does not exist it returns no addresses and no error.
func queryServers(ctx context.Context, servers []netip.AddrPort, q question) ([]netip.Addr, time.Duration, error) {
	var lastErr error
	for range attemptsPerServer {
		for _, server := range servers {
			reply, err := queryServer(ctx, server, q)
			if err == nil {
				addrs, ttl := parseAnswer(reply, q)
				return addrs, ttl, nil
			}
			lastErr = fmt.Errorf("server %s: %w", server, err)
		}
	}
	return nil, 0, lastErr
}

// queryServer sends q over UDP, and again over TCP if the reply is truncated.
func queryServer(ctx context.Context, server netip.AddrPort, q question) (*dns.Msg, error) {
	reply, err := exchange(ctx, "udp", server, q)
	if reply != nil && reply.Truncated { // A truncated reply may come with an error from unpacking it.
		reply, err = exchange(ctx, "tcp", server, q)
	}
	switch {
	case err != nil:
		return nil, err
	case reply.Rcode != dns.RcodeSuccess && reply.Rcode != dns.RcodeNameError:
		return nil, fmt.Errorf("answered %s", dns.RcodeToString[reply.Rcode])
	case !reply.Response || reply.Truncated || len(reply.Question) != 1 || !q.matches(reply.Question[0]):
		return nil, errors.New("answered another question")
	}
	return reply, nil
}

func exchange(ctx context.Context, network string, server netip.AddrPort, q question) (*dns.Msg, error) {
	client := dns.Client{Net: network, Timeout: queryTimeout}
	conn, err := client.DialContext(ctx, server.String())
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	// The client ignores the cancellation of ctx while it waits for the reply.
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer stop()

	query := new(dns.Msg).SetQuestion(q.name, q.qtype).SetEdns0(udpPayloadSize, false)
	reply, _, err := client.ExchangeWithConnContext(ctx, query, conn)
	return reply, err
}

// parseAnswer follows the CNAME chain from q's name. It returns the addresses at the end of the
// chain, and the shortest TTL along it. It ignores records for any other name.
func parseAnswer(reply *dns.Msg, q question) (addrs []netip.Addr, ttl time.Duration) {
	name := q.name
	ttlSeconds := uint32(maxTTL / time.Second)
	for range maxCNAMEChain {
		target := ""
		for _, record := range reply.Answer {
			header := record.Header()
			if !strings.EqualFold(header.Name, name) {
				continue
			}
			ttlSeconds = min(ttlSeconds, header.Ttl)
			if cname, ok := record.(*dns.CNAME); ok {
				target = cname.Target
			} else if addr, ok := recordAddr(record); ok && header.Rrtype == q.qtype {
				addrs = append(addrs, addr)
			}
		}
		if len(addrs) > 0 || target == "" {
			break
		}
		name = target
	}
	if len(addrs) == 0 {
		ttlSeconds = min(ttlSeconds, negativeTTL(reply))
	}
	return addrs, time.Duration(ttlSeconds) * time.Second
}

// recordAddr returns the address in an A or AAAA record.
func recordAddr(record dns.RR) (netip.Addr, bool) {
	switch record := record.(type) {
	case *dns.A:
		return netip.AddrFromSlice(record.A.To4())
	case *dns.AAAA:
		return netip.AddrFromSlice(record.AAAA)
	}
	return netip.Addr{}, false
}

// negativeTTL returns for how many seconds a reply without addresses may be cached (RFC 2308, section 5).
func negativeTTL(reply *dns.Msg) uint32 {
	for _, record := range reply.Ns {
		if soa, ok := record.(*dns.SOA); ok {
			return min(soa.Hdr.Ttl, soa.Minttl)
		}
	}
	return 0
}
