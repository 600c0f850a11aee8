package resolve

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"testing"

	"github.com/miekg/dns"

	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestALookupLastsOnlyWhileSomeoneWaitsForIt(t *testing.T) {
	r := New([]netip.AddrPort{testnet.ServeDNS(t, func(dns.ResponseWriter, *dns.Msg) {})})
	defer r.Close()
	gaveUp, cancel := context.WithCancel(t.Context())
	cancel()
	q := question{"a.test.", dns.TypeA}
	shared := r.start(q)

	_, _ = r.Lookup(gaveUp, q.name)
	if !r.lookups.Contains(q) {
		t.Error("it was dropped while a request still waited")
	}
	r.leave(gaveUp, shared)
	_, err := shared.wait(t.Context())
	if stopped := errors.Is(err, context.Canceled) || errors.Is(err, net.ErrClosed); !stopped || r.lookups.Len() > 0 {
		t.Errorf("it ended with %v, and %d are kept; want it stopped and none kept", err, r.lookups.Len())
	}
}
