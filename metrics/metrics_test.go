package metrics_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/metrics"
)

type failingRecorder struct{}

func (failingRecorder) Record(context.Context, *filter.Record) error { return errors.New("full") }

// scrape returns a collector's metrics as text, after linting them.
func scrape(t *testing.T, collector prometheus.Collector) string {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(collector)
	if problems := assert.Must(testutil.GatherAndLint(registry))(t); len(problems) > 0 {
		t.Errorf("lint: %v", problems)
	}
	reply := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(reply, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil))
	return reply.Body.String()
}

func TestRecorderCountsEachRequestOnceWhenItFinishes(t *testing.T) {
	recorder := metrics.NewRecorder(failingRecorder{})
	for _, record := range []filter.Record{
		{Kind: filter.KindTunnel, Outcome: filter.Pending, Open: true},
		{Kind: filter.KindTunnel, Outcome: filter.Allowed, Open: true},
		{Kind: filter.KindTunnel, Outcome: filter.Allowed, BytesSent: 5, BytesReceived: 7},
		{Kind: filter.KindHTTP, Outcome: filter.Refused, Reason: filter.Limit},
	} {
		assert.ErrorContains(t, recorder.Record(t.Context(), &record), "full")
	}

	got := regexp.MustCompile(`(?m)^sandstile_\w+_total\S* [1-9].*`).FindAllString(scrape(t, recorder), -1)
	want := []string{
		`sandstile_received_bytes_total 7`,
		`sandstile_requests_total{kind="http",outcome="refused",reason="limit"} 1`,
		`sandstile_requests_total{kind="tunnel",outcome="allowed",reason=""} 1`,
		`sandstile_sent_bytes_total 5`,
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestCountersStartAtZero(t *testing.T) {
	assert.Contains(t, scrape(t, metrics.NewRecorder(failingRecorder{})),
		`{kind="http",outcome="allowed",reason=""} 0`,
		`{kind="http",outcome="blocked",reason="denied"} 0`,
		`{kind="tunnel",outcome="refused",reason="reserved_address"} 0`,
		`{kind="intercepted",outcome="failed",reason="credential_error"} 0`)
}

func TestGaugesCallTheirFunctionAtEachScrape(t *testing.T) {
	var (
		count    int
		readyErr error
		healths  []inject.Health
	)
	pending := metrics.NewPendingCollector(func() int { return count })
	ready := metrics.NewReadyCollector(func() error { return readyErr })
	credentials := metrics.NewCredentialCollector(func() []inject.Health { return healths })
	all := func() string { return scrape(t, pending) + scrape(t, ready) + scrape(t, credentials) }

	assert.Contains(t, all(), "\nsandstile_pending_decisions 0", "\nsandstile_ready 1", `{health="ok"} 0`, `{health="expired"} 0`)
	count, readyErr, healths = 3, errors.New("full"), []inject.Health{inject.Healthy, inject.Expired, inject.Healthy}
	assert.Contains(t, all(), "\nsandstile_pending_decisions 3", "\nsandstile_ready 0", `{health="ok"} 2`, `{health="expired"} 1`, `{health="failed"} 0`)
}
