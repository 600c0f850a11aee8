package gemini

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"

	"github.com/sandstile/sandstile/inject/internal/model"
	"github.com/sandstile/sandstile/inject/internal/wire"
)

// statusNames has the names that Google's errors give to HTTP statuses.
var statusNames = map[int]string{
	http.StatusBadRequest:            "INVALID_ARGUMENT",
	http.StatusForbidden:             "PERMISSION_DENIED",
	http.StatusRequestEntityTooLarge: "INVALID_ARGUMENT",
	http.StatusTooManyRequests:       "RESOURCE_EXHAUSTED",
	http.StatusBadGateway:            "UNAVAILABLE",
	http.StatusServiceUnavailable:    "UNAVAILABLE",
	http.StatusGatewayTimeout:        "DEADLINE_EXCEEDED",
}

// RenderRefusal implements [wire.Format].
func (Format) RenderRefusal(refusal wire.Refusal, r wire.Request) wire.Reply {
	status := refusal.Status
	if refusal.Final && strings.Contains(strings.ToLower(r.Header.Get("User-Agent")), "geminicli") {
		// After a 404, a 429 or a 5xx, Gemini CLI retries for minutes or changes to another model.
		status = min(status, http.StatusForbidden)
	}
	return wire.JSONReply(status, fmt.Appendf(nil, `{"error":{"code":%d,"message":%s,"status":%q}}`+"\n",
		status, model.QuoteJSON(refusal.Message), cmp.Or(statusNames[status], "UNKNOWN")))
}
