package upstream

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpproxy"
	socks "golang.org/x/net/proxy"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter/internal/limits"
	"github.com/sandstile/sandstile/filter/internal/netconn"
)

// Every failure of an upstream proxy wraps ErrProxy, and some also wrap one of the other two.
var (
	ErrProxy          = errors.New("upstream proxy")
	ErrProxyForbidden = errors.New("its policy refuses that")
	ErrProxyPassword  = errors.New("check the user and password in its URL")
)

// proxyPorts has the default port of each scheme. A proxy is never given a name, so socks5h means
// the same as socks5.
var proxyPorts = map[string]string{"http": "80", "https": "443", "socks5": "1080", "socks5h": "1080"}

// A proxy opens connections through an upstream proxy. It uses CONNECT even for cleartext HTTP,
// because that is the only way to hold the proxy to a vetted address.
type proxy struct {
	url      *url.URL
	roots    *x509.CertPool
	proxyFor func(*url.URL) (*url.URL, error) // returns nil for what no_proxy lists
}

func newProxy(config Config) (*proxy, error) {
	u := config.UpstreamProxy
	if proxyPorts[u.Scheme] == "" || u.Hostname() == "" {
		return nil, errors.New("the upstream proxy must be an http://, https:// or socks5:// URL with a host")
	}
	exceptions := httpproxy.Config{HTTPSProxy: "proxy", NoProxy: strings.Join(config.NoProxy, ",")}
	return &proxy{u, config.RootCAs, exceptions.ProxyFunc()}, nil
}

// isBypassed reports whether no_proxy lists the target, by its name or by this address.
func (p *proxy) isBypassed(target allowlist.Target, address allowlist.Address) bool {
	for _, authority := range [...]string{target.String(), address.AddrPort().String()} {
		if through, err := p.proxyFor(&url.URL{Scheme: "https", Host: authority}); through == nil && err == nil {
			return true
		}
	}
	return false
}

// dial returns a tunnel to address. Its errors quote nothing from the proxy, which could repeat
// its password.
func (p *proxy) dial(ctx context.Context, address allowlist.Address) (net.Conn, error) {
	// The proxy itself is the operator's choice, so the guard does not apply to it.
	port := cmp.Or(p.url.Port(), proxyPorts[p.url.Scheme])
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(p.url.Hostname(), port))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrProxy, err)
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	tunnel, err := p.handshake(ctx, conn, address)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("%w: %w", ErrProxy, err)
	}
	return tunnel, nil
}

func (p *proxy) handshake(ctx context.Context, conn net.Conn, address allowlist.Address) (net.Conn, error) {
	switch p.url.Scheme {
	case "http":
		return p.handshakeHTTP(conn, address)
	case "https":
		secure := tls.Client(conn, &tls.Config{ServerName: p.url.Hostname(), RootCAs: p.roots, MinVersion: tls.VersionTLS12})
		if err := secure.HandshakeContext(ctx); err != nil {
			return nil, fmt.Errorf("%w; if it has a company's CA, set upstream.ca_file", err)
		}
		return p.handshakeHTTP(secure, address)
	}
	return conn, p.handshakeSOCKS(conn, address)
}

func (p *proxy) handshakeHTTP(conn net.Conn, address allowlist.Address) (net.Conn, error) {
	var authorization string
	if user := p.url.User; user != nil {
		password, _ := user.Password()
		authorization = "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)) + "\r\n"
	}
	if _, err := fmt.Fprintf(conn, "CONNECT %[1]s HTTP/1.1\r\nHost: %[1]s\r\n%[2]s\r\n", address.AddrPort(), authorization); err != nil {
		return nil, err
	}
	reader := bufio.NewReader(io.LimitReader(conn, limits.MaxHeaderSize))
	res, err := http.ReadResponse(reader, &http.Request{Method: http.MethodConnect}) //nolint:bodyclose // The body is the tunnel.
	switch {
	case err != nil:
		return nil, errors.New("it gave no HTTP answer")
	case res.StatusCode == http.StatusProxyAuthRequired:
		return nil, fmt.Errorf("it answered 407: %w", ErrProxyPassword)
	case res.StatusCode == http.StatusForbidden:
		return nil, fmt.Errorf("it answered 403 to CONNECT %s: %w", address.AddrPort(), ErrProxyForbidden)
	case res.StatusCode/100 != 2:
		return nil, fmt.Errorf("it answered %d to CONNECT %s", res.StatusCode, address.AddrPort())
	}
	early, _ := reader.Peek(reader.Buffered())
	return netconn.Prefixed(conn, bytes.Clone(early)), nil
}

// handshakeSOCKS only lends conn to the library, whose own connection could not be half-closed.
func (p *proxy) handshakeSOCKS(conn net.Conn, address allowlist.Address) error {
	var auth *socks.Auth
	if user := p.url.User; user != nil {
		password, _ := user.Password()
		auth = &socks.Auth{User: user.Username(), Password: password}
	}
	dialer, err := socks.SOCKS5("tcp", conn.RemoteAddr().String(), auth, existingConn{conn})
	if err != nil {
		return err
	}
	_, err = dialer.Dial("tcp", address.AddrPort().String())
	if err != nil && strings.Contains(err.Error(), "authentication") { // The library exports no error for this.
		return fmt.Errorf("it wants another password: %w", ErrProxyPassword)
	}
	return err
}

// An existingConn is a dialer that returns a connection which is already open.
type existingConn struct{ conn net.Conn }

func (d existingConn) Dial(_, _ string) (net.Conn, error) { return d.conn, nil }
