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
	listenAddr, err := setUpNamespace(c)
	if errors.Is(err, os.ErrPermission) {
		return fmt.Errorf("%w: a relay must start as root, with the capabilities %v", err, RelayCapabilities)
	}
	if err != nil {
		return err
	}

	stopDNS, err := startDNS(ctx, c, listenAddr(dnsAddrPort), fail)
	if err != nil {
		return err
	}
	defer stopDNS()
	listeners := map[filter.Protocol]net.Listener{}
	if c.isSandbox() {
		var config net.ListenConfig
		config.SetMultipathTCP(false) // A loopback interface has only one path.
		for protocol := range FilterPorts {
			listener, err := config.Listen(ctx, "tcp4", listenAddr(FilterAddrPort(protocol)).String())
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

// startDNS starts a server that resolves the hosts' names to their addresses, and every other name
// to the filter's address.
func startDNS(ctx context.Context, c Config, addr netip.AddrPort, onError func(error)) (stop func(), _ error) {
	var config net.ListenConfig
	packets, errUDP := config.ListenPacket(ctx, "udp4", addr.String())
	streams, errTCP := config.Listen(ctx, "tcp4", addr.String())
	if err := errors.Join(errUDP, errTCP); err != nil {
		return nil, err
	}
	server := sidecar.DNSServer{
		Network: sidecar.Network{netip.PrefixFrom(netip.IPv4Unspecified(), 0)}, // Only this namespace can reach the server.
		Links:   []sidecar.Link{{netip.PrefixFrom(FilterAddr, FilterAddr.BitLen())}},
		Hosts:   c.dnsRecords(),
	}
	return server.Start(packets, streams, onError), nil
}

// loopbackIndex is the index of the loopback interface in every namespace.
const loopbackIndex = 1

// setUpNamespace gives the namespace its addresses, routes and firewall. It returns a function
// that says where the relay must listen for an address that it offers.
func setUpNamespace(c Config) (listenAddr func(netip.AddrPort) netip.AddrPort, _ error) {
	if err := refuseOtherInterfaces(); err != nil {
		return nil, err
	}
	if err := addAddresses(c); err != nil {
		return nil, fmt.Errorf("adding addresses to the loopback interface: %w", err)
	}
	err := installFirewall(c)
	if err == nil {
		return redirectTarget, nil
	}
	if len(c.peerAddrs()) > 0 {
		return nil, fmt.Errorf("services need nftables with NAT, which the engine's kernel does not offer: %w", err)
	}
	// The firewall has no part in isolating the sandbox, so a sandbox with no services can do without
	// it. The relay then listens on the offered ports directly.
	return func(public netip.AddrPort) netip.AddrPort { return public }, nil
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

// addAddresses adds this namespace's addresses to the loopback interface, and routes the other
// namespaces' addresses to it, where the switch picks their packets up.
func addAddresses(c Config) error {
	var err error
	lo := &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: loopbackIndex, Name: "lo"}}
	for _, addr := range c.localAddrs() {
		// Start-up scripts that look for their own address skip those with the label "lo".
		err = errors.Join(err, netlink.AddrReplace(lo, &netlink.Addr{IPNet: hostPrefix(addr), Label: "lo:sandstile"}))
	}
	for _, addr := range c.peerAddrs() {
		route := netlink.Route{LinkIndex: loopbackIndex, Dst: hostPrefix(addr), Src: c.Self.AsSlice(), Scope: netlink.SCOPE_LINK}
		err = errors.Join(err, netlink.RouteReplace(&route))
	}
	return err
}

// hostPrefix returns the prefix that contains only addr.
func hostPrefix(addr netip.Addr) *net.IPNet {
	return &net.IPNet{IP: addr.AsSlice(), Mask: net.CIDRMask(addr.BitLen(), addr.BitLen())}
}
