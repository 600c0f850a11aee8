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

// relayUser is neither root nor the agent. The sidecar's image runs as the same user.
const relayUser = 65532

// Run is a relay's whole work. It sets up its namespace, gives up its privileges, and then
// answers DNS and passes packets on until ctx ends. In the sandbox's namespace it also calls
// carry, once every service's relay is ready, and returns when that does.
func Run(ctx context.Context, c Config, carry Carrier) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	listenAt, err := setUp(c)
	if errors.Is(err, os.ErrPermission) {
		return fmt.Errorf("%w: a relay must start as root, with the capabilities %v", err, Capabilities)
	} else if err != nil {
		return err
	}

	stopDNS, err := startDNS(ctx, c, listenAt(dnsAddress), fail)
	if err != nil {
		return err
	}
	defer stopDNS()
	listeners := map[filter.Protocol]net.Listener{}
	if c.isSandbox() {
		var plainTCP net.ListenConfig
		plainTCP.SetMultipathTCP(false) // a loopback has one path
		for protocol := range Ports {
			listener, err := plainTCP.Listen(ctx, "tcp4", listenAt(Address(protocol)).String())
			if err != nil {
				return err
			}
			defer listener.Close()
			listeners[protocol] = listener
		}
	}
	packets, err := openSwitch(c)
	if err != nil {
		return fmt.Errorf("joining the sandbox and its services: %w", err)
	}
	defer packets.close()

	if err := errors.Join(syscall.Setgroups(nil), syscall.Setgid(relayUser), syscall.Setuid(relayUser)); err != nil {
		return fmt.Errorf("giving up root: %w", err)
	}
	packets.start(fail)
	if !c.isSandbox() {
		<-ctx.Done()
		return context.Cause(ctx)
	}
	if err := awaitRelays(ctx, c); err != nil {
		return err
	}
	return carry(ctx, listeners)
}

// startDNS answers the hosts' names with their addresses, and every other name with the filter's.
func startDNS(ctx context.Context, c Config, at netip.AddrPort, failed func(error)) (stop func(), _ error) {
	var sockets net.ListenConfig
	packets, errUDP := sockets.ListenPacket(ctx, "udp4", at.String())
	streams, errTCP := sockets.Listen(ctx, "tcp4", at.String())
	if err := errors.Join(errUDP, errTCP); err != nil {
		return nil, err
	}
	server := sidecar.DNS{
		Network: sidecar.Network{netip.PrefixFrom(netip.IPv4Unspecified(), 0)}, // only this namespace reaches it
		Own:     []sidecar.Link{{netip.PrefixFrom(Filter, Filter.BitLen())}},
		Hosts:   c.names(),
	}
	return server.Start(packets, streams, failed), nil
}
