// Package metrics provides Prometheus collectors for a [filter.Filter]. Start with [Recorder], which
// counts requests, bytes and tokens. The other collectors are gauges that call a function at each scrape.
//
// No label holds a host, a path or a session. A sandbox can choose those values, and could use them
// to exhaust the scraper's memory or to send it messages.
package metrics

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/inject"
)

// reasonsByOutcome lists the ways in which a request can end. Each of them gets a series at zero from
// the start, because Prometheus sees no increase in a series that first appears with the value 1.
var reasonsByOutcome = map[filter.Outcome][]filter.Reason{
	filter.Allowed: {""},
	filter.Blocked: {filter.NotAllowed, filter.Denied},
	filter.Refused: {
		filter.ReservedAddress, filter.NameMismatch, filter.ForeignCredential, filter.RouteNotListed, filter.ReadOnlySession,
		filter.ModelNotAllowed, filter.Malformed, filter.Limit,
	},
	filter.Failed: {filter.DNSError, filter.ConnectError, filter.TLSError, filter.CredentialError, filter.Cut},
}

// A Recorder is a [filter.Recorder] that counts each finished request, and passes every record on to
// another recorder. It is also a [prometheus.Collector], so register it to export these metrics:
//
//	sandstile_requests_total{kind,outcome,reason}
//	sandstile_request_duration_seconds{kind}
//	sandstile_sent_bytes_total
//	sandstile_received_bytes_total
//	sandstile_tokens_total{credential,type}
type Recorder struct {
	next     filter.Recorder
	requests *prometheus.CounterVec
	duration *prometheus.HistogramVec
	sent     prometheus.Counter
	received prometheus.Counter
	tokens   *prometheus.CounterVec
}

// NewRecorder returns a Recorder that passes every record on to next.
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
		for outcome, reasons := range reasonsByOutcome {
			for _, reason := range reasons {
				r.requests.WithLabelValues(string(kind), string(outcome), string(reason))
			}
		}
	}
	return r
}

// Record implements [filter.Recorder]. It counts a finished request even if the next recorder fails.
func (r *Recorder) Record(ctx context.Context, record *filter.Record) error {
	if !record.Open {
		r.count(record)
	}
	return r.next.Record(ctx, record)
}

func (r *Recorder) count(record *filter.Record) {
	r.requests.WithLabelValues(string(record.Kind), string(record.Outcome), string(record.Reason)).Inc()
	r.sent.Add(float64(record.BytesSent))
	r.received.Add(float64(record.BytesReceived))
	if record.Usage.Total() > 0 {
		r.countTokens(record.Credential, record.Usage)
	}
	// A provider fetch does not pass through the filter, so it has no duration.
	if record.Outcome == filter.Allowed && record.FetchedBy == "" {
		r.duration.WithLabelValues(string(record.Kind)).Observe(record.Duration.Seconds())
	}
}

// Expect creates the token series for the named credential at zero, so that Prometheus sees the
// credential's first request as an increase.
func (r *Recorder) Expect(credential string) { r.countTokens(credential, inject.Usage{}) }

func (r *Recorder) countTokens(credential string, u inject.Usage) {
	for tokenType, count := range map[string]int64{"input": u.Input, "output": u.Output, "cache_read": u.CacheRead, "cache_write": u.CacheWrite} {
		r.tokens.WithLabelValues(credential, tokenType).Add(float64(count))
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
