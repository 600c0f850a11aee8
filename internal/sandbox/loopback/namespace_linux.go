package loopback

import (
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
)

// loopbackIndex is that interface's number in every namespace.
const loopbackIndex = 1

// setUp gives the namespace its addresses, routes and firewall. It returns where the relay
// must listen for each address that it serves.
func setUp(c Config) (listenAt func(netip.AddrPort) netip.AddrPort, _ error) {
	if err := refuseOtherInterfaces(); err != nil {
		return nil, err
	}
	if err := addAddresses(c); err != nil {
		return nil, fmt.Errorf("adding addresses to the loopback interface: %w", err)
	}
	switch err := installFirewall(c); {
	case err == nil:
		return redirected, nil
	case len(c.others()) > 0:
		return nil, fmt.Errorf("services need nftables with NAT, which the engine's kernel does not offer: %w", err)
	}
	// The firewall has no part in closing the sandbox. Without it, the relay takes the ports themselves.
	return func(served netip.AddrPort) netip.AddrPort { return served }, nil
}

// refuseOtherInterfaces keeps a relay from changing a network that is not a sandbox's. The
// tunnel interfaces that some kernels put in every namespace are down, and do not count.
func refuseOtherInterfaces() error {
	interfaces, err := net.Interfaces()
	for _, each := range interfaces {
		if each.Flags&net.FlagUp != 0 && each.Index != loopbackIndex {
			return fmt.Errorf("a relay's container must have no network, and this one has the interface %q: use --network none, or network_mode: none", each.Name)
		}
	}
	return err
}

func addAddresses(c Config) (err error) {
	lo := &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: loopbackIndex, Name: "lo"}}
	for _, addr := range c.own() {
		// Start-up scripts that look for their own address skip those with the label "lo".
		err = errors.Join(err, netlink.AddrReplace(lo, &netlink.Addr{IPNet: single(addr), Label: "lo:sandstile"}))
	}
	for _, addr := range c.others() {
		route := netlink.Route{LinkIndex: loopbackIndex, Dst: single(addr), Src: c.Self.AsSlice(), Scope: netlink.SCOPE_LINK}
		err = errors.Join(err, netlink.RouteReplace(&route))
	}
	return err
}

func single(addr netip.Addr) *net.IPNet {
	return &net.IPNet{IP: addr.AsSlice(), Mask: net.CIDRMask(addr.BitLen(), addr.BitLen())}
}
