package server

import (
	"context"
	"io"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sandstile/sandstile/internal/api"
)

const pemType = "application/x-pem-file"

func (s *server) addOperationRoutes() {
	route(s, operation("reload", http.MethodPost, "/v1/reload", "Read the configuration again, and apply it"),
		func(ctx context.Context, _ *struct{}) (*body[api.Reloaded], error) {
			reloaded, err := s.Reload(context.WithoutCancel(ctx)) // half of it must not depend on the caller staying
			if err != nil {
				return nil, huma.Error422UnprocessableEntity(err.Error())
			}
			return one(reloaded, nil)
		})
	stop := operation("stop", http.MethodPost, "/v1/stop", "Begin to stop, as on SIGTERM")
	stop.DefaultStatus = http.StatusAccepted
	route(s, stop, func(context.Context, *struct{}) (*struct{}, error) {
		s.Stop()
		return &struct{}{}, nil
	})
	s.addText(operation("get-ca", http.MethodGet, "/v1/ca.pem", "Get the CA's certificate"), pemType, fixedText(pemType, s.CA))
	s.addText(operation("get-metrics", http.MethodGet, "/metrics", "Get the metrics in Prometheus's text format"), "text/plain", s.Metrics)
	s.addText(public(operation("check-health", http.MethodGet, "/healthz", "Check that the process answers")), "text/plain", healthy)
	s.addText(public(operation("check-readiness", http.MethodGet, "/readyz", "Check that new requests would be carried")), "text/plain",
		http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if err := s.Ready(); err != nil {
				writeProblem(w, http.StatusServiceUnavailable, err.Error())
				return
			}
			healthy.ServeHTTP(w, r)
		}))
}

// NewMetricsHandler returns the handler of the metrics listener, which needs no
// token and serves only /metrics and /healthz.
func NewMetricsHandler(metrics http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", metrics)
	mux.Handle("GET /healthz", healthy)
	return mux
}

var healthy = fixedText("text/plain; charset=utf-8", "ok\n")

func fixedText(mediaType, text string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", mediaType)
		_, _ = io.WriteString(w, text)
	})
}

func (s *server) addText(op huma.Operation, mediaType string, handler http.Handler) {
	op.Responses = answers(mediaType, &huma.Schema{Type: huma.TypeString})
	route(s, op, func(context.Context, *struct{}) (*huma.StreamResponse, error) { return streamed(handler), nil })
}

// public describes a call whose path is among publicPaths.
func public(op huma.Operation) huma.Operation {
	op.Security = []map[string][]string{{}}
	return op
}
