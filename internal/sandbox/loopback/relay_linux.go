package loopback

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"syscall"

	"github.com/vishvananda/netlink"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/sandbox/sidecar"
)

// relayUser is the user and group that a relay becomes. It is neither root nor the agent. The
// sidecar's image runs as the same user.
const relayUser = 65532

// RunRelay sets up the relay's namespace, gives up its privileges, and then answers DNS queries and
// switches packets until ctx ends. The sandbox's own relay also calls forward, once every service's
// relay is ready, and returns when forward does.
func RunRelay(ctx context.Context, c Config, forward ForwardFunc) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	hasFirewall, err := setUpNamespace(c)
	if errors.Is(err, os.ErrPermission) {
		return fmt.Errorf("%w: a relay must start as root, with the capabilities %v", err, RelayCapabilities)
	}
	if err != nil {
		return err
	}

	ns := namespace{Config: c, hasFirewall: hasFirewall, names: newNameTable()}
	dnsAddrs := []netip.AddrPort{dnsAddrPort}
	if c.isSandbox() && len(c.peerAddrs()) > 0 {
		dnsAddrs = append(dnsAddrs, sharedDNSAddrPort)
	}
	for _, addr := range dnsAddrs {
		stopDNS, err := ns.startDNS(ctx, addr, fail)
		if err != nil {
			return err
		}
		defer stopDNS()
	}
	listeners := map[filter.Protocol]net.Listener{}
	if c.isSandbox() {
		for protocol := range FilterPorts {
			listener, err := ns.listen(ctx, protocol)
			if err != nil {
				return err
			}
			defer listener.Close()
			listeners[protocol] = listener
		}
	}
	packetSwitch, err := openSwitch(c)
	if err != nil {
		return fmt.Errorf("joining the sandbox and its services: %w", err)
	}
	defer packetSwitch.close()

	if err := errors.Join(syscall.Setgroups(nil), syscall.Setgid(relayUser), syscall.Setuid(relayUser)); err != nil {
		return fmt.Errorf("giving up root: %w", err)
	}
	packetSwitch.start(fail)
	if !c.isSandbox() {
		<-ctx.Done()
		return context.Cause(ctx)
	}
	if err := waitForRelays(ctx, c); err != nil {
		return err
	}
	return forward(ctx, listeners)
}

// A namespace is a relay's network namespace, once it is set up.
type namespace struct {
	Config
	hasFirewall bool
	names       *nameTable // stays empty in a service's namespace, and without a firewall
}

// listenAddr returns where the relay must listen for an address that it offers.
func (ns namespace) listenAddr(public netip.AddrPort) string {
	if ns.hasFirewall {
		return redirectTarget(public).String()
	}
	return public.String()
}

// listen opens the listener for one of the filter's protocols.
func (ns namespace) listen(ctx context.Context, protocol filter.Protocol) (net.Listener, error) {
	var config net.ListenConfig
	config.SetMultipathTCP(false) // A loopback interface has only one path.
	listener, err := config.Listen(ctx, "tcp4", ns.listenAddr(FilterAddrPort(protocol)))
	if err != nil || !ns.hasFirewall {
		return listener, err
	}
	return redirectedListener{Listener: listener, protocol: protocol, names: ns.names, destination: originalDestination}, nil
}

// resolveOutside returns the address for a name that is no host's.
func (ns namespace) resolveOutside(ctx context.Context, name string) (netip.Addr, error) {
	switch {
	case !ns.hasFirewall:
		return FilterAddr, nil
	case ns.isSandbox():
		return ns.names.addrOf(name), nil
	}
	return askForAddr(ctx, sharedDNSAddrPort, name)
}

// startDNS starts a server that resolves the hosts' names to their addresses, and every other name
// to an address that leads to the filter.
func (ns namespace) startDNS(ctx context.Context, addr netip.AddrPort, onError func(error)) (stop func(), _ error) {
	var config net.ListenConfig
	packets, errUDP := config.ListenPacket(ctx, "udp4", ns.listenAddr(addr))
	streams, errTCP := config.Listen(ctx, "tcp4", ns.listenAddr(addr))
	if err := errors.Join(errUDP, errTCP); err != nil {
		return nil, err
	}
	server := sidecar.DNSServer{
		Network: sidecar.Network{netip.PrefixFrom(netip.IPv4Unspecified(), 0)}, // Only the sandbox and its services can reach the server.
		Hosts:   ns.dnsRecords(),
		Resolve: func(name string) (netip.Addr, error) { return ns.resolveOutside(ctx, name) },
	}
	return server.Start(packets, streams, onError), nil
}

// loopbackIndex is the index of the loopback interface in every namespace.
const loopbackIndex = 1

// setUpNamespace gives the namespace its addresses, its routes and, if the kernel can, its firewall.
func setUpNamespace(c Config) (hasFirewall bool, _ error) {
	if err := refuseOtherInterfaces(); err != nil {
		return false, err
	}
	if err := addAddresses(c); err != nil {
		return false, fmt.Errorf("adding addresses to the loopback interface: %w", err)
	}
	switch err := installFirewall(c); {
	case err == nil:
		return true, addRoutes(c)
	case len(c.peerAddrs()) > 0:
		return false, fmt.Errorf("services need nftables with NAT, which the engine's kernel does not offer: %w", err)
	}
	// The firewall has no part in isolating the sandbox, so a sandbox with no services can do without
	// it. The relay then listens on the offered ports directly, and serves no others.
	return false, nil
}

// refuseOtherInterfaces keeps a relay from changing a network that is not a sandbox's. The
// tunnel interfaces that some kernels put in every namespace are down, and do not count.
func refuseOtherInterfaces() error {
	interfaces, err := net.Interfaces()
	for _, iface := range interfaces {
		if iface.Flags&net.FlagUp != 0 && iface.Index != loopbackIndex {
			return fmt.Errorf("a relay's container must have no network, and this one has the interface %q: use --network none, or network_mode: none", iface.Name)
		}
	}
	return err
}

// addAddresses adds this namespace's addresses to the loopback interface.
func addAddresses(c Config) error {
	var err error
	lo := &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: loopbackIndex, Name: "lo"}}
	for _, addr := range c.localAddrs() {
		// Start-up scripts that look for their own address skip those with the label "lo".
		err = errors.Join(err, netlink.AddrReplace(lo, &netlink.Addr{IPNet: ipNet(hostPrefix(addr)), Label: "lo:sandstile"}))
	}
	return err
}

// addRoutes routes the other namespaces' addresses to the loopback interface, where the switch picks
// their packets up. In the sandbox's namespace, it makes the outside names' addresses local.
func addRoutes(c Config) error {
	var routes []netlink.Route
	for _, prefix := range c.peerPrefixes() {
		routes = append(routes, netlink.Route{Dst: ipNet(prefix), Scope: netlink.SCOPE_LINK})
	}
	if c.isSandbox() {
		routes = append(routes, netlink.Route{Dst: ipNet(OutsideRange), Scope: netlink.SCOPE_HOST, Type: syscall.RTN_LOCAL, Table: syscall.RT_TABLE_LOCAL})
	}
	for _, route := range routes {
		route.LinkIndex, route.Src = loopbackIndex, c.Self.AsSlice()
		if err := netlink.RouteReplace(&route); err != nil {
			return fmt.Errorf("adding the route to %s: %w", route.Dst, err)
		}
	}
	return nil
}

func ipNet(prefix netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())}
}
