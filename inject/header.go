package inject

import (
	"maps"
	"net/http"
	"slices"
	"strings"
)

const (
	webSocketProtocolHeader   = "Sec-WebSocket-Protocol"
	webSocketExtensionsHeader = "Sec-WebSocket-Extensions"
)

var (
	// overrideHeaders make some servers act on another method or path than the one that was checked.
	overrideHeaders = []string{"X-Http-Method-Override", "X-Http-Method", "X-Method-Override", "X-Original-Url", "X-Rewrite-Url"}

	// transportHeaders are set by the transport or for masking, so they cannot carry a credential.
	transportHeaders = []string{
		"Accept-Encoding", "Connection", "Content-Length", "Host", "Keep-Alive", "Proxy-Authorization",
		"Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Upgrade",
	}
)

// isProtocolHeader reports whether a header affects how a request is transported, routed or parsed.
// Setting such a header after the checks would undermine them.
func isProtocolHeader(name string) bool {
	return containsHeader(transportHeaders, name) ||
		containsHeader(overrideHeaders, name) ||
		containsHeader([]string{"Cookie", "Content-Type", "Content-Encoding"}, name) ||
		strings.HasPrefix(strings.ToLower(name), "sec-websocket-")
}

// sameHeader compares header names as a server that turns them into CGI variables does. To such a
// server, a hyphen and an underscore are the same character.
func sameHeader(a, b string) bool {
	return len(a) == len(b) && strings.EqualFold(strings.ReplaceAll(a, "_", "-"), strings.ReplaceAll(b, "_", "-"))
}

func containsHeader(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return sameHeader(name, other) })
}

// findHeader returns one of the names that header has under any spelling, or "".
func findHeader(header http.Header, names ...string) string {
	for present := range header {
		for _, name := range names {
			if sameHeader(present, name) {
				return name
			}
		}
	}
	return ""
}

// replaceHeader removes every spelling of a header, and then sets it unless value is empty.
func replaceHeader(header http.Header, name, value string) {
	maps.DeleteFunc(header, func(present string, _ []string) bool { return sameHeader(present, name) })
	if value != "" {
		header.Set(name, value)
	}
}
