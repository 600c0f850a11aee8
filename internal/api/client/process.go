package client

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/sandstile/sandstile/internal/api"
)

// Ready returns nil if the filter accepts new requests, or else the reason why it does not.
func (c *Client) Ready(ctx context.Context) error { return c.do(ctx, http.MethodGet, "/readyz", nil) }

// Reload makes the server read and apply its configuration again.
func (c *Client) Reload(ctx context.Context) (api.Reloaded, error) {
	return call[api.Reloaded](ctx, c, http.MethodPost, "/v1/reload", nil)
}

// Stop asks the server to shut down. It returns as soon as the shutdown has begun.
func (c *Client) Stop(ctx context.Context) error { return c.do(ctx, http.MethodPost, "/v1/stop", nil) }

// Backup writes a consistent copy of the server's database to w.
func (c *Client) Backup(ctx context.Context, w io.Writer) (size int64, err error) {
	response, err := c.download(ctx, "/v1/backup")
	if err != nil {
		return 0, err
	}
	defer response.Close()
	size, err = io.Copy(w, response)
	if err != nil {
		return size, fmt.Errorf("the copy is incomplete: %w", err)
	}
	return size, nil
}

// PageLink returns a link that signs one browser tab in to the web page. The link is valid
// for [api.PageCodeLifetime].
func (c *Client) PageLink(ctx context.Context) (string, error) {
	return c.PageLinkFor(ctx, api.PageCodeLifetime)
}

// PageLinkFor is like [Client.PageLink], but the link is valid for the given shorter time.
func (c *Client) PageLinkFor(ctx context.Context, lifetime time.Duration) (string, error) {
	code, err := post[api.PageCode](ctx, c, "/v1/page/codes", api.PageCodeSpec{Seconds: int(lifetime / time.Second)})
	return code.Link(c.base), err
}
