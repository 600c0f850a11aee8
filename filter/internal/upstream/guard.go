package upstream

import (
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/sandstile/sandstile/allowlist"
)

// networksMaxAge is how long a listing of the machine's networks is used. A laptop changes
// networks while the proxy runs.
const networksMaxAge = time.Second

// A machineGuard is the configured guard with this machine's own addresses and networks added.
// If it cannot list them, it lets no address through.
type machineGuard struct {
	configured allowlist.Guard
	networks   func() ([]netip.Prefix, error)

	mu       sync.Mutex
	guard    allowlist.Guard
	listedAt time.Time
}

// checkHost fails for a reserved name or address literal.
func (g *machineGuard) checkHost(host allowlist.Host) error {
	if _, literal := host.Addr(); !literal {
		return g.configured.CheckHost(host)
	}
	guard, err := g.current()
	if err != nil {
		return err
	}
	return guard.CheckHost(host)
}

// vet returns those of addrs that are not reserved. It fails if that leaves none.
func (g *machineGuard) vet(addrs []netip.Addr, port uint16) ([]allowlist.Address, error) {
	guard, err := g.current()
	if err != nil {
		return nil, err
	}
	var refused error
	vetted := make([]allowlist.Address, 0, len(addrs))
	for _, addr := range addrs {
		address, err := guard.Vet(addr, port)
		if err != nil {
			refused = err
			continue
		}
		vetted = append(vetted, address)
	}
	if len(vetted) == 0 {
		return nil, refused
	}
	return vetted, nil
}

func (g *machineGuard) current() (allowlist.Guard, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now().Round(0) // The wall clock also counts the time in which the machine slept.
	if now.Sub(g.listedAt).Abs() >= networksMaxAge {
		networks, err := g.networks()
		if err != nil {
			return allowlist.Guard{}, fmt.Errorf("listing this machine's addresses: %w", err)
		}
		g.guard, g.listedAt = g.configured.With("the proxy's own network", networks...), now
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
		network, err := netip.ParsePrefix(addr.String())
		if err != nil {
			single, err := netip.ParseAddr(addr.String()) // Windows lists anycast addresses without a prefix.
			if err != nil {
				return nil, err
			}
			network = netip.PrefixFrom(single, single.BitLen())
		}
		networks[i] = network
	}
	return networks, nil
}
