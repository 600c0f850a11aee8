// Package loopback gives a network to containers that have only a loopback interface, and
// so no way to the engine's host.
//
// Each network namespace has a relay. The sandbox's relay listens at [Filter] for what is
// meant for the filter. If there are services, each has a namespace and a relay of its own,
// and the relays hand each other IP packets over Unix sockets in a shared folder.
package loopback

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/filter"
)

// These addresses exist only inside a sandbox's namespaces, so every sandbox has the same.
var (
	// Filter is the address at which the sandbox and its services reach the filter.
	Filter = netip.AddrFrom4([4]byte{10, 213, 0, 2})
	// Sandbox is the sandbox's own address. The services have those that follow it.
	Sandbox = Filter.Next()
	// Resolver is the DNS server in every namespace. Docker's has this address too, and
	// services' settings often name it.
	Resolver = netip.AddrFrom4([4]byte{127, 0, 0, 11})
)

// Ports are the ports at [Filter].
var Ports = map[filter.Protocol]uint16{filter.Proxy: 3128, filter.DirectHTTP: 80, filter.DirectHTTPS: 443}

// Address returns where the filter speaks a protocol.
func Address(protocol filter.Protocol) netip.AddrPort {
	return netip.AddrPortFrom(Filter, Ports[protocol])
}

// SwitchFolder holds each relay's Unix socket. Only the relays mount it.
const SwitchFolder = "/sandstile-switch"

// Capabilities are what a relay needs, as root, to set up its namespace and then to become
// an ordinary user.
var Capabilities = []string{"NET_ADMIN", "NET_RAW", "SETGID", "SETUID"}

// A Host is the sandbox or one of its services.
type Host struct {
	Addr  netip.Addr `json:"addr"`
	Names []string   `json:"names"`
}

// A Config tells a relay which namespace it is in, and who else there is.
type Config struct {
	Self  netip.Addr `json:"self"`
	Hosts []Host     `json:"hosts"`
}

// A Carrier takes the connections of listeners to the filter until ctx ends.
type Carrier func(ctx context.Context, listeners map[filter.Protocol]net.Listener) error

// A Handover is a folder that a relay shares with a sidecar on the same machine. Over the Unix
// sockets there, the relay sends the descriptor of each connection, so no data passes through it.
type Handover string

func (c Config) isSandbox() bool { return c.Self == Sandbox }

// own returns the addresses of this namespace.
func (c Config) own() []netip.Addr {
	if c.isSandbox() {
		return []netip.Addr{Sandbox, Filter}
	}
	return []netip.Addr{c.Self}
}

// others returns the addresses of the other namespaces.
func (c Config) others() []netip.Addr {
	all := []netip.Addr{Filter}
	for _, host := range c.Hosts {
		all = append(all, host.Addr)
	}
	return slices.DeleteFunc(all, func(addr netip.Addr) bool { return slices.Contains(c.own(), addr) })
}

// names returns the addresses of each name, which is in lower case and ends in a dot.
func (c Config) names() map[string][]netip.Addr {
	names := map[string][]netip.Addr{}
	for _, host := range c.Hosts {
		for _, name := range host.Names {
			if name = strings.ToLower(name) + "."; !slices.Contains(names[name], host.Addr) {
				names[name] = append(names[name], host.Addr)
			}
		}
	}
	return names
}
