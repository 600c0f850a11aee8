package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/api"
)

const answerTimeout = 30 * time.Second

// ErrNoAnswer is the error of a call that did not reach serve, or got nothing back.
var ErrNoAnswer = errors.New("no serve answers")

var errWrongToken = errors.New("does not accept this admin token")

// A Client calls the admin API.
type Client struct {
	// Renew, if set, is asked for another token when serve does not accept the present one.
	// It returns "" if it has none.
	Renew func() string

	base      string
	token     *atomic.Pointer[string]
	transport *http.Transport // used bare, so that no redirect is followed
}

// New returns a client for the API at base. It ignores the proxy variables,
// which in a shell set up by `sandstile env` point at the filter.
func New(base, token string) (*Client, error) {
	u, err := url.Parse(base)
	if err != nil || u.Host == "" || u.User != nil || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("the admin URL must look like http://127.0.0.1:3129")
	}
	c := &Client{base: strings.TrimSuffix(base, "/"), token: new(atomic.Pointer[string]), transport: &http.Transport{
		DialContext:           (&net.Dialer{Timeout: answerTimeout}).DialContext,
		TLSHandshakeTimeout:   answerTimeout,
		ResponseHeaderTimeout: answerTimeout,
	}}
	c.token.Store(&token)
	return c, nil
}

// Close closes the client's idle connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// OpenSession opens a session.
func (c *Client) OpenSession(ctx context.Context, spec api.SessionSpec) (api.OpenedSession, error) {
	return post[api.OpenedSession](ctx, c, "/v1/sessions", spec)
}

// ChangeSession changes an open session.
func (c *Client) ChangeSession(ctx context.Context, name string, change api.SessionChange) (api.ChangedSession, error) {
	content, _ := json.Marshal(change) // its types cannot fail
	return call[api.ChangedSession](ctx, c, http.MethodPatch, "/v1/sessions/"+segment(name), content)
}

// Sessions lists all sessions.
func (c *Client) Sessions(ctx context.Context) ([]api.Session, error) {
	page, err := get[api.Page[api.Session]](ctx, c, "/v1/sessions")
	return page.Items, err
}

// OpenSessions lists the open sessions.
func (c *Client) OpenSessions(ctx context.Context) ([]api.Session, error) {
	page, err := get[api.Page[api.Session]](ctx, c, "/v1/sessions?state=open")
	return page.Items, err
}

// Session returns the session with that id, or the newest with that name.
func (c *Client) Session(ctx context.Context, name string) (api.Session, error) {
	return get[api.Session](ctx, c, "/v1/sessions/"+segment(name))
}

// EndSession ends a session. It returns a warning if that is not stored yet.
func (c *Client) EndSession(ctx context.Context, name string) (warning string, err error) {
	return c.remove(ctx, "/v1/sessions/"+segment(name))
}

// DeleteRecords deletes a session's records that began before a time, or with a zero one
// all of them. It has no time limit, since there may be millions.
func (c *Client) DeleteRecords(ctx context.Context, name string, before time.Time) (api.Deletion, error) {
	path := "/v1/sessions/" + segment(name) + "/requests"
	if !before.IsZero() {
		path += "?" + url.Values{"before": {before.Format(time.RFC3339Nano)}}.Encode()
	}
	return call[api.Deletion](ctx, c.patient(), http.MethodDelete, path, nil)
}

// Environment returns a session's environment.
func (c *Client) Environment(ctx context.Context, name string, from environment.Viewpoint) (environment.Environment, error) {
	query := url.Values{"proxy": {from.Proxy}, "home": {from.Home}}
	return get[environment.Environment](ctx, c, "/v1/sessions/"+segment(name)+"/environment?"+query.Encode())
}

// Credentials lists the credentials.
func (c *Client) Credentials(ctx context.Context) ([]api.Credential, error) {
	page, err := get[api.Page[api.Credential]](ctx, c, "/v1/credentials")
	return page.Items, err
}

// Pending lists the pending entries of all sessions.
func (c *Client) Pending(ctx context.Context) ([]api.Pending, error) {
	page, err := get[api.Page[api.Pending]](ctx, c, "/v1/pending")
	return page.Items, err
}

// Decide makes the rule of a pending entry.
func (c *Client) Decide(ctx context.Context, id string, decision api.Decision) (api.MadeRule, error) {
	return post[api.MadeRule](ctx, c, "/v1/pending/"+segment(id)+"/decision", decision)
}

// Dismiss drops a pending entry.
func (c *Client) Dismiss(ctx context.Context, id string) error {
	return c.do(ctx, http.MethodDelete, "/v1/pending/"+segment(id))
}

// Rules lists the rules in force.
func (c *Client) Rules(ctx context.Context) ([]api.Rule, error) {
	page, err := get[api.Page[api.Rule]](ctx, c, "/v1/rules")
	return page.Items, err
}

// AddRule makes a rule.
func (c *Client) AddRule(ctx context.Context, spec api.RuleSpec) (api.MadeRule, error) {
	return post[api.MadeRule](ctx, c, "/v1/rules", spec)
}

// RemoveRule removes a rule. It returns a warning if that is not stored yet.
func (c *Client) RemoveRule(ctx context.Context, id string) (warning string, err error) {
	return c.remove(ctx, "/v1/rules/"+segment(id))
}

// Records yields a session's records with an id above past, oldest first. An error
// ends it.
func (c *Client) Records(ctx context.Context, name string, selection api.Selection, past int64) iter.Seq2[api.Record, error] {
	return func(yield func(api.Record, error) bool) {
		query := selection.Query()
		query.Set("order", "oldest")
		query.Set("limit", "1000")
		if past > 0 {
			query.Set("cursor", strconv.FormatInt(past, 10))
		}
		for {
			page, err := get[api.Page[api.Record]](ctx, c, "/v1/sessions/"+segment(name)+"/requests?"+query.Encode())
			if err != nil {
				yield(api.Record{}, err)
				return
			}
			for _, record := range page.Items {
				if !yield(record, nil) {
					return
				}
			}
			if page.Next == "" {
				return
			}
			query.Set("cursor", page.Next)
		}
	}
}

// Hosts adds a session's records up by host.
func (c *Client) Hosts(ctx context.Context, name string, selection api.Selection) ([]api.HostSummary, error) {
	page, err := get[api.Page[api.HostSummary]](ctx, c, "/v1/sessions/"+segment(name)+"/hosts?"+selection.Query().Encode())
	return page.Items, err
}

// Explain says what would become of a request.
func (c *Client) Explain(ctx context.Context, name, method, target string) (api.Explanation, error) {
	return get[api.Explanation](ctx, c, "/v1/sessions/"+segment(name)+"/explanation?"+url.Values{"method": {method}, "url": {target}}.Encode())
}

// Suggest returns the rules for what a session used or asked for.
func (c *Client) Suggest(ctx context.Context, name string) (api.Suggestion, error) {
	return get[api.Suggestion](ctx, c, "/v1/sessions/"+segment(name)+"/suggestion")
}

// Reload has serve read its configuration again.
func (c *Client) Reload(ctx context.Context) (api.Reloaded, error) {
	return call[api.Reloaded](ctx, c, http.MethodPost, "/v1/reload", nil)
}

// Stop returns once serve has begun to stop.
func (c *Client) Stop(ctx context.Context) error { return c.do(ctx, http.MethodPost, "/v1/stop") }

// Backup writes a copy of the database to w.
func (c *Client) Backup(ctx context.Context, w io.Writer) (size int64, err error) {
	answer, err := c.send(ctx, http.MethodGet, "/v1/backup", nil)
	if err != nil {
		return 0, err
	}
	defer answer.Close()
	if size, err = io.Copy(w, answer); err != nil {
		return size, fmt.Errorf("the copy is incomplete: %w", err)
	}
	return size, nil
}

// Ready returns why new requests would not be carried, or nil.
func (c *Client) Ready(ctx context.Context) error { return c.do(ctx, http.MethodGet, "/readyz") }

// PageLink returns a link that lets one browser tab in.
func (c *Client) PageLink(ctx context.Context) (string, error) {
	return c.PageLinkFor(ctx, api.PageCodeLifetime)
}

// PageLinkFor is PageLink for a link that is good for less than ten minutes.
func (c *Client) PageLinkFor(ctx context.Context, lifetime time.Duration) (string, error) {
	code, err := post[api.PageCode](ctx, c, "/v1/page/codes", api.PageCodeSpec{Seconds: int(lifetime / time.Second)})
	return code.Link(c.base), err
}

// segment makes text one segment of a path, even if it is empty or all dots.
func segment(text string) string {
	if text == "" {
		text = " "
	}
	return strings.ReplaceAll(url.PathEscape(text), ".", "%2E")
}

func get[Out any](ctx context.Context, c *Client, path string) (Out, error) {
	return call[Out](ctx, c, http.MethodGet, path, nil)
}

func post[Out, In any](ctx context.Context, c *Client, path string, in In) (out Out, err error) {
	content, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	return call[Out](ctx, c, http.MethodPost, path, content)
}

func call[Out any](ctx context.Context, c *Client, method, path string, content []byte) (out Out, err error) {
	answer, err := c.send(ctx, method, path, content)
	if err != nil {
		return out, err
	}
	defer answer.Close()
	if err := json.NewDecoder(answer).Decode(&out); err != nil {
		return out, fmt.Errorf("the answer from %s is not the admin API's: %w", c.base, err)
	}
	return out, nil
}

// do makes a call that sends nothing, and whose status is all of its answer.
func (c *Client) do(ctx context.Context, method, path string) error {
	answer, err := c.send(ctx, method, path, nil)
	if err != nil {
		return err
	}
	return answer.Close()
}

// remove makes a DELETE whose answer is empty or has a warning.
func (c *Client) remove(ctx context.Context, path string) (warning string, err error) {
	res, err := c.exchange(ctx, http.MethodDelete, path, nil)
	if err != nil {
		return "", err
	}
	defer res.Body.Close()
	var answer api.Warned
	if res.StatusCode == http.StatusAccepted {
		err = json.NewDecoder(res.Body).Decode(&answer)
	}
	return answer.Warning, err
}

// send returns the body of a successful answer, or the problem as an error.
func (c *Client) send(ctx context.Context, method, path string, content []byte) (io.ReadCloser, error) {
	res, err := c.exchange(ctx, method, path, content)
	if err != nil {
		return nil, err
	}
	return res.Body, nil
}

// exchange tries once more if there is a newer token. A call that got a 401 has done nothing.
func (c *Client) exchange(ctx context.Context, method, path string, content []byte) (*http.Response, error) {
	token := *c.token.Load()
	res, err := c.exchangeWith(ctx, token, method, path, content)
	if errors.Is(err, errWrongToken) && c.Renew != nil {
		if newer := c.Renew(); newer != "" && newer != token {
			c.token.Store(&newer)
			return c.exchangeWith(ctx, newer, method, path, content)
		}
	}
	return res, err
}

func (c *Client) exchangeWith(ctx context.Context, token, method, path string, content []byte) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, c.base+path, bytes.NewReader(content))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+token)
	if content != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	res, err := c.transport.RoundTrip(req)
	if err != nil {
		return nil, fmt.Errorf("%w at %s: %w", ErrNoAnswer, c.base, err)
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
