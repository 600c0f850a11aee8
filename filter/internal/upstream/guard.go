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
	loopbacks  func() ([]netip.Prefix, error) // nil if there is no backend, since only those need it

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

// vet returns those of addrs that r may lead to, and an error unless that is all of them.
func (g *machineGuard) vet(r route, addrs []netip.Addr) ([]allowlist.Address, error) {
	guard, err := g.current()
	if err != nil {
		return nil, err
	}
	var refused error
	vetted := make([]allowlist.Address, 0, len(addrs))
	for _, addr := range addrs {
		address, err := r.vet(guard, addr)
		if err != nil {
			refused = err
			continue
		}
		vetted = append(vetted, address)
	}
	return vetted, refused
}

func (g *machineGuard) current() (allowlist.Guard, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now().Round(0) // The wall clock also counts the time in which the machine slept.
	if now.Sub(g.listedAt).Abs() >= networksMaxAge {
		guard, err := g.list()
		if err != nil {
			return allowlist.Guard{}, fmt.Errorf("listing this machine's addresses: %w", err)
		}
		g.guard, g.listedAt = guard, now
	}
	return g.guard, nil
}

// list returns the configured guard with the machine's present networks. A backend may be a neighbour
// on one of those, but never the machine itself.
func (g *machineGuard) list() (allowlist.Guard, error) {
	networks, err := g.networks()
	if err != nil {
		return allowlist.Guard{}, err
	}
	var own []netip.Prefix
	if g.loopbacks != nil {
		own, err = g.loopbacks()
	}
	for _, network := range networks {
		own = append(own, netip.PrefixFrom(network.Addr(), network.Addr().BitLen()))
	}
	const purpose = "the proxy's own network"
	return g.configured.With(purpose+" address", own...).WithLocalNetworks(purpose, networks...), err
}

// machineNetworks returns the network of each address of each interface.
func machineNetworks() ([]netip.Prefix, error) {
	addrs, err := net.InterfaceAddrs()
	if err != nil {
		return nil, err
	}
	return parseNetworks(addrs)
}

// loopbackNetworks returns the networks of the loopback interfaces. Linux answers for every address in those.
func loopbackNetworks() ([]netip.Prefix, error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	var all []net.Addr
	for _, link := range interfaces {
		if link.Flags&net.FlagLoopback == 0 {
			continue
		}
		addrs, err := link.Addrs()
		if err != nil {
			return nil, err
		}
		all = append(all, addrs...)
	}
	return parseNetworks(all)
}

func parseNetworks(addrs []net.Addr) ([]netip.Prefix, error) {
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
