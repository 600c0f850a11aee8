package client

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/sandbox"
)

func sandboxOf(name string) string { return "/v1/sessions/" + segment(name) + "/sandbox" }

func pathOf(stay api.SandboxRun) string {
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
func (c *Client) OpenSandbox(ctx context.Context, spec api.SessionSpec, plan sandbox.Plan) (api.SandboxRun, error) {
	return post[api.SandboxRun](ctx, c, "/v1/sandboxes", api.NewSandbox{Session: spec, Plan: plan})
}

// ResumeSandbox opens a kept session again.
func (c *Client) ResumeSandbox(ctx context.Context, name string, as api.Resumption) (api.SandboxRun, error) {
	return post[api.SandboxRun](ctx, c.patient(), sandboxOf(name)+"/stays", as)
}

// StartSandbox joins a sandbox's relay to the filter.
func (c *Client) StartSandbox(ctx context.Context, stay api.SandboxRun) error {
	return c.patient().do(ctx, http.MethodPost, pathOf(stay)+"/start")
}

// Heartbeat says that a sandbox's command is still there.
func (c *Client) Heartbeat(ctx context.Context, stay api.SandboxRun, pulse api.Heartbeat) (api.SandboxStatus, error) {
	return post[api.SandboxStatus](ctx, c, pathOf(stay)+"/pulse", pulse)
}

// FinishSandbox returns the session once its sandbox's changes are stored and it is removed.
func (c *Client) FinishSandbox(ctx context.Context, stay api.SandboxRun, ending api.Ending) (api.Session, error) {
	return post[api.Session](ctx, c.patient(), pathOf(stay)+"/finish", api.Finish{Ending: ending})
}

// Kept describes what a session would be resumed from.
func (c *Client) Kept(ctx context.Context, name string) (api.KeptSandbox, error) {
	return get[api.KeptSandbox](ctx, c.patient(), sandboxOf(name))
}

// Changes returns a session's. If they are not the latest, stale says why.
func (c *Client) Changes(ctx context.Context, name string) (_ io.ReadCloser, stale string, _ error) {
	res, err := c.patient().exchange(ctx, http.MethodGet, sandboxOf(name)+"/changes", nil)
	if err != nil {
		return nil, "", err
	}
	stale, _ = url.QueryUnescape(res.Header.Get(api.StaleHeader))
	return res.Body, stale, nil
}

// Conversation returns a session's.
func (c *Client) Conversation(ctx context.Context, name string) (io.ReadCloser, error) {
	return c.send(ctx, http.MethodGet, sandboxOf(name)+"/conversation", nil)
}

// PushSettings returns the configuration's.
func (c *Client) PushSettings(ctx context.Context) (api.PushSettings, error) {
	return get[api.PushSettings](ctx, c, "/v1/push/settings")
}

// SecretIn is a patch.Secrets.
func (c *Client) SecretIn(ctx context.Context, text []byte) (string, error) {
	answer, err := post[api.SecretSearchResult](ctx, c, "/v1/credentials/search", api.SecretSearch{Text: append([]byte{}, text...)})
	return answer.Holds, err
}

// Inventory counts the work that a discard would delete.
func (c *Client) Inventory(ctx context.Context, name string) (api.Inventory, error) {
	return get[api.Inventory](ctx, c.patient(), sandboxOf(name)+"/inventory")
}

// Discard deletes a session's sandbox, changes and conversation. With an inventory's tag, it deletes no other work than that.
func (c *Client) Discard(ctx context.Context, name, tag string) error {
	path := sandboxOf(name)
	if tag != "" {
		path += "?tag=" + url.QueryEscape(tag)
	}
	return c.patient().do(ctx, http.MethodDelete, path)
}

// RecordPush keeps a push with a session.
func (c *Client) RecordPush(ctx context.Context, name string, push api.Push) error {
	content, err := json.Marshal(push)
	if err != nil {
		return err
	}
	answer, err := c.send(ctx, http.MethodPost, sandboxOf(name)+"/pushes", content)
	if err != nil {
		return err
	}
	return answer.Close()
}
