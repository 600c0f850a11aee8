package filter

import (
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/sandstile/sandstile/allowlist"
)

// networksMaxAge is how long a listing of the machine's networks is used. A
// laptop changes networks while the filter runs.
const networksMaxAge = time.Second

// A machineGuard is the configured guard with this machine's own addresses and
// on-link networks added. If it cannot list them, it lets no address through.
type machineGuard struct {
	base     allowlist.Guard
	networks func() ([]netip.Prefix, error)

	mu     sync.Mutex
	guard  allowlist.Guard
	listed time.Time
}

// checkHost refuses a reserved literal or name.
func (g *machineGuard) checkHost(host allowlist.Host) error {
	if _, literal := host.Addr(); !literal {
		return g.base.CheckHost(host)
	}
	guard, err := g.current()
	if err != nil {
		return err
	}
	return guard.CheckHost(host)
}

// vet drops the reserved ones of addrs, and fails if that leaves none.
func (g *machineGuard) vet(addrs []netip.Addr, port uint16) ([]allowlist.Address, error) {
	guard, err := g.current()
	if err != nil {
		return nil, err
	}
	vetted := make([]allowlist.Address, 0, len(addrs))
	for _, addr := range addrs {
		var address allowlist.Address
		if address, err = guard.Vet(addr, port); err == nil {
			vetted = append(vetted, address)
		}
	}
	if len(vetted) == 0 {
		return nil, err
	}
	return vetted, nil
}

func (g *machineGuard) current() (allowlist.Guard, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now().Round(0) // by the wall clock, so that sleep counts
	if now.Sub(g.listed).Abs() >= networksMaxAge {
		networks, err := g.networks()
		if err != nil {
			return allowlist.Guard{}, fmt.Errorf("listing this machine's addresses: %w", err)
		}
		g.guard, g.listed = g.base.With("the proxy's own network", networks...), now
	}
	return g.guard, nil
}

// machineNetworks returns the network of each address of each interface.
func machineNetworks() ([]netip.Prefix, error) {
	addrs, err := net.InterfaceAddrs()
	if err != nil {
		return nil, err
	}
	networks := make([]netip.Prefix, len(addrs))
	for i, addr := range addrs {
		if networks[i], err = netip.ParsePrefix(addr.String()); err == nil {
			continue
		}
		single, err := netip.ParseAddr(addr.String()) // Windows lists anycast addresses bare
		if err != nil {
			return nil, err
		}
		networks[i] = netip.PrefixFrom(single, single.BitLen())
	}
	return networks, nil
}
