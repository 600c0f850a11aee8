package server

import (
	"context"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/metrics"
)

// metricsHandler returns the handler that Prometheus scrapes. Every metric has the prefix sandstile_.
func (s *Server) metricsHandler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		s.recorder,
		metrics.NewPendingCollector(s.sessions.PendingCount),
		metrics.NewReadyCollector(s.checkReady),
		metrics.NewCredentialCollector(s.credentialHealths),
	)
	prometheus.WrapRegistererWithPrefix("sandstile_", registry).
		MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

func (s *Server) credentialHealths() (healths []inject.Health) {
	for _, credential := range s.sessions.Credentials(context.Background()) { // Credentials has its own time limit.
		healths = append(healths, credential.Health)
	}
	return healths
}

// initTokenMetrics starts the token counters of each AI credential at zero, so that Prometheus sees the
// increase from the credential's first request.
func (s *Server) initTokenMetrics(c loadedConfig) {
	for _, credential := range c.openCredentials() {
		if credential.IsAI() {
			s.recorder.Expect(credential.Name())
		}
	}
}
