package filter

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/allowlist"
)

// This file has what is special about a request to a backend, from the policy's checks to the reply's
// headers. Package upstream sends the request to the backend's URL, and vets its addresses.

// findBackend notes the backend that serves the target, and refuses any other port of its host.
func findBackend(_ context.Context, e *evaluation) error {
	backends, target := e.session.generation.backends, e.request.target
	backend, served := backends.Find(target)
	if !served && backends.HasHost(target.Host) {
		return portNotServed(target)
	}
	e.decision.backend = backend
	return nil
}

// checkBasePath refuses a request that its backend could resolve to a path outside the backend's URL.
func checkBasePath(_ context.Context, e *evaluation) error {
	r := e.request
	if e.decision.backend.BasePath() == "" || r.isConnect() {
		return nil
	}
	if !strings.HasPrefix(r.path, "/") || allowlist.IsAmbiguousPath(r.path) || r.forInject().RuleMethod() == "" {
		return malformed(allowlist.ErrAmbiguous)
	}
	return nil
}

// checkBackendTLS keeps a credential from being sent to a backend in cleartext.
func checkBackendTLS(_ context.Context, e *evaluation) error {
	if d := e.decision; d.swap != nil && d.toBackend() && !d.backend.IsTLS() {
		return backendWithoutTLS(e.request.target)
	}
	return nil
}

// proxyHeaders are the prefixes of the headers in which a reverse proxy tells a server who asked for
// what. A server on a private network is likely to believe them.
var proxyHeaders = []string{"forwarded", "x-forwarded", "x-original-", "x-rewrite-url", "x-real-ip", "x-client-ip", "true-client-ip"}

// stripForBackend removes from r what a backend must not get from a sandbox. It leaves the header
// that r shares with its transaction unchanged.
func stripForBackend(r *http.Request, isWebSocket bool) {
	r.Header, r.Trailer = r.Header.Clone(), nil
	for name := range r.Header {
		spelling := strings.ToLower(strings.ReplaceAll(name, "_", "-")) // CGI makes no difference between the two.
		if slices.ContainsFunc(proxyHeaders, func(prefix string) bool { return strings.HasPrefix(spelling, prefix) }) {
			delete(r.Header, name)
		}
	}
	if !isWebSocket { // Any other protocol would be a tunnel.
		r.Header.Del("Upgrade")
	}
}

// rewriteLocations points the headers that name a place under the backend's URL back to the host that r asked for.
func rewriteLocations(header http.Header, backend allowlist.Backend, r request) {
	scheme, defaultPort := "http://", ":80"
	if r.kind == KindIntercepted {
		scheme, defaultPort = "https://", ":443"
	}
	for _, name := range [...]string{"Location", "Content-Location"} {
		for i, location := range header[name] {
			if rest, ok := cutBackendURL(location, backend); ok {
				header[name][i] = scheme + strings.TrimSuffix(r.target.String(), defaultPort) + rest
			}
		}
	}
}

// cutBackendURL returns what follows the backend's URL in location, byte for byte. The result starts
// with a slash. It returns false for a place outside that URL, and for a reference that needs no change.
func cutBackendURL(location string, backend allowlist.Backend) (rest string, ok bool) {
	u, err := url.Parse(location)
	if err != nil {
		return "", false
	}
	path := location
	if u.Host != "" {
		scheme, defaultPort := "http", uint16(httpPort)
		if backend.IsTLS() {
			scheme, defaultPort = "https", httpsPort
		}
		if target, _ := allowlist.ParseTarget(u.Host, defaultPort); target != backend.Origin() || u.Scheme != "" && u.Scheme != scheme {
			return "", false
		}
		_, afterScheme, _ := strings.Cut(location, "//")
		path = afterScheme[strings.IndexAny(afterScheme+"/", "/?#"):]
	} else if backend.BasePath() == "" {
		return "", false
	}

	rest, ok = strings.CutPrefix(path, backend.BasePath())
	if !ok || rest != "" && !strings.ContainsAny(rest[:1], "/?#") {
		return "", false
	}
	return "/" + strings.TrimPrefix(rest, "/"), true
}
