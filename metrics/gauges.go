package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/sandstile/sandstile/inject"
)

// NewPendingCollector returns the gauge sandstile_pending_decisions. At each scrape, it calls count for
// the number of pending entries.
func NewPendingCollector(count func() int) prometheus.Collector {
	return prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "sandstile_pending_decisions",
		Help: "Pending entries that wait for a decision.",
	}, func() float64 { return float64(count()) })
}

// NewReadyCollector returns the gauge sandstile_ready, which says whether new requests would be served.
// At each scrape, it calls check, and reports 1 if that returns nil.
func NewReadyCollector(check func() error) prometheus.Collector {
	return prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "sandstile_ready",
		Help: "1 if new requests would be carried, or else 0.",
	}, func() float64 {
		if check() != nil {
			return 0
		}
		return 1
	})
}

// NewCredentialCollector returns the gauge sandstile_credentials, which counts credentials by their
// health. At each scrape, it calls list for the health of every credential.
func NewCredentialCollector(list func() []inject.Health) prometheus.Collector {
	description := prometheus.NewDesc("sandstile_credentials", "Credentials, by their health.", []string{"health"}, nil)
	return credentialCollector{description, list}
}

type credentialCollector struct {
	description *prometheus.Desc
	list        func() []inject.Health
}

func (c credentialCollector) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- c.description
}

func (c credentialCollector) Collect(metrics chan<- prometheus.Metric) {
	counts := map[inject.Health]float64{inject.Healthy: 0, inject.Stale: 0, inject.Rejected: 0, inject.Expired: 0, inject.Failed: 0}
	for _, health := range c.list() {
		counts[health]++
	}
	for health, count := range counts {
		metrics <- prometheus.MustNewConstMetric(c.description, prometheus.GaugeValue, count, string(health))
	}
}
