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

type explanationInput struct {
	Session string `path:"session" doc:"A session's id or name"`
	URL     string `query:"url" required:"true" doc:"An http or https URL, host:port for a tunnel, or tool:NAME. With no scheme it is https"`
	Method  string `query:"method" default:"GET"`
}

func (s *server) addAdviceRoutes() {
	route(s, operation("explain", http.MethodGet, "/v1/sessions/{session}/explanation", "Say what would become of a request, and send nothing"), s.explain)

	route(s, operation("suggest", http.MethodGet, "/v1/sessions/{session}/suggestion", "Suggest rules for what a session used or asked for"),
		func(ctx context.Context, in *sessionPath) (*body[api.Suggestion], error) {
			found, err := s.Sessions.Find(ctx, in.Session)
			if err != nil {
				return nil, err
			}
			uses, err := s.Records.Uses(ctx, found.ID)
			if err != nil {
				return nil, err
			}
			rules, err := s.Sessions.Suggest(ctx, found.ID, uses)
			return one(api.Suggestion{Allow: append([]string{}, rules...)}, err)
		})
}

func (s *server) explain(ctx context.Context, in *explanationInput) (*body[api.Explanation], error) {
	live, err := s.Sessions.Live(ctx, in.Session)
	if err != nil {
		return nil, err
	}
	method := strings.ToUpper(in.Method)
	if method == http.MethodConnect || strings.ContainsFunc(method, func(r rune) bool { return (r < 'A' || r > 'Z') && r != '-' }) {
		return nil, huma.Error422UnprocessableEntity("the method must be one like GET; for a CONNECT, give host:port as the URL")
	}
	url := strings.TrimSpace(in.URL)
	if scheme, rest, _ := strings.Cut(url, "://"); strings.EqualFold(scheme, "ws") || strings.EqualFold(scheme, "wss") {
		method, url = allowlist.WebSocket, "http"+scheme[len("ws"):]+"://"+rest
	}
	var r filter.Record
	if rule, _ := allowlist.ParseRule(url); rule.Tool() != "" {
		r = s.Filter.ExplainTool(live, rule.Tool())
	} else if r = s.Filter.Explain(ctx, live, method, asSent(url)); r.Port == 0 {
		return nil, huma.Error422UnprocessableEntity("that is no URL or host:port: write one like https://example.com/docs/ or example.com:22, with no wildcard")
	}
	action := allowlist.Allow
	if r.Reason == filter.Denied {
		action = allowlist.Deny
	}
	return &body[api.Explanation]{api.Explanation{
		Session: r.Session, Kind: r.Kind, Method: r.Method, Host: r.Host, Port: r.Port, Path: r.Path,
		Outcome: r.Outcome, Reason: r.Reason, Detail: r.Detail, NeededRule: r.NeededRule, Credential: r.Credential,
		Rule: r.Rule, DecidedBy: s.Sessions.RuleInForce(r.Session, action, r.Rule), Cautions: s.Sessions.Cautions(r.Session, r.Host, cmp.Or(r.Rule, r.NeededRule)),
	}}, nil
}

var gitOverSSH = regexp.MustCompile(`^git@([^:/]+):.*`)

// asSent does to a typed URL what a client would: it drops the user and the fragment,
// and writes the host in ASCII.
func asSent(typed string) string {
	typed, _, _ = strings.Cut(gitOverSSH.ReplaceAllString(typed, "ssh://$1"), "#")
	scheme, rest, hasScheme := strings.Cut(typed, "://")
	if !hasScheme || strings.ContainsAny(scheme, "/?") {
		scheme, rest = "", typed
	}
	end := strings.IndexAny(rest+"/", "/?")
	authority, path := rest[strings.LastIndexByte(rest[:end], '@')+1:end], rest[end:]

	var port uint16
	if rule, err := allowlist.ParseRule(authority); err == nil {
		target, _ := rule.Target(0)
		authority, port = rule.String(), target.Port
	}
	const httpPort, httpsPort = 80, 443
	switch scheme = strings.ToLower(scheme); {
	case scheme == "ssh" && port == 0:
		return authority + ":22"
	case scheme == "ssh", scheme == "" && path == "" && port != 0 && port != httpPort && port != httpsPort:
		return authority
	case scheme == "" && port == httpPort:
		scheme = "http"
	}
	return cmp.Or(scheme, "https") + "://" + authority + path
}
