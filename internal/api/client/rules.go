package client

import (
	"context"
	"net/http"
	"net/url"

	"github.com/sandstile/sandstile/internal/api"
)

// Rules lists the rules in force.
func (c *Client) Rules(ctx context.Context) ([]api.Rule, error) {
	return list[api.Rule](ctx, c, "/v1/rules")
}

// AddRule adds a rule.
func (c *Client) AddRule(ctx context.Context, spec api.RuleSpec) (api.MadeRule, error) {
	return post[api.MadeRule](ctx, c, "/v1/rules", spec)
}

// RemoveRule removes a rule. It returns a warning if the server could not store the change yet.
func (c *Client) RemoveRule(ctx context.Context, id string) (warning string, err error) {
	return c.deleteWithWarning(ctx, "/v1/rules/"+escapeSegment(id))
}

// Pending lists the pending entries of all sessions.
func (c *Client) Pending(ctx context.Context) ([]api.Pending, error) {
	return list[api.Pending](ctx, c, "/v1/pending")
}

// Decide allows or denies a pending entry by adding a rule for it.
func (c *Client) Decide(ctx context.Context, id string, decision api.Decision) (api.MadeRule, error) {
	return post[api.MadeRule](ctx, c, "/v1/pending/"+escapeSegment(id)+"/decision", decision)
}

// Dismiss removes a pending entry without adding a rule. Its held requests are refused.
func (c *Client) Dismiss(ctx context.Context, id string) error {
	return c.do(ctx, http.MethodDelete, "/v1/pending/"+escapeSegment(id), nil)
}

// Explain returns what the filter would do with a request, without sending the request.
func (c *Client) Explain(ctx context.Context, session, method, target string) (api.Explanation, error) {
	query := url.Values{"method": {method}, "url": {target}}
	return get[api.Explanation](ctx, c, sessionPath(session)+"/explanation?"+query.Encode())
}

// Suggest returns allow rules that cover the requests that a session has made.
func (c *Client) Suggest(ctx context.Context, session string) (api.Suggestion, error) {
	return get[api.Suggestion](ctx, c, sessionPath(session)+"/suggestion")
}
