package loopback

import (
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
)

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
