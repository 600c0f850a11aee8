package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/sandbox/sidecar"
	"github.com/sandstile/sandstile/internal/server/session"
	"github.com/sandstile/sandstile/internal/server/state"
	"github.com/sandstile/sandstile/internal/server/writeback"
)

// checkSidecar finds the links to the sandbox, and any mistake in where the export goes.
func (d *Daemon) checkSidecar(context.Context) error {
	c, export := d.options.Config, d.options.Export
	if !c.Sidecar {
		return nil
	}
	links, err := sidecar.Links()
	if err != nil {
		return fmt.Errorf("listing this machine's addresses: %w", err)
	}
	if d.links, err = c.SandboxNetwork.Among(links); err != nil || export == "" {
		return err
	}
	if state.Overlap(string(export), string(d.options.State)) {
		return errors.New("the sandbox must not see the state folder: give --export a folder apart from it")
	}
	if c.Relay != "" && state.Overlap(string(export), string(c.Relay)) {
		return errors.New("the sandbox must not see the relay's sockets: give --export a folder apart from that of --relay")
	}
	return export.Check()
}

// linksOf returns where the sandbox reaches a listener. There is at least one.
func (d *Daemon) linksOf(listener net.Listener) ([]sidecar.Link, error) {
	bound := addressOf(listener).Addr()
	links := sidecar.At(bound, d.links)
	if bound.Is4() {
		links = sidecar.OnlyIPv4(links)
	}
	if len(links) == 0 {
		return nil, fmt.Errorf("this machine has no address in sandbox_network %v: join that network, or listen on the address that the sandbox reaches",
			d.options.Config.SandboxNetwork)
	}
	return links, nil
}

func addressOf(listener net.Listener) netip.AddrPort {
	return netip.MustParseAddrPort(listener.Addr().String())
}

// listenForRelay opens no port for the sandbox, whose connections all come from its relay.
func (d *Daemon) listenForRelay() error {
	relay := d.options.Config.Relay
	for protocol, socket := range map[filter.Protocol]*net.Listener{
		filter.Proxy: &d.sockets.proxy, filter.DirectHTTP: &d.sockets.directHTTP, filter.DirectHTTPS: &d.sockets.directHTTPS,
	} {
		listener, err := relay.Listen(protocol)
		if err != nil {
			return fmt.Errorf("--relay needs a folder that this user can write to: %w", err)
		}
		*socket, d.closers = listener, append(d.closers, func() error {
			_ = listener.Close() // its server has, if it got one
			return nil
		})
	}
	d.Proxy, d.DirectHTTP, d.DirectHTTPS = d.sockets.proxy.Addr().String(), d.sockets.directHTTP.Addr().String(), d.sockets.directHTTPS.Addr().String()
	return nil
}

// listenAsSidecar also settles the addresses that the sandbox is told.
func (d *Daemon) listenAsSidecar(ctx context.Context) (err error) {
	c := d.options.Config
	if !c.Sidecar || c.Relay != "" {
		return nil
	}
	links, err := d.linksOf(d.sockets.proxy)
	if err != nil {
		return err
	}
	d.proxyForSandbox = netip.AddrPortFrom(links[0][0].Addr(), addressOf(d.sockets.proxy).Port()).String()

	if c.DirectHTTP != "" {
		if d.sockets.directHTTP, d.DirectHTTP, err = d.bindForSandbox(ctx, "direct.http", c.DirectHTTP); err != nil {
			return err
		}
	}
	if c.DirectHTTPS != "" {
		if d.sockets.directHTTPS, d.DirectHTTPS, err = d.bindForSandbox(ctx, "direct.https", c.DirectHTTPS); err != nil {
			return err
		}
	}
	if c.DNSListen != "" {
		return d.startDNS(ctx)
	}
	return nil
}

func (d *Daemon) startDNS(ctx context.Context) (err error) {
	server := sidecar.DNS{Network: d.options.Config.SandboxNetwork}
	if server.Own, err = d.linksOf(d.sockets.directHTTPS); err != nil {
		return err
	}
	streams, bound, err := d.bindForSandbox(ctx, "dns.listen", d.options.Config.DNSListen)
	if err != nil {
		return err
	}
	packets, err := new(net.ListenConfig).ListenPacket(ctx, networkFor("udp", bound), bound)
	if err != nil {
		return cannotListen("dns.listen", bound, err)
	}
	stop := server.Start(packets, streams, d.askToStop)
	d.DNS, d.closers = bound, append(d.closers, func() error {
		stop()
		return nil
	})
	return nil
}

func (d *Daemon) serveSidecar() {
	for protocol, listener := range map[filter.Protocol]net.Listener{
		filter.Proxy: d.sockets.proxy, filter.DirectHTTP: d.sockets.directHTTP, filter.DirectHTTPS: d.sockets.directHTTPS,
	} {
		if listener != nil {
			d.run(func() error { return d.filter.ServeSession(listener, protocol, d.sessions.Default) })
		}
	}
}

func (d *Daemon) openExport(context.Context) error {
	if d.options.Export == "" {
		return nil
	}
	if err := d.options.Export.Open(); err != nil {
		return err
	}
	if err := d.writeExport(); err != nil {
		return err
	}
	d.exporter = writeback.Start(d.writeExport, d.logWriting("the export"))
	d.closers = append(d.closers, func() error {
		_ = d.exporter.Close() // the next start writes it anew
		return nil
	})
	return nil
}

// updateExport waits a few seconds at most for the export to follow the default session.
func (d *Daemon) updateExport(ctx context.Context) error {
	if d.exporter == nil {
		return nil
	}
	return d.exporter.Flush(ctx)
}

// writeExport follows the default session as it is now. Until it has succeeded, serve is not ready.
func (d *Daemon) writeExport() error {
	environment, err := d.sessions.Environment(context.Background(), api.DefaultSession, environment.Viewpoint{Home: environment.AnyHome})
	if errors.Is(err, session.ErrNotFound) {
		err = d.options.Export.Withdraw()
	} else if err == nil {
		err = d.options.Export.Write(environment)
	}
	d.exportIsStale.Store(err != nil)
	return err
}
