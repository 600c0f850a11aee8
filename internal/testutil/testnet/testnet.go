// Package testnet simulates the internet for tests. Start with [New].
//
// Its hosts have public-looking addresses, so the filter's check for reserved
// addresses treats them like real hosts. Those addresses exist only in a table: a dial
// goes to a listener on loopback, and a dial to an address that the test did not set up
// fails the test. A test of that check is therefore harmless even if the check is broken.
//
// A filter in the test's process uses [Net.Lookup] and [Net.Dial]. The binary
// uses [Net.DNSServer] and [Net.UpstreamProxy].
package testnet

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sandstile/sandstile/allowlist"
)

// A Net is the simulated network of one test. It records every DNS lookup and every dial.
type Net struct {
	// CA signs the certificates of the HTTPS hosts.
	CA *CA

	t        testing.TB
	mu       sync.Mutex
	lastAddr netip.Addr // the address that was assigned most recently
	names    map[string]func() ([]netip.Addr, error)
	ports    map[netip.AddrPort]func(context.Context) (net.Conn, error)
	memory   map[string]*memoryListener // by address; nil unless InMemory was called
	lookups  []string
	dials    []netip.AddrPort
}

// New returns a network with no hosts, which lasts as long as the test.
func New(t testing.TB) *Net {
	return &Net{
		CA:       NewCA(t),
		t:        t,
		lastAddr: netip.MustParseAddr("93.184.216.0"),
		names:    map[string]func() ([]netip.Addr, error){},
		ports:    map[netip.AddrPort]func(context.Context) (net.Conn, error){},
	}
}

// SetAddrs makes name resolve to these addresses.
func (n *Net) SetAddrs(name string, addrs ...string) {
	parsed := make([]netip.Addr, len(addrs))
	for i, addr := range addrs {
		parsed[i] = netip.MustParseAddr(addr)
	}
	n.SetLookupFunc(name, fixedAnswer(parsed...))
}

func fixedAnswer(addrs ...netip.Addr) func() ([]netip.Addr, error) {
	return func() ([]netip.Addr, error) { return addrs, nil }
}

// SetLookupFunc makes name resolve to whatever answer returns each time.
func (n *Net) SetLookupFunc(name string, answer func() ([]netip.Addr, error)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.names[name] = answer
}

// Addr returns the address of host. A name that is not known yet is assigned a new address.
func (n *Net) Addr(host string) netip.Addr {
	if addr, err := netip.ParseAddr(host); err == nil {
		return addr
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.names[host] == nil {
		n.lastAddr = n.lastAddr.Next()
		n.names[host] = fixedAnswer(n.lastAddr)
	}
	addrs, _ := n.names[host]()
	return addrs[0]
}

// Route makes a dial to the given host and port call dial.
func (n *Net) Route(host string, port uint16, dial func(context.Context) (net.Conn, error)) {
	address := netip.AddrPortFrom(n.Addr(host), port)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.ports[address] = dial
}

// Lookup resolves a name. It fails the test unless the name is absolute, with a trailing dot.
func (n *Net) Lookup(_ context.Context, name string) ([]netip.Addr, error) {
	relative, absolute := strings.CutSuffix(name, ".")
	if !absolute {
		n.t.Errorf("looked up %q, which a search domain could extend", name)
	}
	n.mu.Lock()
	n.lookups = append(n.lookups, relative)
	answer := n.names[relative]
	n.mu.Unlock()
	if answer == nil {
		return nil, &net.DNSError{Name: name, Err: "no such host", IsNotFound: true}
	}
	return answer()
}

// Dial connects to a port that the test has set up, and fails the test for any other.
func (n *Net) Dial(ctx context.Context, address allowlist.Address) (net.Conn, error) {
	return n.dial(ctx, address.AddrPort())
}

func (n *Net) dial(ctx context.Context, address netip.AddrPort) (net.Conn, error) {
	n.mu.Lock()
	n.dials = append(n.dials, address)
	dial := n.ports[address]
	n.mu.Unlock()
	if dial == nil {
		n.t.Errorf("dialled %s, which is no host of this test", address)
		return nil, errors.New("no such test host")
	}
	return dial(ctx)
}

// Lookups returns every name that has been looked up.
func (n *Net) Lookups() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.lookups)
}

// Dials returns every address that has been dialled.
func (n *Net) Dials() []netip.AddrPort {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.dials)
}

// AssertNoTraffic fails the test if anything has been looked up or dialled.
func (n *Net) AssertNoTraffic() {
	n.t.Helper()
	if lookups, dials := n.Lookups(), n.Dials(); len(lookups)+len(dials) > 0 {
		n.t.Errorf("looked up %q and dialled %v, want nothing to leave", lookups, dials)
	}
}
