// Package metrics counts a filter's requests for Prometheus.
//
// No label holds a host, a path or a session. A sandbox chooses those, and could
// use them to fill the scraper's memory or to send it messages.
package metrics

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/inject"
)

// endings are the ways in which a request can be over. Each has a series from the
// start, because Prometheus sees no increase in one that first appears at 1.
var endings = map[filter.Outcome][]filter.Reason{
	filter.Allowed: {""},
	filter.Blocked: {filter.NotAllowed, filter.Denied},
	filter.Refused: {
		filter.ReservedAddress, filter.NameMismatch, filter.ForeignCredential, filter.RouteNotListed, filter.ReadOnlySession, filter.Malformed, filter.Limit,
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
	tokens   *prometheus.CounterVec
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
		tokens: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "sandstile_tokens_total",
			Help: "Tokens of model requests that are over, with the estimates for those that were cut.",
		}, []string{"credential", "type"}),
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
		if record.Usage.Total() > 0 {
			r.countTokens(record.Credential, record.Usage)
		}
		if record.Outcome == filter.Allowed && record.FetchedBy == "" {
			r.duration.WithLabelValues(string(record.Kind)).Observe(record.Duration.Seconds())
		}
	}
	return r.next.Record(ctx, record)
}

// Expect starts a credential's series of tokens at zero.
func (r *Recorder) Expect(credential string) { r.countTokens(credential, inject.Usage{}) }

func (r *Recorder) countTokens(credential string, u inject.Usage) {
	for kind, count := range map[string]int64{"input": u.Input, "output": u.Output, "cache_read": u.CacheRead, "cache_write": u.CacheWrite} {
		r.tokens.WithLabelValues(credential, kind).Add(float64(count))
	}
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
	return []prometheus.Collector{r.requests, r.duration, r.sent, r.received, r.tokens}
}
