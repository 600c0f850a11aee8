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

func (d *Daemon) metricsHandler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		d.recorder,
		metrics.NewPendingCollector(d.sessions.PendingCount),
		metrics.NewReadyCollector(d.ready),
		metrics.NewCredentialCollector(d.credentialHealths),
	)
	prometheus.WrapRegistererWithPrefix("sandstile_", registry).
		MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

func (d *Daemon) credentialHealths() (healths []inject.Health) {
	for _, credential := range d.sessions.Credentials(context.Background()) { // which has its own time limit
		healths = append(healths, credential.Health)
	}
	return healths
}

// expectTokens lets Prometheus see the increase of a credential's first request.
func (d *Daemon) expectTokens(in inputs) {
	for _, credential := range in.allCredentials() {
		if credential.Profile() != "" {
			d.recorder.Expect(credential.Name())
		}
	}
}
