package sandboxcmd

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"net/url"

	"github.com/sandstile/sandstile/internal/sandbox/confine"
)

// restrictSockets keeps this process and its children from opening sockets that get past a
// firewall. It must not depend on anything in HOME, which an earlier command in the sandbox may have written.
func restrictSockets(ctx context.Context, proxyURL string, keepIPv6 bool) error {
	proxy, err := url.Parse(proxyURL)
	if err != nil {
		return errBadProxyURL
	}
	if err := confine.RestrictSockets(keepIPv6 || mustKeepIPv6(ctx, proxy)); err != nil {
		return fmt.Errorf("cannot deny IPv6 sockets, which get past a firewall (%w): turn IPv6 off on the sandbox's interfaces, or give --keep-ipv6", err)
	}
	return nil
}

// mustKeepIPv6 reports whether the proxy can be reached only over IPv6, or is on loopback. With a
// proxy on loopback, either the sandbox has no other interface, or a user is trying exec on the server's machine.
func mustKeepIPv6(ctx context.Context, proxy *url.URL) bool {
	host := proxy.Hostname()
	if addr, err := netip.ParseAddr(host); err == nil {
		return !addr.Unmap().Is4() || addr.IsLoopback()
	}
	if host == "localhost" {
		return true
	}
	address := net.JoinHostPort(host, cmp.Or(proxy.Port(), "80"))
	return canConnect(ctx, "tcp6", address) && !canConnect(ctx, "tcp4", address)
}

func canConnect(ctx context.Context, network, address string) bool {
	dialer := net.Dialer{Timeout: probeTimeout}
	conn, err := dialer.DialContext(ctx, network, address)
	if err != nil {
		return false
	}
	_ = conn.Close()
	return true
}
