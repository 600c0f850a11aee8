package filter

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
	"golang.org/x/net/proxy"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter/internal/relay"
)

var (
	errUpstream         = errors.New("upstream proxy")
	errUpstreamPolicy   = errors.New("its policy refuses that")
	errUpstreamPassword = errors.New("check the user and password in its URL")
)

// upstreamPorts has the default port of each scheme. No proxy is given a name, so
// socks5h means socks5.
var upstreamPorts = map[string]string{"http": "80", "https": "443", "socks5": "1080", "socks5h": "1080"}

// An upstreamProxy opens connections through another proxy. It asks with CONNECT
// for cleartext too: that is the only way to hold a proxy to an address.
type upstreamProxy struct {
	url     *url.URL
	roots   *x509.CertPool
	proxied func(*url.URL) (*url.URL, error) // gives nil for what is in no_proxy
}

func newUpstreamProxy(config Config) (*upstreamProxy, error) {
	u := config.UpstreamProxy
	if upstreamPorts[u.Scheme] == "" || u.Hostname() == "" {
		return nil, errors.New("the upstream proxy must be an http://, https:// or socks5:// URL with a host")
	}
	exceptions := httpproxy.Config{HTTPSProxy: "proxy", NoProxy: strings.Join(config.NoProxy, ",")}
	return &upstreamProxy{u, config.RootCAs, exceptions.ProxyFunc()}, nil
}

// bypassedFor reports whether no_proxy has target, by its name or by this address.
func (p *upstreamProxy) bypassedFor(target allowlist.Target, address allowlist.Address) bool {
	for _, authority := range [...]string{target.String(), address.AddrPort().String()} {
		if through, err := p.proxied(&url.URL{Scheme: "https", Host: authority}); through == nil && err == nil {
			return true
		}
	}
	return false
}

// connect's errors quote nothing from the proxy, which knows its password.
func (p *upstreamProxy) connect(ctx context.Context, address allowlist.Address) (net.Conn, error) {
	// The proxy itself is the operator's choice, so it is dialled unguarded.
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(p.url.Hostname(), cmp.Or(p.url.Port(), upstreamPorts[p.url.Scheme])))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errUpstream, err)
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	tunnel, err := p.ask(ctx, conn, address)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("%w: %w", errUpstream, err)
	}
	return tunnel, nil
}

func (p *upstreamProxy) ask(ctx context.Context, conn net.Conn, address allowlist.Address) (net.Conn, error) {
	switch p.url.Scheme {
	case "http":
		return p.askHTTP(conn, address)
	case "https":
		secure := tls.Client(conn, &tls.Config{ServerName: p.url.Hostname(), RootCAs: p.roots, MinVersion: tls.VersionTLS12})
		if err := secure.HandshakeContext(ctx); err != nil {
			return nil, fmt.Errorf("%w; if it has a company's CA, set upstream.ca_file", err)
		}
		return p.askHTTP(secure, address)
	}
	return conn, p.askSOCKS(conn, address)
}

func (p *upstreamProxy) askHTTP(conn net.Conn, address allowlist.Address) (net.Conn, error) {
	var authorization string
	if user := p.url.User; user != nil {
		password, _ := user.Password()
		authorization = "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)) + "\r\n"
	}
	if _, err := fmt.Fprintf(conn, "CONNECT %[1]s HTTP/1.1\r\nHost: %[1]s\r\n%[2]s\r\n", address.AddrPort(), authorization); err != nil {
		return nil, err
	}
	reader := bufio.NewReader(io.LimitReader(conn, maxHeadSize))
	res, err := http.ReadResponse(reader, &http.Request{Method: http.MethodConnect}) //nolint:bodyclose // the body is the tunnel
	switch {
	case err != nil:
		return nil, errors.New("it gave no HTTP answer")
	case res.StatusCode == http.StatusProxyAuthRequired:
		return nil, fmt.Errorf("it answered 407: %w", errUpstreamPassword)
	case res.StatusCode == http.StatusForbidden:
		return nil, fmt.Errorf("it answered 403 to CONNECT %s: %w", address.AddrPort(), errUpstreamPolicy)
	case res.StatusCode/100 != 2:
		return nil, fmt.Errorf("it answered %d to CONNECT %s", res.StatusCode, address.AddrPort())
	}
	early, _ := reader.Peek(reader.Buffered())
	return relay.Prefixed(conn, bytes.Clone(early)), nil
}

// askSOCKS lends conn to the library, whose own connection could not be half-closed.
func (p *upstreamProxy) askSOCKS(conn net.Conn, address allowlist.Address) error {
	var auth *proxy.Auth
	if user := p.url.User; user != nil {
		auth = &proxy.Auth{User: user.Username()}
		auth.Password, _ = user.Password()
	}
	socks, err := proxy.SOCKS5("tcp", conn.RemoteAddr().String(), auth, dialled{conn})
	if err == nil {
		_, err = socks.Dial("tcp", address.AddrPort().String())
	}
	if err != nil && strings.Contains(err.Error(), "authentication") { // it has no error to compare with
		return fmt.Errorf("it wants another password: %w", errUpstreamPassword)
	}
	return err
}

type dialled struct {
	conn net.Conn
}

func (d dialled) Dial(_, _ string) (net.Conn, error) { return d.conn, nil }
