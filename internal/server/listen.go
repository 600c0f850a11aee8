package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"time"

	"go.uber.org/zap"
)

// Limits of the admin and metrics listeners.
const (
	headTimeout  = 10 * time.Second
	idleTimeout  = 2 * time.Minute
	maxHeadSize  = 64 << 10
	closeTimeout = time.Second
)

type sockets struct {
	proxy, admin                     net.Listener
	metrics, directHTTP, directHTTPS net.Listener // nil if off
}

func (d *Daemon) listen(ctx context.Context) (err error) {
	c := d.options.Config
	if c.Relay != "" {
		err = d.listenForRelay()
	} else {
		d.sockets.proxy, d.Proxy, err = d.bindForSandbox(ctx, "--listen", c.Listen)
	}
	if err != nil {
		return err
	}
	d.proxyForSandbox = reachable(d.Proxy)
	if d.sockets.admin, d.Admin, err = d.bind(ctx, "--admin", c.Admin, d.notForSandbox); err != nil {
		return err
	}
	switch own := netip.MustParseAddrPort(reachable(d.Admin)).Addr(); {
	case c.SandboxNetwork.Has(own):
		return fmt.Errorf("the admin API is reached at %s, which is in sandbox_network: keep the two apart", own)
	case own.IsLinkLocalUnicast():
		return fmt.Errorf("the admin API drops link-local peers, so it cannot be reached at %s: choose another address with --admin", own)
	}
	if c.Metrics != "" {
		d.sockets.metrics, d.Metrics, err = d.bind(ctx, "--metrics", c.Metrics, d.notForSandbox)
	}
	return err
}

// bind listens on the address that a flag or key gives. The gate chooses the peers.
func (d *Daemon) bind(ctx context.Context, setting, address string, gate func(net.Listener) net.Listener) (_ net.Listener, bound string, _ error) {
	var plainTCP net.ListenConfig
	plainTCP.SetMultipathTCP(false) // no sandbox has two paths, and the offer costs each connection
	listener, err := plainTCP.Listen(ctx, networkFor("tcp", address), address)
	if err != nil {
		return nil, "", cannotListen(setting, address, err)
	}
	d.closers = append(d.closers, func() error {
		_ = listener.Close() // its server has, if it got one
		return nil
	})
	return gate(listener), listener.Addr().String(), nil
}

// networkFor narrows "tcp" or "udp" to IPv4 for an IPv4 address. Go would otherwise
// take 0.0.0.0 for every address of both families.
func networkFor(protocol, address string) string {
	host, _, _ := net.SplitHostPort(address) // listening reports a bad address
	if addr, err := netip.ParseAddr(host); err == nil && addr.Unmap().Is4() {
		return protocol + "4"
	}
	return protocol
}

// bindForSandbox refuses an address at which every peer would be dropped.
func (d *Daemon) bindForSandbox(ctx context.Context, setting, address string) (_ net.Listener, bound string, _ error) {
	network := d.options.Config.SandboxNetwork
	listener, bound, err := d.bind(ctx, setting, address, d.forSandbox)
	if err == nil && len(network) > 0 && addressOf(listener).Addr().IsLoopback() && !network.HasLoopback() {
		return nil, "", fmt.Errorf("%s is this machine's loopback, which sandbox_network %v cannot reach: choose another address with %s, like :%d",
			bound, network, setting, addressOf(listener).Port())
	}
	return listener, bound, err
}

func cannotListen(setting, address string, err error) error {
	if opErr, ok := errors.AsType[*net.OpError](err); ok {
		err = opErr.Err
	}
	if errors.Is(err, os.ErrPermission) {
		return fmt.Errorf("cannot listen on %s (%w): in a container, set the sysctl net.ipv4.ip_unprivileged_port_start to 0, or choose another address with %s",
			address, err, setting)
	}
	return fmt.Errorf("cannot listen on %s (%w): choose another address with %s", address, err, setting)
}

func (d *Daemon) forSandbox(listener net.Listener) net.Listener {
	if len(d.options.Config.SandboxNetwork) == 0 {
		return listener
	}
	return d.options.Config.SandboxNetwork.Inside(listener, d.logDropped("dropped a connection from outside sandbox_network", listener))
}

func (d *Daemon) notForSandbox(listener net.Listener) net.Listener {
	return d.options.Config.SandboxNetwork.Outside(listener, d.logDropped("dropped a connection from a sandbox's or a link-local address", listener))
}

// dropLinkLocal answers an IPv4 link-local peer only for the health probes, which some
// Kubernetes nodes send from such an address. The listener has dropped the IPv6 ones.
func (d *Daemon) dropLinkLocal(listener net.Listener, next http.Handler) http.Handler {
	dropped := d.logDropped("dropped a request from a link-local address", listener)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		peer, _ := netip.ParseAddrPort(r.RemoteAddr) // the listener admits no peer without an address
		if peer.Addr().IsLinkLocalUnicast() && r.URL.Path != "/healthz" && r.URL.Path != "/readyz" {
			dropped(peer.Addr())
			panic(http.ErrAbortHandler)
		}
		next.ServeHTTP(w, r)
	})
}

func (d *Daemon) logDropped(message string, listener net.Listener) func(netip.Addr) {
	return func(peer netip.Addr) {
		d.options.Logger.Warn(message, zap.Stringer("from", peer), zap.Stringer("to", listener.Addr()))
	}
}

func (d *Daemon) serveHTTP(listener net.Listener, handler http.Handler) {
	server := &http.Server{
		Handler:           d.dropLinkLocal(listener, handler),
		ReadHeaderTimeout: headTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeadSize,
		ErrorLog:          zap.NewStdLog(d.options.Logger),
	}
	limitWaiting(server)
	d.closers = append(d.closers, func() error {
		ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			return server.Close()
		}
		return nil
	})
	d.run(func() error { return server.Serve(listener) })
}

// reachable returns where this machine's programs reach a bound address.
func reachable(bound string) string {
	if address, err := netip.ParseAddrPort(bound); err == nil && address.Addr().IsUnspecified() {
		return fmt.Sprintf("127.0.0.1:%d", address.Port())
	}
	return bound
}
