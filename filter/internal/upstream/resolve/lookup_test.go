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

func TestLookupIsCancelledWhenLastWaiterLeaves(t *testing.T) {
	unresponsive := testnet.ServeDNS(t, func(dns.ResponseWriter, *dns.Msg) {})
	r := New([]netip.AddrPort{unresponsive})
	defer r.Close()
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	q := question{"a.test.", dns.TypeA}
	shared := r.join(q)

	_, _ = r.Lookup(cancelled, q.name)
	if !r.cache.Contains(q) {
		t.Error("the lookup was dropped while it still had a waiter")
	}

	r.leave(cancelled, shared)
	if _, err := shared.wait(t.Context()); !errors.Is(err, context.Canceled) && !errors.Is(err, net.ErrClosed) {
		t.Errorf("the lookup ended with %v, want it cancelled", err)
	}
	if r.cache.Len() > 0 {
		t.Errorf("the cache has %d entries, want none", r.cache.Len())
	}
}
