package upstream

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter/internal/limits"
	"github.com/sandstile/sandstile/inject"
)

// This file sends plain HTTP to an upstream proxy in absolute form (RFC 9112, section 3.2.2). Unlike
// in a tunnel, the proxy's password is then on the sandbox's own request, and the proxy's own replies
// are mixed with the origin's.

// fitsAbsoluteForm reports whether r can go to the proxy as an ordinary request. A proxy drops an
// Upgrade header. It answers a TRACE, or a request whose Max-Forwards runs out, by repeating the headers.
func fitsAbsoluteForm(r *http.Request) bool {
	echoes := strings.EqualFold(r.Method, http.MethodTrace) || strings.EqualFold(r.Method, "TRACK") || r.Header["Max-Forwards"] != nil
	return r.URL.Scheme == "http" && r.Header["Upgrade"] == nil && !echoes
}

// vetForAbsoluteForm returns the addresses of r's origin if plain HTTP goes there in absolute form,
// or else none. No certificate will show whom the proxy has reached, so the name must resolve here,
// and every address must pass.
func (d *Dialer) vetForAbsoluteForm(ctx context.Context, r route) ([]allowlist.Address, error) {
	if !d.TakesName(r.origin()) || d.proxy.isSOCKS() {
		return nil, nil
	}
	addrs, err := d.lookUp(ctx, r.origin().Host)
	if err != nil {
		return nil, d.failure(ctx, Resolving, r, err)
	}
	vetted, err := d.guard.vet(r, addrs)
	if err != nil {
		return nil, d.failure(ctx, Vetting, r, err)
	}
	if d.bypassesAny(vetted) {
		return nil, nil
	}
	return vetted, nil
}

// sendAbsolute sends r in absolute form, and returns false if it must take another way. It vets the
// name for each request, because the proxy resolves it anew even on a connection that is kept alive.
func (c *Call) sendAbsolute(r *http.Request) (_ *http.Response, handled bool, _ error) {
	if !fitsAbsoluteForm(r) || !c.pool.network.dialer.Load().config.ByName {
		return nil, false, nil
	}
	// The transport's own dialer is used throughout, so that a reload cannot give one proxy another's password.
	t := c.pool.current(transportKey{backend: c.route.backend, absoluteForm: true})
	vetted, err := t.dialer.vetForAbsoluteForm(r.Context(), c.route)
	if len(vetted) == 0 {
		return nil, err != nil, err
	}

	p := t.dialer.proxy
	c.dial = func(_ *Dialer, ctx context.Context, to route) (*Conn, error) {
		connecting, cancel := context.WithTimeout(ctx, connectTimeout)
		defer cancel()
		conn, err := p.open(connecting)
		if err != nil {
			return nil, failureByName(ctx, to, err)
		}
		return &Conn{Conn: conn, vetted: vetted}, nil
	}
	res, err := c.send(func() (*http.Response, error) { return t.http1.Send(p.absoluteRequest(r), hooks{c}) })
	if err != nil {
		if p.masker != nil && p.masker.MaskText(err.Error()) != err.Error() {
			err = errors.New("the upstream proxy's reply is not valid")
		}
		return nil, true, err
	}
	if err := proxyFailure(res); err != nil {
		_ = res.Body.Close()
		return nil, true, failureByName(r.Context(), c.route, fmt.Errorf("%w: %w", ErrProxy, err))
	}
	res, err = c.maskPassword(res, p.masker)
	return res, true, err
}

// absoluteRequest returns a copy of r that is addressed to the proxy.
func (p *proxy) absoluteRequest(r *http.Request) *http.Request {
	r = r.WithContext(r.Context())
	r.URL, r.Header = new(*r.URL), r.Header.Clone()
	// For this form of Opaque, net/http sends the scheme and then these very bytes. "OPTIONS *" has no path.
	path := pathOf(r.URL)
	if path == "*" {
		path = ""
	}
	r.URL.Opaque = "//" + r.Host + path
	if p.authorization != "" {
		r.Header.Set("Proxy-Authorization", p.authorization)
	}
	return r
}

// proxyFailure returns an error if res is known to be the proxy's own reply. Squid's error pages
// repeat the request's headers (CVE-2025-62168).
func proxyFailure(res *http.Response) error {
	if res.StatusCode == http.StatusProxyAuthRequired || res.Header["X-Squid-Error"] != nil {
		return statusError(res.StatusCode, "the request")
	}
	return nil
}

// maskPassword hides the proxy's password in a reply that may be an error page of the proxy. The body
// of a successful reply stays as it is.
func (c *Call) maskPassword(res *http.Response, masker *inject.Masker) (*http.Response, error) {
	if masker == nil {
		return res, nil
	}
	masker.MaskHeader(res.Header)
	if res.StatusCode < http.StatusMultipleChoices {
		return res, nil
	}
	cost := int64(limits.ExtraReplyCost(res, true))
	if err := c.pool.session.Take(cost); err != nil {
		_ = res.Body.Close()
		return nil, err
	}
	c.window += cost

	res = new(*res) // net/http adds the trailers to the original, so this copy never has any.
	res.Trailer = nil
	if masker.MaskBody(res) != nil { // The status is still of use without the body.
		_ = res.Body.Close()
		res.Header.Del("Content-Encoding")
		res.Header.Del("Content-Length")
		res.Body, res.ContentLength = http.NoBody, 0
	}
	return res, nil
}
