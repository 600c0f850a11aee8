package server

import (
	"context"
	"io"
	"net/http"
	"net/url"

	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/server/session"
)

func sandboxOf(name string) string { return "/v1/sessions/" + segment(name) + "/sandbox" }

func pathOf(stay sandbox.Stay) string {
	return sandboxOf(stay.Session.ID) + "/stays/" + segment(stay.ID)
}

// patient returns a client for calls that may wait for changes to be stored.
func (c *Client) patient() *Client {
	transport := c.transport.Clone()
	transport.ResponseHeaderTimeout, transport.DisableKeepAlives = 0, true
	return &Client{Renew: c.Renew, base: c.base, token: c.token, transport: transport}
}

// SandboxSettings returns the configuration's.
func (c *Client) SandboxSettings(ctx context.Context) (sandbox.Settings, error) {
	return get[sandbox.Settings](ctx, c, "/v1/sandboxes/settings")
}

// OpenSandbox opens a session for a sandbox.
func (c *Client) OpenSandbox(ctx context.Context, spec session.Spec, plan sandbox.Plan) (sandbox.Stay, error) {
	return post[sandbox.Stay](ctx, c, "/v1/sandboxes", NewSandbox{spec, plan})
}

// ResumeSandbox opens a kept session again.
func (c *Client) ResumeSandbox(ctx context.Context, name string, as Resumption) (sandbox.Stay, error) {
	return post[sandbox.Stay](ctx, c.patient(), sandboxOf(name)+"/stays", as)
}

// StartSandbox joins a sandbox's relay to the filter.
func (c *Client) StartSandbox(ctx context.Context, stay sandbox.Stay) error {
	return c.patient().do(ctx, http.MethodPost, pathOf(stay)+"/start")
}

// Pulse says that a sandbox's command is still there.
func (c *Client) Pulse(ctx context.Context, stay sandbox.Stay, pulse sandbox.Pulse) (sandbox.News, error) {
	return post[sandbox.News](ctx, c, pathOf(stay)+"/pulse", pulse)
}

// FinishSandbox returns the session once its sandbox's changes are stored and it is removed.
func (c *Client) FinishSandbox(ctx context.Context, stay sandbox.Stay, ending session.Ending) (session.Session, error) {
	return post[session.Session](ctx, c.patient(), pathOf(stay)+"/finish", Finish{ending})
}

// Kept describes what a session would be resumed from.
func (c *Client) Kept(ctx context.Context, name string) (sandbox.Kept, error) {
	return get[sandbox.Kept](ctx, c.patient(), sandboxOf(name))
}

// Changes returns a session's. If they are not the latest, stale says why.
func (c *Client) Changes(ctx context.Context, name string) (_ io.ReadCloser, stale string, _ error) {
	res, err := c.patient().exchange(ctx, http.MethodGet, sandboxOf(name)+"/changes", nil)
	if err != nil {
		return nil, "", err
	}
	stale, _ = url.QueryUnescape(res.Header.Get(staleHeader))
	return res.Body, stale, nil
}

// Conversation returns a session's.
func (c *Client) Conversation(ctx context.Context, name string) (io.ReadCloser, error) {
	return c.send(ctx, http.MethodGet, sandboxOf(name)+"/conversation", nil)
}

// PushSettings returns the configuration's.
func (c *Client) PushSettings(ctx context.Context) (PushSettings, error) {
	return get[PushSettings](ctx, c, "/v1/push/settings")
}

// SecretIn is a patch.Secrets.
func (c *Client) SecretIn(ctx context.Context, text []byte) (string, error) {
	answer, err := post[found](ctx, c, "/v1/credentials/search", search{append([]byte{}, text...)})
	return answer.Holds, err
}
