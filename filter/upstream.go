package filter

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter/internal/relay"
)

// An upstreamProxy opens connections through another HTTP proxy. It asks with
// CONNECT for cleartext too: that is the only way to hold a proxy to an address.
type upstreamProxy struct {
	address       string
	authorization string // a whole header line, or ""
}

func newUpstreamProxy(u *url.URL) (*upstreamProxy, error) {
	if u.Scheme != "http" || u.Hostname() == "" {
		return nil, errors.New("the upstream proxy must be an http:// URL with a host")
	}
	p := &upstreamProxy{address: net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "80"))}
	if u.User != nil {
		password, _ := u.User.Password()
		p.authorization = "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":"+password)) + "\r\n"
	}
	return p, nil
}

func (p *upstreamProxy) connect(ctx context.Context, address allowlist.Address) (net.Conn, error) {
	// The proxy itself is the operator's choice, so it is dialled unguarded.
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", p.address)
	if err != nil {
		return nil, fmt.Errorf("upstream proxy: %w", err)
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	early, err := p.ask(conn, address)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("upstream proxy: %w", err)
	}
	return relay.Prefixed(conn, early), nil
}

// ask sends the CONNECT, and returns the origin's bytes that came with the
// answer. Its errors quote nothing from the proxy, which knows its password.
func (p *upstreamProxy) ask(conn net.Conn, address allowlist.Address) (early []byte, err error) {
	if _, err := fmt.Fprintf(conn, "CONNECT %[1]s HTTP/1.1\r\nHost: %[1]s\r\n%[2]s\r\n", address.AddrPort(), p.authorization); err != nil {
		return nil, err
	}
	reader := bufio.NewReader(io.LimitReader(conn, maxHeadSize))
	res, err := http.ReadResponse(reader, &http.Request{Method: http.MethodConnect}) //nolint:bodyclose // the body is the tunnel
	switch {
	case err != nil:
		return nil, errors.New("it gave no HTTP answer")
	case res.StatusCode == http.StatusProxyAuthRequired:
		return nil, errors.New("it answered 407: check the user and password in its URL")
	case res.StatusCode/100 != 2:
		return nil, fmt.Errorf("it answered %d to CONNECT %s", res.StatusCode, address.AddrPort())
	}
	early, _ = reader.Peek(reader.Buffered())
	return bytes.Clone(early), nil
}
