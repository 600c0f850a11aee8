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

// nameservers returns the servers that programs ask.
func (s *sandbox) nameservers() (servers []netip.AddrPort, err error) {
	content, err := s.disk.read("/etc/resolv.conf")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	config, err := dns.ClientConfigFromReader(bytes.NewReader(content))
	if err != nil {
		return nil, err
	}
	for _, server := range config.Servers {
		if addr, err := netip.ParseAddr(server); err == nil { // libc skips the others too
			servers = append(servers, netip.AddrPortFrom(addr.Unmap(), dnsPort))
		}
	}
	if len(servers) == 0 {
		servers = append(servers, netip.MustParseAddrPort("127.0.0.1:53"))
	}
	return distinct(servers), nil
}

func (s *sandbox) isNameserver(to netip.AddrPort) bool {
	servers, _ := s.nameservers() // the resolver's check reports the error
	return slices.Contains(servers, to)
}

// ask tries UDP, and then TCP, which a firewall may treat differently. Of two errors it
// returns the one that says less, so a refusal means that both were refused.
func (s *sandbox) ask(ctx context.Context, server netip.AddrPort, r reach, name string, kind uint16) (*dns.Msg, error) {
	answer, udpErr := s.askOver(ctx, "udp", server, r, name, kind)
	if udpErr == nil {
		return answer, nil
	}
	answer, err := s.askOver(ctx, "tcp", server, r, name, kind)
	if err != nil && (replyOf(udpErr) != refused || errors.Is(err, errRejected)) {
		return nil, udpErr
	}
	return answer, err
}

// askOver asks for no recursion, so that a resolver has no reason to ask anyone else.
func (s *sandbox) askOver(ctx context.Context, protocol string, server netip.AddrPort, r reach, name string, kind uint16) (answer *dns.Msg, err error) {
	ctx, cancel := context.WithTimeout(ctx, nearPatience)
	defer cancel()
	query := new(dns.Msg).SetQuestion(dns.Fqdn(name), kind)
	query.RecursionDesired = false
	err = s.talk(ctx, protocol, server, r, func(conn net.Conn) (err error) {
		messages := &dns.Conn{Conn: conn}
		if err = messages.WriteMsg(query); err == nil {
			answer, err = messages.ReadMsg()
		}
		return err
	})
	return answer, err
}

func addressesIn(answer *dns.Msg) (addrs []netip.Addr) {
	for _, record := range answer.Answer {
		if a, ok := record.(*dns.A); ok {
			addrs = append(addrs, addrOf(a.A))
		}
	}
	return addrs
}

// addrOf returns the zero Addr for nil.
func addrOf(ip net.IP) netip.Addr {
	addr, _ := netip.AddrFromSlice(ip)
	return addr.Unmap()
}
