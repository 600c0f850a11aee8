// Package client is the Go client of the admin API. The commands use it to talk to
// `sandstile serve`.
//
// This file sends the requests and decodes the responses. Each of the other files has the
// calls for one resource. A parameter called session takes a session's id or name.
package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sandstile/sandstile/internal/api"
)

// timeout limits each of connecting, the TLS handshake and the wait for the response headers.
const timeout = 30 * time.Second

// ErrUnreachable means that a call did not reach the server, or got no response.
var ErrUnreachable = errors.New("no serve answers")

var errWrongToken = errors.New("does not accept this admin token")

// A Client calls the admin API. It is safe for concurrent use.
type Client struct {
	// RenewToken, if it is set, is called when the server rejects the current token. It
	// returns a newer token, or "" if there is none.
	RenewToken func() string

	base  string
	token *atomic.Pointer[string]
	// transport is used without an http.Client, so that redirects are not followed.
	transport *http.Transport
}

// New returns a client for the API whose URL is base. The client ignores the proxy
// variables, because in a shell that `sandstile env` has set up they point at the filter.
func New(base, token string) (*Client, error) {
	u, err := url.Parse(base)
	if err != nil || u.Host == "" || u.User != nil || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("the admin URL must look like http://127.0.0.1:3129")
	}
	c := &Client{
		base:  strings.TrimSuffix(base, "/"),
		token: new(atomic.Pointer[string]),
		transport: &http.Transport{
			DialContext:           (&net.Dialer{Timeout: timeout}).DialContext,
			TLSHandshakeTimeout:   timeout,
			ResponseHeaderTimeout: timeout,
		},
	}
	c.token.Store(&token)
	return c, nil
}

// Close closes the client's idle connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// withoutTimeout returns a copy of c that waits for a response for as long as the context
// allows. The copy shares c's token, and keeps no idle connections, so it needs no Close.
func (c *Client) withoutTimeout() *Client {
	transport := c.transport.Clone()
	transport.ResponseHeaderTimeout = 0
	transport.DisableKeepAlives = true
	return &Client{RenewToken: c.RenewToken, base: c.base, token: c.token, transport: transport}
}

// escapeSegment escapes text so that it is exactly one segment of a URL's path, even if it is
// empty or consists of dots.
func escapeSegment(text string) string {
	if text == "" {
		text = " "
	}
	return strings.ReplaceAll(url.PathEscape(text), ".", "%2E")
}

// get sends a GET request and decodes the JSON response.
func get[Out any](ctx context.Context, c *Client, path string) (Out, error) {
	return call[Out](ctx, c, http.MethodGet, path, nil)
}

// list fetches a list that the server never splits into pages.
func list[Item any](ctx context.Context, c *Client, path string) ([]Item, error) {
	page, err := get[api.Page[Item]](ctx, c, path)
	return page.Items, err
}

// post sends in as the JSON body of a POST request and decodes the JSON response.
func post[Out any](ctx context.Context, c *Client, path string, in any) (Out, error) {
	return call[Out](ctx, c, http.MethodPost, path, in)
}

// call sends a request and decodes the JSON response.
func call[Out any](ctx context.Context, c *Client, method, path string, in any) (out Out, err error) {
	res, err := c.roundTrip(ctx, method, path, in)
	if err != nil {
		return out, err
	}
	defer res.Body.Close()
	if err := json.NewDecoder(res.Body).Decode(&out); err != nil {
		return out, fmt.Errorf("the answer from %s is not the admin API's: %w", c.base, err)
	}
	return out, nil
}

// do sends a request, and ignores the body of a successful response.
func (c *Client) do(ctx context.Context, method, path string, in any) error {
	res, err := c.roundTrip(ctx, method, path, in)
	if err != nil {
		return err
	}
	return res.Body.Close()
}

// download sends a GET request and returns the response's body, which the caller must close.
func (c *Client) download(ctx context.Context, path string) (io.ReadCloser, error) {
	res, err := c.roundTrip(ctx, http.MethodGet, path, nil)
	if err != nil {
		return nil, err
	}
	return res.Body, nil
}

// deleteWithWarning sends a DELETE request whose response is either empty or an
// [api.StorageWarning].
func (c *Client) deleteWithWarning(ctx context.Context, path string) (warning string, err error) {
	res, err := c.roundTrip(ctx, http.MethodDelete, path, nil)
	if err != nil {
		return "", err
	}
	defer res.Body.Close()
	var response api.StorageWarning
	if res.StatusCode == http.StatusAccepted {
		err = json.NewDecoder(res.Body).Decode(&response)
	}
	return response.Warning, err
}

// roundTrip sends a request, with in as its JSON body unless in is nil, and returns a successful
// response. Any other status becomes an error. If the server rejects the token and a newer one is
// available, the request is sent once more. That is safe for every method, because a rejected call
// has had no effect.
func (c *Client) roundTrip(ctx context.Context, method, path string, in any) (_ *http.Response, err error) {
	var body []byte
	if in != nil {
		body, err = json.Marshal(in)
		if err != nil {
			return nil, err
		}
	}
	token := *c.token.Load()
	res, err := c.roundTripWithToken(ctx, token, method, path, body)
	if errors.Is(err, errWrongToken) && c.RenewToken != nil {
		if newer := c.RenewToken(); newer != "" && newer != token {
			c.token.Store(&newer)
			return c.roundTripWithToken(ctx, newer, method, path, body)
		}
	}
	return res, err
}

func (c *Client) roundTripWithToken(ctx context.Context, token, method, path string, body []byte) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, c.base+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+token)
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	res, err := c.transport.RoundTrip(req)
	if err != nil {
		return nil, fmt.Errorf("%w at %s: %w", ErrUnreachable, c.base, err)
	}
	if res.StatusCode/100 == 2 {
		return res, nil
	}

	defer res.Body.Close()
	var problem huma.ErrorModel
	if json.NewDecoder(res.Body).Decode(&problem) != nil || problem.Detail == "" {
		return nil, fmt.Errorf("%s answered %d and is not the admin API", c.base, res.StatusCode)
	}
	if res.StatusCode == http.StatusUnauthorized {
		return nil, fmt.Errorf("serve at %s %w", c.base, errWrongToken)
	}
	return nil, errors.New(problem.Detail)
}
