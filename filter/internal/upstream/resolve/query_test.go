package resolve

import (
	"testing"

	"github.com/miekg/dns"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func FuzzParseAnswer(f *testing.F) {
	q := question{"a.test.", dns.TypeA}
	for _, lines := range [][]string{
		{"a.test. 4294967295 A 93.184.216.1", "a.test. AAAA 2606:4700::1"},
		{"a.test. CNAME b.test.", "B.test. CNAME a.test.", "c.test. A 127.0.0.1"},
	} {
		reply := new(dns.Msg).SetQuestion(q.name, q.qtype)
		for _, line := range lines {
			reply.Answer = append(reply.Answer, assert.Must(dns.NewRR(line))(f))
		}
		f.Add(assert.Must(reply.Pack())(f))
	}
	f.Fuzz(func(t *testing.T, packet []byte) {
		var reply dns.Msg
		if reply.Unpack(packet) != nil {
			return
		}
		addrs, ttl := parseAnswer(&reply, q)
		if ttl < 0 || ttl > maxTTL || len(addrs) > len(reply.Answer) {
			t.Errorf("got %v with a TTL of %v from %d records", addrs, ttl, len(reply.Answer))
		}
		for _, addr := range addrs {
			if !addr.Is4() {
				t.Errorf("got %v for an A query", addr)
			}
		}
	})
}
