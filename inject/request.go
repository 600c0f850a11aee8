package inject

import (
	"fmt"
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/sandstile/sandstile/allowlist"
)

// A Request holds the parts of a sandbox's HTTP request that this package examines.
type Request struct {
	Target allowlist.Target
	Method string
	// Path is the escaped path exactly as it will be sent, without the query.
	Path string
	// Query is the raw query, without its "?".
	Query  string
	Header http.Header
	// HasBody is true unless the request is known to have no body.
	HasBody bool
	// Read is true if the request is known to only fetch, so that a READ route can cover it.
	Read bool
}

// RuleMethod returns the method that rules and routes are matched against. That is
// [allowlist.WebSocket] for a WebSocket handshake. It is "" if an origin might act on another method
// or path than the request shows, as with an X-HTTP-Method-Override header.
func (r Request) RuleMethod() string {
	switch {
	case findHeader(r.Header, overrideHeaders...) != "", strings.EqualFold(r.Method, allowlist.WebSocket):
		return ""
	case r.isWebSocket():
		return allowlist.WebSocket
	}
	return r.Method
}

// isWebSocket reports whether r is a WebSocket handshake that cannot be taken for anything else.
func (r Request) isWebSocket() bool {
	upgrade := r.Header["Upgrade"]
	return r.Method == http.MethodGet && !r.HasBody &&
		len(upgrade) == 1 && strings.EqualFold(upgrade[0], "websocket") &&
		httpguts.HeaderValuesContainsToken(r.Header["Connection"], "Upgrade")
}

// checkUnambiguous refuses a request that the origin could route differently from what its method
// and path say. It also refuses an upgrade to a protocol whose replies could not be masked.
func (r Request) checkUnambiguous() error {
	if allowlist.IsAmbiguousPath(r.Path) {
		return allowlist.ErrAmbiguous
	}
	header := findHeader(r.Header, overrideHeaders...)
	if header == "" && !r.isWebSocket() {
		header = findHeader(r.Header, "Upgrade")
	}
	if header != "" {
		return fmt.Errorf("%w: no route takes the %s header", ErrRouteNotListed, header)
	}
	return nil
}
