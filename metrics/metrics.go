// Package metrics counts a filter's requests for Prometheus.
//
// No label holds a host, a path or a session. A sandbox chooses those, and could
// use them to fill the scraper's memory or to send it messages.
package metrics

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sandstile/sandstile/filter"
)

// endings are the ways in which a request can be over. Each has a series from the
// start, because Prometheus sees no increase in one that first appears at 1.
var endings = map[filter.Outcome][]filter.Reason{
	filter.Allowed: {""},
	filter.Blocked: {filter.NotAllowed, filter.Denied},
	filter.Refused: {
		filter.ReservedAddress, filter.NameMismatch, filter.ForeignCredential, filter.RouteNotListed, filter.Malformed, filter.Limit,
	},
	filter.Failed: {filter.DNSError, filter.ConnectError, filter.TLSError, filter.CredentialError, filter.Cut},
}

// A Recorder counts records on their way to another [filter.Recorder]. It is a
// [prometheus.Collector].
type Recorder struct {
	next     filter.Recorder
	requests *prometheus.CounterVec
	duration *prometheus.HistogramVec
	sent     prometheus.Counter
	received prometheus.Counter
}

// NewRecorder returns a recorder that passes every call on to next.
func NewRecorder(next filter.Recorder) *Recorder {
	r := &Recorder{
		next: next,
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "sandstile_requests_total",
			Help: "Requests that are over, by what became of them.",
		}, []string{"kind", "outcome", "reason"}),
		duration: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "sandstile_request_duration_seconds",
			Help:    "How long allowed requests took, with any hold.",
			Buckets: prometheus.ExponentialBuckets(0.005, 4, 10),
		}, []string{"kind"}),
		sent: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "sandstile_sent_bytes_total",
			Help: "Bytes from sandboxes to origins, in requests that are over.",
		}),
		received: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "sandstile_received_bytes_total",
			Help: "Bytes from origins to sandboxes, in requests that are over.",
		}),
	}
	for _, kind := range []filter.Kind{filter.KindHTTP, filter.KindTunnel, filter.KindIntercepted} {
		for outcome, reasons := range endings {
			for _, reason := range reasons {
				r.requests.WithLabelValues(string(kind), string(outcome), string(reason))
			}
		}
	}
	return r
}

// Record implements [filter.Recorder]. It counts a request even if next fails.
func (r *Recorder) Record(ctx context.Context, record *filter.Record) error {
	if !record.Open {
		r.requests.WithLabelValues(string(record.Kind), string(record.Outcome), string(record.Reason)).Inc()
		r.sent.Add(float64(record.BytesSent))
		r.received.Add(float64(record.BytesReceived))
		if record.Outcome == filter.Allowed {
			r.duration.WithLabelValues(string(record.Kind)).Observe(record.Duration.Seconds())
		}
	}
	return r.next.Record(ctx, record)
}

// Describe implements [prometheus.Collector].
func (r *Recorder) Describe(descriptions chan<- *prometheus.Desc) {
	for _, collector := range r.collectors() {
		collector.Describe(descriptions)
	}
}

// Collect implements [prometheus.Collector].
func (r *Recorder) Collect(metrics chan<- prometheus.Metric) {
	for _, collector := range r.collectors() {
		collector.Collect(metrics)
	}
}

func (r *Recorder) collectors() []prometheus.Collector {
	return []prometheus.Collector{r.requests, r.duration, r.sent, r.received}
}
