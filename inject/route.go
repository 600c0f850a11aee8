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

// webSocketMethod is how a route names a WebSocket's handshake. That is a GET on
// the wire, but a route for reading must not open a channel to write to.
const webSocketMethod = "WEBSOCKET"

// A route is a set of requests, written as "GET,HEAD api.example.com/v1/*".
type route struct {
	methods []string // empty: all
	target  allowlist.Target
	path    string
	prefix  bool // path was followed by *
}

// neverRouted are methods that echo the request or open a tunnel.
var neverRouted = []string{http.MethodTrace, "TRACK", http.MethodConnect}

var methodName = regexp.MustCompile(`^[A-Z][A-Z-]*$`)

func (r *route) UnmarshalText(text []byte) (err error) {
	if *r, err = parseRoute(string(text)); err != nil {
		return fmt.Errorf("route %+q: %w", text, err)
	}
	return nil
}

func parseRoute(s string) (r route, err error) {
	fields := strings.Fields(s)
	if len(fields) == 0 || strings.Contains(s, "://") || fields[len(fields)-1][0] == '/' {
		return route{}, errors.New(`write it like "GET api.example.com/v1/*"`)
	}
	last := len(fields) - 1
	for method := range strings.FieldsFuncSeq(strings.Join(fields[:last], ","), func(r rune) bool { return r == ',' }) {
		method = strings.ToUpper(method)
		if !methodName.MatchString(method) || slices.Contains(neverRouted, method) {
			return route{}, fmt.Errorf("%+q is not a method that can carry a credential", method)
		}
		r.methods = append(r.methods, method)
	}

	authority, path, hasPath := strings.Cut(fields[last], "/")
	if r.target, err = allowlist.ParseTarget(authority, httpsPort); err != nil {
		return route{}, err
	}
	r.path, r.prefix = strings.CutSuffix("/"+path, "*")
	r.prefix = r.prefix || !hasPath // a host alone covers all its paths, as in a rule
	switch {
	case strings.Contains(r.path, "*"):
		return route{}, errors.New("a * may only end the path")
	case strings.Contains(r.path, "?"):
		return route{}, errors.New("a route has no query")
	case isAmbiguous(r.path):
		return route{}, ErrAmbiguousPath
	}
	return r, nil
}

func (r route) covers(req Request) bool {
	switch {
	case req.Target != r.target, req.routeMethod() == "":
		return false
	case len(r.methods) > 0 && !slices.Contains(r.methods, req.routeMethod()):
		return false
	case r.prefix:
		return strings.HasPrefix(req.Path, r.path)
	}
	return req.Path == r.path
}

// routeMethod returns what a route calls r's method, or "" if no route has it.
func (r Request) routeMethod() string {
	switch method := strings.ToUpper(r.Method); {
	case r.isWebSocket():
		return webSocketMethod
	case method == webSocketMethod, slices.Contains(neverRouted, method):
		return ""
	}
	return r.Method
}

// plainRoute needs no escape inside quotes in YAML, and has no wildcard.
var plainRoute = regexp.MustCompile(`^[A-Z]{1,16} [a-z0-9.:\[\]-]+/[A-Za-z0-9/._~:@%+=,-]{0,200}$`)

// routeFor returns the route that covers just req, or "".
func routeFor(req Request) string {
	text := req.routeMethod() + " " + authorityOf(req.Target) + req.Path
	if !plainRoute.MatchString(text) {
		return ""
	}
	return text
}

func authorityOf(target allowlist.Target) string { return strings.TrimSuffix(target.String(), ":443") }

var pathParameters = regexp.MustCompile(`;[^/]*`)

// isClosed reports whether an origin could take req for one of the closed routes.
func isClosed(req Request) bool {
	if !IsAIHost(req.Target.Host) {
		return false
	}
	for range maxDecodings {
		req.Path = decodeOnce(req.Path)
	}
	req.Path = strings.ToLower(path.Clean(pathParameters.ReplaceAllString(req.Path, "")))
	return anyCovers(builtIn().ClosedRoutes, req)
}

func anyCovers(routes []route, req Request) bool {
	return slices.ContainsFunc(routes, func(r route) bool { return r.covers(req) })
}

// maxDecodings is how often an origin is thought able to decode a path.
const maxDecodings = 3

// isAmbiguous reports whether an origin could take path for one that does not
// start the way it is spelled.
func isAmbiguous(path string) bool {
	if strings.Contains(path, "#") {
		return true
	}
	for range maxDecodings {
		if strings.ContainsAny(path, "\\\x00") || hasDotSegment(path) {
			return true
		}
		if !percentEscape.MatchString(path) {
			return false
		}
		path = decodeOnce(path)
	}
	return true
}

var percentEscape = regexp.MustCompile(`%[0-9A-Fa-f]{2}`)

func decodeOnce(path string) string {
	if !strings.Contains(path, "%") {
		return path
	}
	return percentEscape.ReplaceAllStringFunc(path, func(escape string) string {
		decoded, _ := url.PathUnescape(escape) // the pattern admits only valid ones
		return decoded
	})
}

func hasDotSegment(path string) bool {
	for segment := range strings.SplitSeq(path, "/") {
		// Some servers drop what follows one of these before they resolve dots.
		if end := strings.IndexAny(segment, ";?# \t"); end >= 0 {
			segment = segment[:end]
		}
		if segment == "." || segment == ".." {
			return true
		}
	}
	return false
}
