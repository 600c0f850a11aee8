package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"

	"go.uber.org/zap"
)

type listeners struct {
	proxy, admin                     net.Listener
	metrics, directHTTP, directHTTPS net.Listener // nil if off
}

// listen opens the proxy, admin and metrics listeners.
func (s *Server) listen(ctx context.Context) (err error) {
	c := s.options.Config
	if c.Relay != "" {
		err = s.listenForRelay()
	} else {
		s.listeners.proxy, s.Proxy, err = s.listenForSandboxes(ctx, "--listen", c.Listen)
	}
	if err != nil {
		return err
	}
	s.sandboxProxy = localAddress(s.Proxy)

	s.listeners.admin, s.Admin, err = s.listenForOperators(ctx, "--admin", c.Admin)
	if err != nil {
		return err
	}
	switch admin := netip.MustParseAddrPort(localAddress(s.Admin)).Addr(); {
	case c.SandboxNetwork.Contains(admin):
		return fmt.Errorf("the admin API is reached at %s, which is in sandbox_network: keep the two apart", admin)
	case admin.IsLinkLocalUnicast():
		return fmt.Errorf("the admin API drops link-local peers, so it cannot be reached at %s: choose another address with --admin", admin)
	}

	if c.Metrics != "" {
		s.listeners.metrics, s.Metrics, err = s.listenForOperators(ctx, "--metrics", c.Metrics)
	}
	return err
}

// listenForSandboxes opens a listener that admits only peers in sandbox_network, or all peers if that
// key is not set. It refuses an address that no such peer could reach.
func (s *Server) listenForSandboxes(ctx context.Context, setting, address string) (_ net.Listener, bound string, _ error) {
	listener, err := s.listenTCP(ctx, setting, address)
	if err != nil {
		return nil, "", err
	}
	bound = listener.Addr().String()
	network := s.options.Config.SandboxNetwork
	if len(network) == 0 {
		return listener, bound, nil
	}
	if addrPort(listener).Addr().IsLoopback() && !network.HasLoopback() {
		return nil, "", fmt.Errorf("%s is this machine's loopback, which sandbox_network %v cannot reach: choose another address with %s, like :%d",
			bound, network, setting, addrPort(listener).Port())
	}
	return network.AcceptSandboxes(listener, s.droppedPeerLogger("dropped a connection from outside sandbox_network", listener)), bound, nil
}

// listenForOperators opens a listener that drops peers in sandbox_network, and IPv6 link-local peers.
func (s *Server) listenForOperators(ctx context.Context, setting, address string) (_ net.Listener, bound string, _ error) {
	listener, err := s.listenTCP(ctx, setting, address)
	if err != nil {
		return nil, "", err
	}
	logDropped := s.droppedPeerLogger("dropped a connection from a sandbox's or a link-local address", listener)
	return s.options.Config.SandboxNetwork.RejectSandboxes(listener, logDropped), listener.Addr().String(), nil
}

// listenTCP listens on address. The setting is the flag or key that gave the address, for the error.
func (s *Server) listenTCP(ctx context.Context, setting, address string) (net.Listener, error) {
	var listenConfig net.ListenConfig
	listenConfig.SetMultipathTCP(false) // No sandbox has two paths, and offering them slows every connection.
	listener, err := listenConfig.Listen(ctx, networkFor("tcp", address), address)
	if err != nil {
		return nil, listenError(setting, address, err)
	}
	s.closeListenerOnShutdown(listener)
	return listener, nil
}

// closeListenerOnShutdown is for a start that fails before the listener is served. Otherwise the
// listener's server has closed it already, which is why the error is ignored.
func (s *Server) closeListenerOnShutdown(listener net.Listener) {
	s.onShutdownFunc(func() { _ = listener.Close() })
}

// networkFor narrows "tcp" or "udp" to IPv4 if the address is an IPv4 one. Otherwise Go would take
// 0.0.0.0 to mean every address of both families.
func networkFor(protocol, address string) string {
	host, _, _ := net.SplitHostPort(address) // Listening will report a bad address.
	if addr, err := netip.ParseAddr(host); err == nil && addr.Unmap().Is4() {
		return protocol + "4"
	}
	return protocol
}

func listenError(setting, address string, err error) error {
	if opErr, ok := errors.AsType[*net.OpError](err); ok {
		err = opErr.Err
	}
	if errors.Is(err, os.ErrPermission) {
		return fmt.Errorf("cannot listen on %s (%w): in a container, set the sysctl net.ipv4.ip_unprivileged_port_start to 0, or choose another address with %s",
			address, err, setting)
	}
	return fmt.Errorf("cannot listen on %s (%w): choose another address with %s", address, err, setting)
}

// droppedPeerLogger returns a function that logs a peer which listener has dropped.
func (s *Server) droppedPeerLogger(message string, listener net.Listener) func(netip.Addr) {
	return func(peer netip.Addr) {
		s.logger.Warn(message, zap.Stringer("from", peer), zap.Stringer("to", listener.Addr()))
	}
}

// addrPort returns the address of a TCP listener.
func addrPort(listener net.Listener) netip.AddrPort {
	return netip.MustParseAddrPort(listener.Addr().String())
}

// localAddress returns the address at which programs on this machine reach a listener.
func localAddress(bound string) string {
	if address, err := netip.ParseAddrPort(bound); err == nil && address.Addr().IsUnspecified() {
		return fmt.Sprintf("127.0.0.1:%d", address.Port())
	}
	return bound
}
