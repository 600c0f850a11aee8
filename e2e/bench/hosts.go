//go:build e2e && linux

package main

import (
	"context"
	"net"
	"net/netip"
	"strings"

	"github.com/miekg/dns"
)

// A host is an origin's name and address. The address looks public to Sandstile, but exists only in
// the benchmark's namespace.
type host struct {
	name    string
	address netip.AddrPort
}

var (
	tunnelHost   = host{"tunnel.example.com", netip.MustParseAddrPort("93.184.216.1:443")}
	bulkHost     = host{"bulk.example.com", netip.MustParseAddrPort("93.184.216.2:443")}
	apiHost      = host{"api.example.com", netip.MustParseAddrPort("93.184.216.3:443")}
	plainHost    = host{"plain.example.com", netip.MustParseAddrPort("93.184.216.4:80")}
	registryHost = host{"registry.example.com", netip.MustParseAddrPort("93.184.216.5:443")}

	allHosts = []host{tunnelHost, bulkHost, apiHost, plainHost, registryHost}
)

// dnsTTL is the number of seconds for which a resolver may cache an answer.
const dnsTTL = 60

func listenDNS(ctx context.Context) (*dns.Server, error) {
	packets, err := new(net.ListenConfig).ListenPacket(ctx, "udp", "127.0.0.1:53")
	return &dns.Server{PacketConn: packets, Handler: dns.HandlerFunc(answerDNS)}, err
}

func answerDNS(w dns.ResponseWriter, query *dns.Msg) {
	question, reply := query.Question[0], new(dns.Msg).SetRcode(query, dns.RcodeNameError)
	reply.RecursionAvailable = true
	header := func(name string, rrType uint16) dns.RR_Header {
		return dns.RR_Header{Name: name, Rrtype: rrType, Class: dns.ClassINET, Ttl: dnsTTL}
	}
	for _, h := range allHosts {
		if !strings.EqualFold(question.Name, h.name+".") {
			continue
		}
		reply.Rcode = dns.RcodeSuccess
		if question.Qtype == dns.TypeA {
			reply.Answer = []dns.RR{&dns.A{Hdr: header(question.Name, dns.TypeA), A: h.address.Addr().AsSlice()}}
		}
	}
	if reply.Answer == nil { // By RFC 2308, an empty answer may be cached only if it has an SOA record.
		const zone = "example.com."
		reply.Ns = []dns.RR{&dns.SOA{Hdr: header(zone, dns.TypeSOA), Ns: zone, Mbox: zone, Minttl: dnsTTL}}
	}
	_ = w.WriteMsg(reply) // After an error the resolver's request fails, which ends the trial.
}
