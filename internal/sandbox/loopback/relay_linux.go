package loopback

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"syscall"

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
