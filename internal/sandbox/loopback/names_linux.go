package loopback

import (
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"net/netip"
	"strings"
	"sync"

	"github.com/miekg/dns"

	"github.com/sandstile/sandstile/allowlist"
)

const (
	outsideRangeSize = 1 << (32 - outsideRangeBits)
	// maxNames bounds a nameTable, whose names the sandbox chooses. It leaves half of the range
	// unused, so that a free address is quick to find.
	maxNames = outsideRangeSize / 2
)

// A nameTable gives each outside name an address of its own, so that a connection to any port shows
// which name its client has looked up. Only the sandbox's relay has one.
//
// An address is never taken back, because a client may cache it for ever.
type nameTable struct {
	mu    sync.Mutex
	names map[netip.Addr]string
}

func newNameTable() *nameTable { return &nameTable{names: map[netip.Addr]string{}} }

// addrOf returns the address for a name in a DNS query. It returns [FilterAddr], where only the
// filter's own ports are open, if the name cannot be an outside host's or if the table is full.
func (t *nameTable) addrOf(query string) netip.Addr {
	host, err := allowlist.ParseHost(query)
	name := host.String()
	// A name without a dot is meant for a neighbour, such as a service that was not started.
	if _, literal := host.Addr(); err != nil || literal || !strings.Contains(name, ".") || strings.HasSuffix(name, ".invalid") {
		return FilterAddr
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	// The search starts at a hash, so that an address which was noted before a resume is unlikely
	// to belong to another name afterwards.
	for i := crc32.ChecksumIEEE([]byte(name)); ; i++ {
		addr := outsideAddr(i)
		switch owner, taken := t.names[addr]; {
		case owner == name:
			return addr
		case taken:
		case len(t.names) >= maxNames:
			return FilterAddr
		default:
			t.names[addr] = name
			return addr
		}
	}
}

// nameOf returns the name that was given addr.
func (t *nameTable) nameOf(addr netip.Addr) (name string, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	name, ok = t.names[addr]
	return name, ok
}

// outsideAddr returns an address of [OutsideRange] by its index, which wraps around.
func outsideAddr(index uint32) netip.Addr {
	addr := OutsideRange.Addr().As4()
	binary.BigEndian.PutUint32(addr[:], binary.BigEndian.Uint32(addr[:])+index%outsideRangeSize)
	return netip.AddrFrom4(addr)
}

// askForAddr gets a name's address from the DNS server of the sandbox's relay. A service's relay
// uses it in place of a table, so that an address means the same in every namespace.
func askForAddr(ctx context.Context, server netip.AddrPort, name string) (netip.Addr, error) {
	reply, err := dns.ExchangeContext(ctx, new(dns.Msg).SetQuestion(name, dns.TypeA), server.String())
	if err != nil {
		return netip.Addr{}, err
	}
	if len(reply.Answer) == 0 {
		return netip.Addr{}, errors.New("the sandbox's relay has answered with no address")
	}
	return netip.ParseAddr(dns.Field(reply.Answer[0], 1))
}
