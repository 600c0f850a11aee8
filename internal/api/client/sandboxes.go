package client

import (
	"context"
	"io"
	"net/http"
	"net/url"

	"github.com/sandstile/sandstile/internal/agent"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/sandbox"
)

// Many of these calls have no timeout, because they may wait for a sandbox's changes to be stored.

func sandboxPath(session string) string { return sessionPath(session) + "/sandbox" }

func runPath(run api.SandboxRun) string {
	return sandboxPath(run.Session.ID) + "/stays/" + escapeSegment(run.ID)
}

// SandboxSettings returns the configured settings for sandboxes.
func (c *Client) SandboxSettings(ctx context.Context) (sandbox.Settings, error) {
	return get[sandbox.Settings](ctx, c, "/v1/sandboxes/settings")
}

// Agents returns the built-in and the configured agents.
func (c *Client) Agents(ctx context.Context) (agent.Set, error) {
	return get[agent.Set](ctx, c, "/v1/agents")
}

// OpenSandbox opens a session for a sandbox that the caller will build.
func (c *Client) OpenSandbox(ctx context.Context, spec api.SessionSpec, plan sandbox.Plan) (api.SandboxRun, error) {
	return post[api.SandboxRun](ctx, c, "/v1/sandboxes", api.OpenSandboxRequest{Session: spec, Plan: plan})
}

// ResumeSandbox opens a session with stored changes again, for a sandbox that the caller will build.
func (c *Client) ResumeSandbox(ctx context.Context, session string, request api.ResumeSandboxRequest) (api.SandboxRun, error) {
	return post[api.SandboxRun](ctx, c.withoutTimeout(), sandboxPath(session)+"/stays", request)
}

// StartSandbox has serve start the sandbox's relay and connect it to the filter.
func (c *Client) StartSandbox(ctx context.Context, run api.SandboxRun) error {
	return c.withoutTimeout().do(ctx, http.MethodPost, runPath(run)+"/start", nil)
}

// Heartbeat tells serve that a run's command is still there, and returns the run's status.
func (c *Client) Heartbeat(ctx context.Context, run api.SandboxRun, beat api.Heartbeat) (api.SandboxStatus, error) {
	return post[api.SandboxStatus](ctx, c, runPath(run)+"/pulse", beat)
}

// FinishSandbox ends a run. It returns the session once the changes are stored and the sandbox is removed.
func (c *Client) FinishSandbox(ctx context.Context, run api.SandboxRun, ending api.Ending) (api.Session, error) {
	return post[api.Session](ctx, c.withoutTimeout(), runPath(run)+"/finish", api.FinishSandboxRequest{Ending: ending})
}

// StoredSandbox describes what a session would be resumed from.
func (c *Client) StoredSandbox(ctx context.Context, session string) (api.StoredSandbox, error) {
	return get[api.StoredSandbox](ctx, c.withoutTimeout(), sandboxPath(session))
}

// Changes returns a session's changes, which the caller must close. If they are not the latest,
// stale says why.
func (c *Client) Changes(ctx context.Context, session string) (changes io.ReadCloser, stale string, err error) {
	res, err := c.withoutTimeout().roundTrip(ctx, http.MethodGet, sandboxPath(session)+"/changes", nil)
	if err != nil {
		return nil, "", err
	}
	stale, _ = url.QueryUnescape(res.Header.Get(api.StaleHeader))
	return res.Body, stale, nil
}

// Conversation returns a session's stored conversation, which the caller must close.
func (c *Client) Conversation(ctx context.Context, session string) (io.ReadCloser, error) {
	return c.download(ctx, sandboxPath(session)+"/conversation")
}

// Inventory lists the work that discarding a sandbox would delete.
func (c *Client) Inventory(ctx context.Context, session string) (api.Inventory, error) {
	return get[api.Inventory](ctx, c.withoutTimeout(), sandboxPath(session)+"/inventory")
}

// Discard deletes a session's sandbox, changes and conversation. Given the tag of an inventory, it
// deletes nothing if the work differs from that inventory.
func (c *Client) Discard(ctx context.Context, session, tag string) error {
	path := sandboxPath(session)
	if tag != "" {
		path += "?tag=" + url.QueryEscape(tag)
	}
	return c.withoutTimeout().do(ctx, http.MethodDelete, path, nil)
}

// PushSettings returns the configured settings for pushes.
func (c *Client) PushSettings(ctx context.Context) (api.PushSettings, error) {
	return get[api.PushSettings](ctx, c, "/v1/push/settings")
}

// RecordPush stores the state of a push with its session.
func (c *Client) RecordPush(ctx context.Context, session string, push api.Push) error {
	return c.do(ctx, http.MethodPost, sandboxPath(session)+"/pushes", push)
}

// FindSecret asks serve whether text contains a real credential or the admin token. It returns a
// phrase that names the secret, or "".
func (c *Client) FindSecret(ctx context.Context, text []byte) (string, error) {
	if text == nil {
		text = []byte{} // The API does not accept null.
	}
	result, err := post[api.SecretSearchResult](ctx, c, "/v1/credentials/search", api.SecretSearch{Text: text})
	return result.Holds, err
}
