package inject

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/allowlist"
)

const httpsPort = 443

// A route is a rule for one host and port, over HTTPS.
type route struct {
	rule   allowlist.Rule
	target allowlist.Target
}

// neverRouted are methods that echo the request or open a tunnel.
var neverRouted = []string{http.MethodTrace, "TRACK", http.MethodConnect}

func (r *route) UnmarshalText(text []byte) (err error) {
	if r.rule, err = allowlist.ParseRule(string(text)); err != nil {
		return fmt.Errorf("routes: %w", err)
	}
	var single bool
	if r.target, single = r.rule.Target(httpsPort); !single {
		err = errors.New("a route is for one host and port")
	}
	if r.rule.IsTunnel() || r.rule.HasRead() {
		err = errors.New("READ and TUNNEL are only for rules: name the route's methods, like GET,HEAD")
	}
	for _, method := range r.rule.Methods() {
		if slices.Contains(neverRouted, method) {
			err = fmt.Errorf("%q is not a method that can carry a credential", method)
		}
	}
	if err != nil {
		return fmt.Errorf("route %q: %w", r.rule, err)
	}
	return nil
}

func anyCovers(routes []route, req Request) bool {
	method := req.RuleMethod()
	return isRoutable(method) && slices.ContainsFunc(routes, func(r route) bool {
		return r.target == req.Target && r.rule.CoversRequest(method, req.Path)
	})
}

func isRoutable(method string) bool {
	return method != "" && !slices.Contains(neverRouted, strings.ToUpper(method))
}

// plainRoute needs no escape inside quotes in YAML, and has no wildcard.
var plainRoute = regexp.MustCompile(`^[A-Z]{1,16} [a-z0-9.:\[\]-]+/[A-Za-z0-9/._~:@%+=,-]{0,200}$`)

// routeFor returns the route that covers just req, or "".
func routeFor(req Request) string {
	text := req.RuleMethod() + " " + authorityOf(req.Target) + req.Path
	if !isRoutable(req.RuleMethod()) || !plainRoute.MatchString(text) {
		return ""
	}
	return text
}

func authorityOf(target allowlist.Target) string { return strings.TrimSuffix(target.String(), ":443") }

var pathParameters = regexp.MustCompile(`;[^/]*`)

// namesAny reports whether an origin could take r for one of routes, with any method.
// Its path must not be ambiguous, which also bounds how often it can be decoded.
func (r Request) namesAny(routes []route) bool {
	if !IsAIHost(r.Target.Host) {
		return false
	}
	loose := r.Path
	for strings.Contains(loose, "%") {
		decoded, err := url.PathUnescape(loose)
		if err != nil {
			return true // no provider has such a route, and what an origin makes of it is anyone's guess
		}
		loose = decoded
	}
	loose = strings.ToLower(path.Clean(pathParameters.ReplaceAllString(loose, "")))
	return anyCovers(routes, Request{Target: r.Target, Method: http.MethodPost, Path: loose})
}
