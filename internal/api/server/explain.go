package server

import (
	"cmp"
	"context"
	"net/http"
	"regexp"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/api"
)

type explainInput struct {
	Session string `path:"session" doc:"A session's id or name"`
	URL     string `query:"url" required:"true" doc:"An http or https URL, host:port for a tunnel, or tool:NAME for a provider's tool. A URL without a scheme is taken as https"`
	Method  string `query:"method" default:"GET"`
}

// addExplainRoutes adds the routes that help a user to write rules.
func (s *server) addExplainRoutes() {
	register(s, operation("explain", http.MethodGet, "/v1/sessions/{session}/explanation", "Explain what the filter would do with a request, without sending it"), s.explain)
	register(s, operation("suggest", http.MethodGet, "/v1/sessions/{session}/suggestion", "Suggest allow rules that cover a session's requests"), s.suggest)
}

func (s *server) suggest(ctx context.Context, in *sessionPath) (*jsonBody[api.Suggestion], error) {
	found, err := s.Sessions.Find(ctx, in.Session)
	if err != nil {
		return nil, err
	}
	uses, err := s.Records.RuleUses(ctx, found.ID)
	if err != nil {
		return nil, err
	}
	rules, err := s.Sessions.Suggest(ctx, found.ID, uses)
	return respond(api.Suggestion{Allow: append([]string{}, rules...)}, err)
}

func (s *server) explain(ctx context.Context, in *explainInput) (*jsonBody[api.Explanation], error) {
	live, err := s.Sessions.Live(ctx, in.Session)
	if err != nil {
		return nil, err
	}
	method := strings.ToUpper(in.Method)
	if method == http.MethodConnect || !methodPattern.MatchString(method) {
		return nil, huma.Error422UnprocessableEntity("the method must be one like GET; for a CONNECT, give host:port as the URL")
	}
	url := strings.TrimSpace(in.URL)
	if scheme, rest, _ := strings.Cut(url, "://"); strings.EqualFold(scheme, "ws") || strings.EqualFold(scheme, "wss") {
		// A WebSocket starts as an HTTP request: ws becomes http, and wss becomes https.
		method = allowlist.WebSocket
		url = "http" + scheme[len("ws"):] + "://" + rest
	}

	if rule, _ := allowlist.ParseRule(url); rule.Tool() != "" {
		return respond(s.newExplanation(s.Filter.ExplainTool(live, rule.Tool())), nil)
	}
	record := s.Filter.Explain(ctx, live, method, normalizeTarget(url))
	if record.Port == 0 { // The filter could not parse the target.
		return nil, huma.Error422UnprocessableEntity("that is no URL or host:port: write one like https://example.com/docs/ or example.com:22, with no wildcard")
	}
	return respond(s.newExplanation(record), nil)
}

// newExplanation builds an explanation from the record of a dry run.
func (s *server) newExplanation(r filter.Record) api.Explanation {
	action := allowlist.Allow
	if r.Reason == filter.Denied {
		action = allowlist.Deny
	}
	return api.Explanation{
		Session:    r.Session,
		Kind:       r.Kind,
		Method:     r.Method,
		Host:       r.Host,
		Port:       r.Port,
		Path:       r.Path,
		Outcome:    r.Outcome,
		Reason:     r.Reason,
		Detail:     r.Detail,
		Rule:       r.Rule,
		DecidedBy:  s.Sessions.RuleInForce(r.Session, action, r.Rule),
		NeededRule: r.NeededRule,
		Credential: r.Credential,
		Backend:    r.Backend,
		Cautions:   s.Sessions.Cautions(r.Session, r.Host, cmp.Or(r.Rule, r.NeededRule)),
	}
}

var (
	methodPattern = regexp.MustCompile(`^[A-Z-]*$`)
	gitSSHPattern = regexp.MustCompile(`^git@([^:/]+):.*`)
)

// normalizeTarget turns a URL that a user typed into what a client would send to the proxy:
// an absolute URL, or host:port for a tunnel. Like a client, it drops the user name and the
// fragment, and converts the host to ASCII.
func normalizeTarget(typed string) string {
	typed = gitSSHPattern.ReplaceAllString(typed, "ssh://$1")
	typed, _, _ = strings.Cut(typed, "#")
	scheme, rest, hasScheme := strings.Cut(typed, "://")
	if !hasScheme || strings.ContainsAny(scheme, "/?") {
		scheme, rest = "", typed
	}
	scheme = strings.ToLower(scheme)

	authority, path := rest, ""
	if end := strings.IndexAny(rest, "/?"); end >= 0 {
		authority, path = rest[:end], rest[end:]
	}
	authority = authority[strings.LastIndexByte(authority, '@')+1:]
	var port uint16
	if rule, err := allowlist.ParseRule(authority); err == nil {
		target, _ := rule.Target(0)
		authority, port = rule.String(), target.Port
	}

	const httpPort, httpsPort = 80, 443
	isOtherPort := port != 0 && port != httpPort && port != httpsPort
	switch {
	case scheme == "ssh" && port == 0:
		return authority + ":22"
	case scheme == "ssh", scheme == "" && path == "" && isOtherPort:
		return authority
	case scheme == "" && port == httpPort:
		scheme = "http"
	case scheme == "":
		scheme = "https"
	}
	return scheme + "://" + authority + path
}
