package sidecar

import (
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"
	"golang.org/x/net/netutil"
)

const (
	// answerTTL is short, in seconds, because a restarted sidecar may have a different address.
	answerTTL = 10
	// maxDNSConnections limits TCP connections. It can be low, because every answer fits in UDP.
	maxDNSConnections = 64
)

// A DNSServer answers every outside name with an address that leads to the filter. No query
// leaves the sandbox's network, so a query cannot carry data out.
type DNSServer struct {
	// Network holds the addresses whose queries are answered.
	Network Network
	// Links holds the sidecar's addresses. A client gets those on its own link, or else those on the
	// first link.
	Links []Link
	// Hosts maps the names of a sandbox's neighbours, in lower case with a final dot, to their
	// addresses.
	Hosts map[string][]netip.Addr
	// Resolve, if set, takes the place of Links. It returns the IPv4 address for a name outside Hosts.
	Resolve func(name string) (netip.Addr, error)
}

// Start serves UDP on packets and TCP on streams until stop is called. It calls onError if either
// fails.
func (d DNSServer) Start(packets net.PacketConn, streams net.Listener, onError func(error)) (stop func()) {
	var stops []func()
	for _, server := range []*dns.Server{{PacketConn: packets}, {Listener: netutil.LimitListener(streams, maxDNSConnections)}} {
		started, done := make(chan struct{}), make(chan struct{})
		server.Handler, server.NotifyStartedFunc = d, func() { close(started) }
		server.MsgAcceptFunc = func(header dns.Header) dns.MsgAcceptAction {
			if action := dns.DefaultMsgAcceptFunc(header); action == dns.MsgAccept {
				return action
			}
			// A rejection would be sent without checking who asked, so the query is ignored instead.
			return dns.MsgIgnore
		}
		go func() {
			defer close(done)
			if err := server.ActivateAndServe(); err != nil {
				onError(err)
			}
		}()
		// Wait for the start, because Shutdown fails on a server that has not started.
		select {
		case <-started:
		case <-done:
		}
		stops = append(stops, func() {
			// Shutdown fails only if the server has already stopped.
			_ = server.Shutdown()
			<-done
		})
	}
	return func() {
		for _, stop := range stops {
			stop()
		}
	}
}

// ServeDNS implements [dns.Handler].
func (d DNSServer) ServeDNS(w dns.ResponseWriter, query *dns.Msg) {
	client := peerAddr(w.RemoteAddr())
	if !d.Network.Contains(client) || len(query.Question) != 1 {
		return
	}
	reply := new(dns.Msg).SetReply(query)
	reply.Authoritative, reply.RecursionAvailable, reply.Compress = true, true, true
	question := query.Question[0]
	header := dns.RR_Header{Name: question.Name, Rrtype: question.Qtype, Class: dns.ClassINET, Ttl: answerTTL}
	addrs, err := d.lookup(question, client)
	if err != nil {
		reply.Rcode = dns.RcodeServerFailure
	}
	for _, addr := range addrs {
		switch {
		case question.Qclass != dns.ClassINET:
		case question.Qtype == dns.TypeA && addr.Is4():
			reply.Answer = append(reply.Answer, &dns.A{Hdr: header, A: addr.AsSlice()})
		case question.Qtype == dns.TypeAAAA && addr.Is6():
			reply.Answer = append(reply.Answer, &dns.AAAA{Hdr: header, AAAA: addr.AsSlice()})
		}
	}
	_ = w.WriteMsg(reply)
}

// lookup returns the addresses of localhost or of a neighbour. For any other name it returns what
// Resolve does, or else the sidecar's first address of each family.
func (d DNSServer) lookup(question dns.Question, client netip.Addr) (addrs []netip.Addr, _ error) {
	name := strings.ToLower(question.Name)
	// These names mean the client itself (RFC 6761), but many programs ask a DNS server about them.
	if dns.IsSubDomain("localhost.", name) {
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}, nil
	}
	if neighbour, ok := d.Hosts[name]; ok {
		return neighbour, nil
	}
	if d.Resolve != nil {
		if question.Qtype != dns.TypeA {
			return nil, nil
		}
		addr, err := d.Resolve(name)
		if err != nil {
			return nil, err
		}
		return []netip.Addr{addr}, nil
	}
	link := slices.IndexFunc(d.Links, func(link Link) bool { return Network(link).Contains(client) })
	for _, own := range d.Links[max(link, 0)] {
		if !slices.ContainsFunc(addrs, func(addr netip.Addr) bool { return addr.Is4() == own.Addr().Is4() }) {
			addrs = append(addrs, own.Addr())
		}
	}
	return addrs, nil
}
