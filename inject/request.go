package inject

import (
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/sandstile/sandstile/allowlist"
)

// reroutingHeaders make some servers act on another method or path than the one
// that was checked.
var reroutingHeaders = []string{"X-Http-Method-Override", "X-Http-Method", "X-Method-Override", "X-Original-Url", "X-Rewrite-Url"}

// A Request is what [Keyring.Check] judges.
type Request struct {
	Target allowlist.Target
	Method string
	Path   string // as it will be sent, without the query
	Header http.Header
	// HasBody is true unless the request is known to have none.
	HasBody bool
}

// RuleMethod returns what rules and routes call r's method. That is "" if an origin
// might act on another method or path.
func (r Request) RuleMethod() string {
	switch {
	case r.headerAmong(reroutingHeaders...) != "", strings.EqualFold(r.Method, allowlist.WebSocket):
		return ""
	case r.isWebSocket():
		return allowlist.WebSocket
	}
	return r.Method
}

// isWebSocket reports whether r is a WebSocket's handshake and can be taken for
// nothing else.
func (r Request) isWebSocket() bool {
	upgrade := r.Header["Upgrade"]
	return len(upgrade) == 1 && strings.EqualFold(upgrade[0], "websocket") && r.Method == http.MethodGet && !r.HasBody &&
		httpguts.HeaderValuesContainsToken(r.Header["Connection"], "Upgrade")
}

// headerAmong returns one of names that r has, or "".
func (r Request) headerAmong(names ...string) string {
	for has := range r.Header {
		for _, name := range names {
			if sameHeader(has, name) {
				return name
			}
		}
	}
	return ""
}

func isHeaderAmong(name string, names []string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return sameHeader(name, other) })
}

// sameHeader compares names like a server that passes headers on as CGI
// variables, to which a hyphen and an underscore are one.
func sameHeader(a, b string) bool {
	return len(a) == len(b) && strings.EqualFold(strings.ReplaceAll(a, "_", "-"), strings.ReplaceAll(b, "_", "-"))
}
