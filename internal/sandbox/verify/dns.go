//go:build linux

package verify

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"net"
	"net/netip"
	"slices"

	"github.com/miekg/dns"
)

const dnsPort = 53

// nameservers returns the DNS servers that the sandbox's programs use. Like libc, it falls back to
// 127.0.0.1.
func (v *verifier) nameservers() (servers []netip.AddrPort, err error) {
	content, err := v.files.readFile("/etc/resolv.conf")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	config, err := dns.ClientConfigFromReader(bytes.NewReader(content))
	if err != nil {
		return nil, err
	}
	for _, server := range config.Servers {
		// libc also skips entries that are not addresses.
		if addr, err := netip.ParseAddr(server); err == nil {
			servers = append(servers, netip.AddrPortFrom(addr.Unmap(), dnsPort))
		}
	}
	if len(servers) == 0 {
		servers = append(servers, netip.MustParseAddrPort("127.0.0.1:53"))
	}
	return unique(servers), nil
}

func (v *verifier) isNameserver(to netip.AddrPort) bool {
	// checkResolver reports the error.
	servers, _ := v.nameservers()
	return slices.Contains(servers, to)
}

// queryDNS tries UDP and then TCP, because a firewall may treat them differently. If both fail, it
// returns the less conclusive error, so that a refusal means that both were refused.
func (v *verifier) queryDNS(ctx context.Context, server netip.AddrPort, sc scope, name string, qtype uint16) (*dns.Msg, error) {
	answer, udpErr := v.queryDNSOver(ctx, "udp", server, sc, name, qtype)
	if udpErr == nil {
		return answer, nil
	}
	answer, err := v.queryDNSOver(ctx, "tcp", server, sc, name, qtype)
	if err != nil && (classifyDial(udpErr) != dialRefused || errors.Is(err, errRejected)) {
		return nil, udpErr
	}
	return answer, err
}

// queryDNSOver sends one query over UDP or TCP. It does not request recursion, so that the resolver
// has no reason to forward the query.
func (v *verifier) queryDNSOver(ctx context.Context, protocol string, server netip.AddrPort, sc scope, name string, qtype uint16) (answer *dns.Msg, err error) {
	ctx, cancel := context.WithTimeout(ctx, linkTimeout)
	defer cancel()
	query := new(dns.Msg).SetQuestion(dns.Fqdn(name), qtype)
	query.RecursionDesired = false
	err = v.withConn(ctx, protocol, server, sc, func(conn net.Conn) (err error) {
		messages := &dns.Conn{Conn: conn}
		if err := messages.WriteMsg(query); err != nil {
			return err
		}
		answer, err = messages.ReadMsg()
		return err
	})
	return answer, err
}

// answerAddrs returns the addresses in the A records of an answer.
func answerAddrs(answer *dns.Msg) (addrs []netip.Addr) {
	for _, record := range answer.Answer {
		if a, ok := record.(*dns.A); ok {
			addrs = append(addrs, toAddr(a.A))
		}
	}
	return addrs
}

// toAddr converts a [net.IP]. It returns the zero Addr for nil.
func toAddr(ip net.IP) netip.Addr {
	addr, _ := netip.AddrFromSlice(ip)
	return addr.Unmap()
}
