// Package loopback gives a network to containers that have only a loopback interface, and
// therefore no route to the engine's host.
//
// Each network namespace belongs to a relay container. The sandbox's relay listens at [FilterAddr]
// for the connections that are meant for the filter. Each service has a namespace and a relay of
// its own, and the relays pass each other IP packets over Unix sockets in a shared folder.
//
// DNS gives each outside name an address in [OutsideRange]. The firewall sends every TCP port of
// those addresses to the sandbox's relay, which tells the filter what name and port were meant.
//
// Start with [RunRelay], which is a relay's main function.
package loopback

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/sandstile/sandstile/filter"
)

// These addresses exist only inside a sandbox's namespaces, so every sandbox has the same ones.
var (
	// FilterAddr is the address at which the sandbox and its services reach the filter.
	FilterAddr = netip.AddrFrom4([4]byte{10, 213, 0, 2})
	// SandboxAddr is the sandbox's own address. The services have the addresses that follow it.
	SandboxAddr = FilterAddr.Next()
	// ResolverAddr is the address of the DNS server in every namespace. It is the same as
	// Docker's, because services' settings often name that one.
	ResolverAddr = netip.AddrFrom4([4]byte{127, 0, 0, 11})
)

// OutsideRange has the addresses that stand for outside names. It is set aside for benchmarks
// (RFC 2544), so no real service has it, and other proxies use it in the same way.
var OutsideRange = netip.PrefixFrom(netip.AddrFrom4([4]byte{198, 18, 0, 0}), outsideRangeBits)

const outsideRangeBits = 15

// FilterPorts has the port at [FilterAddr] for each of the filter's protocols.
var FilterPorts = map[filter.Protocol]uint16{filter.Proxy: 3128, filter.DirectHTTP: 80, filter.DirectHTTPS: 443}

// FilterAddrPort returns where a sandbox reaches the filter for a protocol.
func FilterAddrPort(protocol filter.Protocol) netip.AddrPort {
	return netip.AddrPortFrom(FilterAddr, FilterPorts[protocol])
}

// SwitchFolder holds each relay's Unix socket. Only the relays mount it.
const SwitchFolder = "/sandstile-switch"

// RelayCapabilities are what a relay needs, as root, to set up its namespace and then to become
// an ordinary user.
var RelayCapabilities = []string{"NET_ADMIN", "NET_RAW", "SETGID", "SETUID"}

// A Host is the sandbox or one of its services, with its DNS names.
type Host struct {
	Addr  netip.Addr `json:"addr"`
	Names []string   `json:"names"`
}

// A Config describes a sandbox's network to one of its relays.
type Config struct {
	// Self is the address of the host whose namespace the relay owns.
	Self netip.Addr `json:"self"`
	// Hosts lists all hosts, including that one.
	Hosts []Host `json:"hosts"`
}

// A ForwardFunc passes the connections of listeners on to the filter, until ctx ends.
type ForwardFunc func(ctx context.Context, listeners map[filter.Protocol]net.Listener) error

// A HandoverFolder is a folder that a relay shares with a sidecar on the same machine. The relay sends
// the descriptor of each connection over a Unix socket in that folder, so no data passes through it.
type HandoverFolder string

func (c Config) isSandbox() bool { return c.Self == SandboxAddr }

// localAddrs returns the addresses of this namespace.
func (c Config) localAddrs() []netip.Addr {
	if c.isSandbox() {
		return []netip.Addr{SandboxAddr, FilterAddr}
	}
	return []netip.Addr{c.Self}
}

// peerAddrs returns the addresses of the other namespaces.
func (c Config) peerAddrs() []netip.Addr {
	all := []netip.Addr{FilterAddr}
	for _, host := range c.Hosts {
		all = append(all, host.Addr)
	}
	return slices.DeleteFunc(all, func(addr netip.Addr) bool { return slices.Contains(c.localAddrs(), addr) })
}

// peerPrefixes returns every destination that belongs to another namespace.
func (c Config) peerPrefixes() (prefixes []netip.Prefix) {
	for _, addr := range c.peerAddrs() {
		prefixes = append(prefixes, hostPrefix(addr))
	}
	if !c.isSandbox() {
		prefixes = append(prefixes, OutsideRange)
	}
	return prefixes
}

// hostPrefix returns the prefix that contains only addr.
func hostPrefix(addr netip.Addr) netip.Prefix { return netip.PrefixFrom(addr, addr.BitLen()) }

// dnsRecords returns the addresses of each name. The names are in lower case and end in a dot.
func (c Config) dnsRecords() map[string][]netip.Addr {
	records := map[string][]netip.Addr{}
	for _, host := range c.Hosts {
		for _, name := range host.Names {
			name = strings.ToLower(name) + "."
			if !slices.Contains(records[name], host.Addr) {
				records[name] = append(records[name], host.Addr)
			}
		}
	}
	return records
}

// AcceptEach calls handle with each of a listener's connections in turn, until the listener is closed.
func AcceptEach(listener net.Listener, handle func(net.Conn)) {
	const retryDelay = 50 * time.Millisecond
	for {
		conn, err := listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil: // The system is short of descriptors or memory.
			time.Sleep(retryDelay)
		default:
			handle(conn)
		}
	}
}
