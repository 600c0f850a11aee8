package client

import (
	"context"
	"net/http"
	"net/url"

	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/api"
)

func sessionPath(session string) string { return "/v1/sessions/" + escapeSegment(session) }

// OpenSession opens a new session.
func (c *Client) OpenSession(ctx context.Context, spec api.SessionSpec) (api.OpenedSession, error) {
	return post[api.OpenedSession](ctx, c, "/v1/sessions", spec)
}

// Sessions lists all sessions, open and ended.
func (c *Client) Sessions(ctx context.Context) ([]api.Session, error) {
	return list[api.Session](ctx, c, "/v1/sessions")
}

// OpenSessions lists the sessions that are open.
func (c *Client) OpenSessions(ctx context.Context) ([]api.Session, error) {
	return list[api.Session](ctx, c, "/v1/sessions?state=open")
}

// Session returns the session with the given id, or the newest session with the given name.
func (c *Client) Session(ctx context.Context, session string) (api.Session, error) {
	return get[api.Session](ctx, c, sessionPath(session))
}

// ChangeSession changes an open session.
func (c *Client) ChangeSession(ctx context.Context, session string, change api.SessionChange) (api.ChangedSession, error) {
	return call[api.ChangedSession](ctx, c, http.MethodPatch, sessionPath(session), change)
}

// EndSession ends a session. It returns a warning if the server could not store the change yet.
func (c *Client) EndSession(ctx context.Context, session string) (warning string, err error) {
	return c.deleteWithWarning(ctx, sessionPath(session))
}

// Environment returns the variables and files for an open session's sandbox, with the
// proxy address and home folder that the sandbox sees.
func (c *Client) Environment(ctx context.Context, session string, viewpoint environment.SandboxView) (environment.Environment, error) {
	query := url.Values{"proxy": {viewpoint.Proxy}, "home": {viewpoint.Home}}
	return get[environment.Environment](ctx, c, sessionPath(session)+"/environment?"+query.Encode())
}

// Credentials lists the credentials that sessions can use, without their secrets.
func (c *Client) Credentials(ctx context.Context) ([]api.Credential, error) {
	return list[api.Credential](ctx, c, "/v1/credentials")
}
