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
	// answerTTL is short, since a new sidecar may have another address.
	answerTTL = 10
	// maxDNSConnections is for TCP, which no answer of ours is long enough to need.
	maxDNSConnections = 64
)

// A DNS answers every name but its Hosts with the sidecar's own address. It has no way
// to ask anyone, so no query can carry data out.
type DNS struct {
	Network Network
	// Own are the sidecar's addresses. An asker gets those of its own link, or else of the first.
	Own []Link
	// Hosts has the addresses of a sandbox's neighbours, by names in lower case with a final dot.
	Hosts map[string][]netip.Addr
}

// Start serves on both sockets until stop, and tells failed if one of them fails.
func (d DNS) Start(packets net.PacketConn, streams net.Listener, failed func(error)) (stop func()) {
	var stops []func()
	for _, server := range []*dns.Server{{PacketConn: packets}, {Listener: netutil.LimitListener(streams, maxDNSConnections)}} {
		started, done := make(chan struct{}), make(chan struct{})
		server.Handler, server.NotifyStartedFunc = d, func() { close(started) }
		server.MsgAcceptFunc = func(header dns.Header) dns.MsgAcceptAction {
			if action := dns.DefaultMsgAcceptFunc(header); action == dns.MsgAccept {
				return action
			}
			return dns.MsgIgnore // since a rejection would go to anyone
		}
		go func() {
			defer close(done)
			if err := server.ActivateAndServe(); err != nil {
				failed(err)
			}
		}()
		select { // a server that has not started cannot be stopped
		case <-started:
		case <-done:
		}
		stops = append(stops, func() {
			_ = server.Shutdown() // which fails only if it has stopped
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
func (d DNS) ServeDNS(w dns.ResponseWriter, query *dns.Msg) {
	asker := addressOf(w.RemoteAddr())
	if !d.Network.Has(asker) || len(query.Question) != 1 {
		return
	}
	reply := new(dns.Msg).SetReply(query)
	reply.Authoritative, reply.RecursionAvailable, reply.Compress = true, true, true
	question := query.Question[0]
	header := dns.RR_Header{Name: question.Name, Rrtype: question.Qtype, Class: dns.ClassINET, Ttl: answerTTL}
	for _, addr := range d.addressesOf(question.Name, asker) {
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

// addressesOf returns a neighbour's addresses, or else the sidecar's first one of each family.
func (d DNS) addressesOf(name string, asker netip.Addr) (addrs []netip.Addr) {
	if neighbour, ok := d.Hosts[strings.ToLower(name)]; ok {
		return neighbour
	}
	link := slices.IndexFunc(d.Own, func(link Link) bool { return Network(link).Has(asker) })
	for _, own := range d.Own[max(link, 0)] {
		if !slices.ContainsFunc(addrs, func(addr netip.Addr) bool { return addr.Is4() == own.Addr().Is4() }) {
			addrs = append(addrs, own.Addr())
		}
	}
	return addrs
}

// At returns the links at which a listener that is bound to an address is reached.
func At(bound netip.Addr, own []Link) []Link {
	if bound.IsUnspecified() {
		return own
	}
	return []Link{{netip.PrefixFrom(bound, bound.BitLen())}}
}
