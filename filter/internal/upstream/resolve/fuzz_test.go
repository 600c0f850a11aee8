package resolve

import (
	"testing"

	"github.com/miekg/dns"

	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func FuzzAnswer(f *testing.F) {
	q := question{"a.test.", dns.TypeA}
	for _, lines := range [][]string{
		{"a.test. 4294967295 A 93.184.216.1", "a.test. AAAA 2606:4700::1"},
		{"a.test. CNAME b.test.", "B.test. CNAME a.test.", "c.test. A 127.0.0.1"},
	} {
		reply := new(dns.Msg).SetQuestion(q.name, q.qtype)
		for _, line := range lines {
			reply.Answer = append(reply.Answer, testnet.Must(dns.NewRR(line))(f))
		}
		f.Add(testnet.Must(reply.Pack())(f))
	}
	f.Fuzz(func(t *testing.T, packet []byte) {
		var reply dns.Msg
		if reply.Unpack(packet) != nil {
			return
		}
		addrs, ttl := readAnswer(&reply, q)
		if ttl < 0 || ttl > maxTTL || len(addrs) > len(reply.Answer) {
			t.Errorf("got %v for %v", addrs, ttl)
		}
		for _, addr := range addrs {
			if !addr.Is4() {
				t.Errorf("got %v for an A query", addr)
			}
		}
	})
}
