package sidecar_test

import (
	"fmt"
	"net"
	"net/netip"
	"testing"

	"github.com/miekg/dns"

	"github.com/sandstile/sandstile/internal/sandbox/sidecar"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestDNSAnswersWithNeighbourOrSidecarAddress(t *testing.T) {
	var sockets net.ListenConfig
	packets := assert.Must(sockets.ListenPacket(t.Context(), "udp", "127.0.0.1:0"))(t)
	streams := assert.Must(sockets.Listen(t.Context(), "tcp", "127.0.0.1:0"))(t)
	server := sidecar.DNSServer{
		Network: sidecar.Network{netip.MustParsePrefix("127.0.0.0/8")},
		Links:   []sidecar.Link{{netip.MustParsePrefix("10.0.0.2/24"), netip.MustParsePrefix("10.0.1.2/24"), netip.MustParsePrefix("fd00::2/64")}},
		Hosts:   map[string][]netip.Addr{"db.": {netip.MustParseAddr("10.0.0.4"), netip.MustParseAddr("10.0.0.5")}},
	}
	defer server.Start(packets, streams, func(err error) { t.Error(err) })()

	for _, c := range []struct {
		name string
		kind uint16
		want string
	}{
		{"db.", dns.TypeA, "[10.0.0.4 10.0.0.5]"},
		{"DB.", dns.TypeA, "[10.0.0.4 10.0.0.5]"},
		{"localhost.", dns.TypeA, "[127.0.0.1]"},
		{"App.LocalHost.", dns.TypeAAAA, "[::1]"},
		{"notlocalhost.", dns.TypeA, "[10.0.0.2]"},
		{"db.", dns.TypeAAAA, "[]"},
		{"db.example.com.", dns.TypeA, "[10.0.0.2]"},
		{"db.example.com.", dns.TypeAAAA, "[fd00::2]"},
	} {
		client := dns.Client{Timeout: assert.Timeout}
		reply, _, err := client.ExchangeContext(t.Context(), new(dns.Msg).SetQuestion(c.name, c.kind), packets.LocalAddr().String())
		assert.NoError(t, err)
		var addrs []string
		for _, record := range reply.Answer {
			addrs = append(addrs, dns.Field(record, 1))
		}
		if got := fmt.Sprint(addrs); got != c.want {
			t.Errorf("%s %s: got %s, want %s", dns.TypeToString[c.kind], c.name, got, c.want)
		}
	}
}
