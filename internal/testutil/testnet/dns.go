package testnet

import (
	"errors"
	"net"
	"net/netip"
	"testing"

	"github.com/miekg/dns"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// ServeDNS serves handler over UDP and TCP on one loopback port, and returns that address.
func ServeDNS(t testing.TB, handler dns.HandlerFunc) netip.AddrPort {
	t.Helper()
	// The UDP port with the same number as the TCP port may be taken, so try several.
	for range 20 {
		listener := Listen(t)
		packets, err := new(net.ListenConfig).ListenPacket(t.Context(), "udp", listener.Addr().String())
		if err != nil {
			continue
		}
		StartDNS(t, &dns.Server{Listener: listener, Handler: handler})
		StartDNS(t, &dns.Server{PacketConn: packets, Handler: handler})
		return netip.MustParseAddrPort(listener.Addr().String())
	}
	t.Fatal("found no port that is free for both UDP and TCP")
	return netip.AddrPort{}
}

// StartDNS runs server until the test ends. Its Listener or PacketConn must be set.
func StartDNS(t testing.TB, server *dns.Server) {
	started, ended := make(chan struct{}), make(chan error, 1)
	server.NotifyStartedFunc = func() { close(started) }
	go func() { ended <- server.ActivateAndServe() }()
	assert.Receive(t, "the DNS server", started)
	t.Cleanup(func() {
		_ = server.Shutdown()
		<-ended // Shutdown can return before the port is free for the next test.
	})
}

// DNSServer starts a DNS server for the network's names, and returns its address.
func (n *Net) DNSServer() netip.AddrPort { return ServeDNS(n.t, n.ServeDNS) }

// ServeDNS answers a query about the network's names, with a TTL of zero.
func (n *Net) ServeDNS(w dns.ResponseWriter, query *dns.Msg) {
	question, reply := query.Question[0], new(dns.Msg).SetReply(query)
	reply.RecursionAvailable = true
	addrs, err := n.Lookup(n.t.Context(), question.Name)
	if dnsErr, ok := errors.AsType[*net.DNSError](err); ok && dnsErr.IsNotFound {
		reply.Rcode = dns.RcodeNameError
	} else if err != nil {
		reply.Rcode = dns.RcodeServerFailure
	}
	header := dns.RR_Header{Name: question.Name, Rrtype: question.Qtype, Class: dns.ClassINET}
	for _, addr := range addrs {
		switch {
		case addr.Is4() && question.Qtype == dns.TypeA:
			reply.Answer = append(reply.Answer, &dns.A{Hdr: header, A: addr.AsSlice()})
		case addr.Is6() && question.Qtype == dns.TypeAAAA:
			reply.Answer = append(reply.Answer, &dns.AAAA{Hdr: header, AAAA: addr.AsSlice()})
		}
	}
	_ = w.WriteMsg(reply)
}
