package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/sandbox/sidecar"
	"github.com/sandstile/sandstile/internal/server/state"
)

// checkSidecar finds a sidecar's network links to its sandbox, and refuses an export folder that would
// show the sandbox too much.
func (s *Server) checkSidecar(context.Context) error {
	c, export := s.options.Config, s.options.Export
	if !c.Sidecar {
		return nil
	}
	links, err := sidecar.LocalLinks()
	if err != nil {
		return fmt.Errorf("listing this machine's addresses: %w", err)
	}
	s.sandboxLinks, err = c.SandboxNetwork.MatchingLinks(links)
	if err != nil || export == "" {
		return err
	}
	if state.PathsOverlap(string(export), string(s.options.State)) {
		return errors.New("the sandbox must not see the state folder: give --export a folder apart from it")
	}
	if c.Relay != "" && state.PathsOverlap(string(export), string(c.Relay)) {
		return errors.New("the sandbox must not see the relay's sockets: give --export a folder apart from that of --relay")
	}
	return export.Check()
}

// sandboxLinksTo returns the links on which the sandbox reaches a listener. It fails if there are none.
func (s *Server) sandboxLinksTo(listener net.Listener) ([]sidecar.Link, error) {
	bound := addrPort(listener).Addr()
	links := sidecar.LinksForListener(bound, s.sandboxLinks)
	if bound.Is4() {
		links = sidecar.OnlyIPv4(links)
	}
	if len(links) == 0 {
		return nil, fmt.Errorf("this machine has no address in sandbox_network %v: join that network, or listen on the address that the sandbox reaches",
			s.options.Config.SandboxNetwork)
	}
	return links, nil
}

// listenForRelay listens on Unix sockets instead of ports, since all of the sandbox's connections come
// through its relay.
func (s *Server) listenForRelay() (err error) {
	listen := func(protocol filter.Protocol) (_ net.Listener, bound string, _ error) {
		listener, err := s.options.Config.Relay.Listen(protocol)
		if err != nil {
			return nil, "", fmt.Errorf("--relay needs a folder that this user can write to: %w", err)
		}
		s.closeListenerOnShutdown(listener)
		return listener, listener.Addr().String(), nil
	}
	s.listeners.proxy, s.Proxy, err = listen(filter.Proxy)
	if err != nil {
		return err
	}
	s.listeners.directHTTP, s.DirectHTTP, err = listen(filter.DirectHTTP)
	if err != nil {
		return err
	}
	s.listeners.directHTTPS, s.DirectHTTPS, err = listen(filter.DirectHTTPS)
	return err
}

// listenAsSidecar opens the direct and DNS listeners of a sidecar that has no relay. It also works out
// the proxy address that the sandbox is told.
func (s *Server) listenAsSidecar(ctx context.Context) error {
	c := s.options.Config
	if !c.Sidecar || c.Relay != "" {
		return nil
	}
	links, err := s.sandboxLinksTo(s.listeners.proxy)
	if err != nil {
		return err
	}
	s.sandboxProxy = netip.AddrPortFrom(links[0][0].Addr(), addrPort(s.listeners.proxy).Port()).String()

	if c.DirectHTTP != "" {
		s.listeners.directHTTP, s.DirectHTTP, err = s.listenForSandboxes(ctx, "direct.http", c.DirectHTTP)
		if err != nil {
			return err
		}
	}
	if c.DirectHTTPS != "" {
		s.listeners.directHTTPS, s.DirectHTTPS, err = s.listenForSandboxes(ctx, "direct.https", c.DirectHTTPS)
		if err != nil {
			return err
		}
	}
	if c.DNSListen != "" {
		return s.serveDNS(ctx)
	}
	return nil
}

func (s *Server) serveDNS(ctx context.Context) error {
	links, err := s.sandboxLinksTo(s.listeners.directHTTPS)
	if err != nil {
		return err
	}
	tcp, bound, err := s.listenForSandboxes(ctx, "dns.listen", s.options.Config.DNSListen)
	if err != nil {
		return err
	}
	udp, err := new(net.ListenConfig).ListenPacket(ctx, networkFor("udp", bound), bound)
	if err != nil {
		return listenError("dns.listen", bound, err)
	}
	server := sidecar.DNSServer{Network: s.options.Config.SandboxNetwork, Links: links}
	s.onShutdownFunc(server.Start(udp, tcp, s.requestStop))
	s.DNS = bound
	return nil
}

// serveSidecar serves the default session on each of the sandbox's listeners, without a password.
func (s *Server) serveSidecar() {
	byProtocol := map[filter.Protocol]net.Listener{
		filter.Proxy:       s.listeners.proxy,
		filter.DirectHTTP:  s.listeners.directHTTP,
		filter.DirectHTTPS: s.listeners.directHTTPS,
	}
	for protocol, listener := range byProtocol {
		if listener != nil {
			s.goServe(func() error { return s.filter.ServeSession(listener, protocol, s.sessions.Default) })
		}
	}
}
