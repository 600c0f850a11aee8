package inject

import (
	"fmt"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/inject/internal/github"
)

const httpsPort = 443

// forbiddenMethods echo the request or open a tunnel, so they never get a credential.
var forbiddenMethods = []string{http.MethodTrace, "TRACK", http.MethodConnect}

var (
	// safeRoute matches a route that has no wildcard and needs no escaping between quotes in YAML.
	safeRoute = regexp.MustCompile(`^[A-Z]{1,16} [a-z0-9.:\[\]-]+/[A-Za-z0-9/._~:@%+=,-]{0,200}$`)
	// pathParameters matches parameters such as ";v=1", which some servers ignore.
	pathParameters = regexp.MustCompile(`;[^/]*`)
)

// A route is a rule for the HTTPS requests to one host and port.
type route struct {
	rule   allowlist.Rule
	target allowlist.Target
	// usesBasic is true if the credential is sent as the password of Basic authentication.
	usesBasic bool
	// repositories, if set, are what the placeholder in the rule's path stands for.
	repositories github.Repositories
}

func parseRoute(text string) (route, error) {
	rule, err := allowlist.ParseRule(text)
	if err != nil {
		return route{}, fmt.Errorf("routes: %w", err)
	}
	for _, method := range rule.Methods() {
		if slices.Contains(forbiddenMethods, method) {
			return route{}, fmt.Errorf("route %q: %q is not a method that can carry a credential", rule, method)
		}
	}
	if rule.IsTunnel() {
		return route{}, fmt.Errorf("route %q: a tunnel cannot carry a credential: name the route's methods, like READ or GET,POST", rule)
	}
	target, ok := rule.Target(httpsPort)
	if !ok {
		return route{}, fmt.Errorf("route %q: a route is for one host and port", rule)
	}
	return route{rule: rule, target: target}, nil
}

// UnmarshalText parses a route in the folder profiles.
func (r *route) UnmarshalText(text []byte) (err error) {
	*r, err = parseRoute(string(text))
	return err
}

// covers reports whether the route covers req, whose [Request.RuleMethod] is method.
func (r *route) covers(req Request, method string) bool {
	path, ok := req.Path, r.target == req.Target
	if ok && r.repositories != nil {
		path, ok = r.repositories.Generalize(path, r.rule.Path())
	}
	switch {
	case !ok:
		return false
	case req.Read:
		return r.rule.CoversRead(method, path)
	}
	return r.rule.CoversRequest(method, path)
}

type routes []route

// find returns the first route that covers req, or nil.
func (rs routes) find(req Request) *route {
	method := req.RuleMethod()
	if !isRoutableMethod(method) {
		return nil
	}
	for i := range rs {
		if rs[i].covers(req, method) {
			return &rs[i]
		}
	}
	return nil
}

// cover reports whether any of the routes covers req.
func (rs routes) cover(req Request) bool { return rs.find(req) != nil }

func isRoutableMethod(method string) bool {
	return method != "" && !slices.Contains(forbiddenMethods, strings.ToUpper(method))
}

// suggestRoute returns the text of a route that covers only req, or "".
func suggestRoute(req Request) string {
	method := req.RuleMethod()
	text := method + " " + httpsAuthority(req.Target) + req.Path
	if !isRoutableMethod(method) || !safeRoute.MatchString(text) {
		return ""
	}
	return text
}

// httpsAuthority returns host:port, or only the host if the port is 443.
func httpsAuthority(target allowlist.Target) string {
	return strings.TrimSuffix(target.String(), ":443")
}

// isClosedRoute reports whether an origin could take r, with any method, for a route that hands out
// a credential. The caller has refused ambiguous paths, which bounds the rounds of decoding.
func (r Request) isClosedRoute() bool {
	decoded := decodePercents(r.Path)
	if IsAIHost(r.Target.Host) && strings.Contains(decoded, "%") {
		// No provider has a route with an invalid escape, and an origin could read it in any way.
		return true
	}
	normalized := strings.ToLower(path.Clean(pathParameters.ReplaceAllString(decoded, "")))
	return catalog().ClosedRoutes.cover(Request{Target: r.Target, Method: http.MethodPost, Path: normalized})
}
