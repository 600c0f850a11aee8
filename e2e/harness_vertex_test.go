//go:build e2e

package e2e

import (
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/sandstile/sandstile/internal/testutil/testcloud"
)

var vertexProviders = []providerCase{
	vertexProvider("vertex-account", "global", "aiplatform.googleapis.com", "file: ~/service-account.json", func(m *machine) {
		m.writeFile("service-account.json", testcloud.ServiceAccountKey())
		m.serveHTTPS(testcloud.TokenHost, func(w http.ResponseWriter, r *http.Request) { testcloud.ServeToken(w, r, realKey, time.Hour) })
	}),
	vertexProvider("vertex-command", "us-east5", "us-east5-aiplatform.googleapis.com", "command: [cat, ~/key]", func(*machine) {}),
}

func vertexProvider(name, region, host, source string, setUpSource func(*machine)) providerCase {
	models := "/v1/projects/shop/locations/" + region + "/publishers/anthropic/models/"
	return providerCase{
		name: name, credential: "profile: claude-vertex, project: shop, region: " + region + ", " + source,
		setUp: func(p *fakeProvider) {
			setUpSource(p.machine)
			p.machine.serveHTTPS(host, http.StripPrefix(models, http.HandlerFunc(p.serveVertex)).ServeHTTP)
		},
		modelURL: "https://" + host + models + "claude-m@1:rawPredict", toolBody: anthropicToolBody, urlBody: anthropicURLBody,
	}
}

// serveVertex answers like Anthropic's models on Vertex AI. The request's path starts at the model.
func (p *fakeProvider) serveVertex(w http.ResponseWriter, r *http.Request) {
	s, body := p.begin(r), p.readBody(r)
	w.Header().Set("Content-Type", "application/json")
	switch {
	case r.Header.Get("Authorization") != "Bearer "+s.token:
		w.WriteHeader(http.StatusUnauthorized)
		_, _ = io.WriteString(w, `{"error":{"code":401,"message":"the mock rejects this token","status":"UNAUTHENTICATED"}}`)
	case !hasVersion(body, "vertex-2023-10-16"):
		w.WriteHeader(http.StatusBadRequest)
	case r.URL.Path == "count-tokens:rawPredict":
		_, _ = io.WriteString(w, `{"input_tokens":11}`)
	case strings.HasSuffix(r.URL.Path, ":rawPredict"):
		_, _ = io.WriteString(w, s.anthropicMessage(body))
	case strings.HasSuffix(r.URL.Path, ":streamRawPredict"):
		streamEvents(w, s.anthropicEvents(body), "")
	default:
		http.NotFound(w, r)
	}
}
