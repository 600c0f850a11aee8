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
	"github.com/sandstile/sandstile/inject"
)

// Every failure of an upstream proxy wraps ErrProxy, and some also wrap one of the other two.
var (
	ErrProxy          = errors.New("upstream proxy")
	ErrProxyForbidden = errors.New("its policy refuses that")
	ErrProxyPassword  = errors.New("check the user and password for it")
)

// proxyPorts has the default port of each scheme. Only Config.ByName decides whether a proxy is
// given names, so socks5h means the same as socks5.
var proxyPorts = map[string]string{"http": "80", "https": "443", "socks5": "1080", "socks5h": "1080"}

// A proxy opens connections through an upstream proxy. Unless Config.ByName is set, it uses CONNECT
// even for cleartext HTTP, because that is the only way to hold the proxy to a vetted address.
type proxy struct {
	url      *url.URL
	roots    *x509.CertPool
	proxyFor func(*url.URL) (*url.URL, error) // returns nil for what no_proxy lists
	// authorization is the Proxy-Authorization header, or "". masker hides it, and is nil if it has no password.
	authorization string
	masker        *inject.Masker
}

func newProxy(config Config) (*proxy, error) {
	u := config.UpstreamProxy
	if proxyPorts[u.Scheme] == "" || u.Hostname() == "" {
		return nil, errors.New("the upstream proxy must be an http://, https:// or socks5:// URL with a host")
	}
	exceptions := httpproxy.Config{HTTPSProxy: "proxy", NoProxy: strings.Join(config.NoProxy, ",")}
	p := &proxy{url: u, roots: config.RootCAs, proxyFor: exceptions.ProxyFunc()}
	if u.User == nil {
		return p, nil
	}
	password, _ := u.User.Password()
	prefix := u.User.Username() + ":"
	token := base64.StdEncoding.EncodeToString([]byte(prefix + password))
	p.authorization = "Basic " + token
	if password != "" {
		// The part that encodes the user's name is left out. A sandbox that knew it could have an origin echo
		// it with one guessed character after the other, and see which guess comes back masked.
		p.masker = inject.NewMasker(strings.TrimRight(token[len(prefix)/3*4:], "="))
	}
	return p, nil
}

func (p *proxy) isSOCKS() bool { return strings.HasPrefix(p.url.Scheme, "socks") }

// isBypassed reports whether no_proxy lists a name or an address, which is given with its port.
func (p *proxy) isBypassed(authority string) bool {
	through, err := p.proxyFor(&url.URL{Scheme: "https", Host: authority})
	return through == nil && err == nil
}

// open connects to the proxy itself. That is the operator's choice, so the guard does not apply to it.
func (p *proxy) open(ctx context.Context) (net.Conn, error) {
	port := cmp.Or(p.url.Port(), proxyPorts[p.url.Scheme])
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(p.url.Hostname(), port))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrProxy, err)
	}
	if p.url.Scheme != "https" {
		return conn, nil
	}
	secure := tls.Client(conn, &tls.Config{ServerName: p.url.Hostname(), RootCAs: p.roots, MinVersion: tls.VersionTLS12})
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("%w: %w; if it has a company's CA, set upstream.ca_file", ErrProxy, err)
	}
	return secure, nil
}

// dial returns a tunnel to a vetted address.
func (p *proxy) dial(ctx context.Context, address allowlist.Address) (net.Conn, error) {
	return p.tunnel(ctx, address.AddrPort().String())
}

// tunnel returns a tunnel to authority. Its errors quote nothing from the proxy, which could repeat
// its password.
func (p *proxy) tunnel(ctx context.Context, authority string) (net.Conn, error) {
	conn, err := p.open(ctx)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	tunnel, err := p.handshake(conn, authority)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("%w: %w", ErrProxy, err)
	}
	return tunnel, nil
}

func (p *proxy) handshake(conn net.Conn, authority string) (net.Conn, error) {
	if p.isSOCKS() {
		return conn, p.handshakeSOCKS(conn, authority)
	}
	var authorization string
	if p.authorization != "" {
		authorization = "Proxy-Authorization: " + p.authorization + "\r\n"
	}
	if _, err := fmt.Fprintf(conn, "CONNECT %[1]s HTTP/1.1\r\nHost: %[1]s\r\n%[2]s\r\n", authority, authorization); err != nil {
		return nil, err
	}
	reader := bufio.NewReader(io.LimitReader(conn, limits.MaxHeaderSize))
	res, err := http.ReadResponse(reader, &http.Request{Method: http.MethodConnect}) //nolint:bodyclose // The body is the tunnel.
	switch {
	case err != nil:
		return nil, errors.New("it gave no HTTP answer")
	case res.StatusCode/100 != 2:
		return nil, statusError(res.StatusCode, "CONNECT "+authority)
	}
	early, _ := reader.Peek(reader.Buffered())
	return netconn.Prefixed(conn, bytes.Clone(early)), nil
}

// statusError describes the proxy's own answer to a request.
func statusError(status int, request string) error {
	switch status {
	case http.StatusProxyAuthRequired:
		return fmt.Errorf("it answered 407: %w", ErrProxyPassword)
	case http.StatusForbidden:
		return fmt.Errorf("it answered 403 to %s: %w", request, ErrProxyForbidden)
	}
	return fmt.Errorf("it answered %d to %s", status, request)
}

// handshakeSOCKS only lends conn to the library, whose own connection could not be half-closed.
func (p *proxy) handshakeSOCKS(conn net.Conn, authority string) error {
	var auth *socks.Auth
	if user := p.url.User; user != nil {
		password, _ := user.Password()
		auth = &socks.Auth{User: user.Username(), Password: password}
	}
	dialer, err := socks.SOCKS5("tcp", conn.RemoteAddr().String(), auth, existingConn{conn})
	if err != nil {
		return err
	}
	_, err = dialer.Dial("tcp", authority)
	if err != nil && strings.Contains(err.Error(), "authentication") { // The library exports no error for this.
		return fmt.Errorf("it wants another password: %w", ErrProxyPassword)
	}
	return err
}

// An existingConn is a dialer that returns a connection which is already open.
type existingConn struct{ conn net.Conn }

func (d existingConn) Dial(_, _ string) (net.Conn, error) { return d.conn, nil }
