package metrics_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testnet"
	"github.com/sandstile/sandstile/metrics"
)

type failing struct{}

func (failing) Record(context.Context, *filter.Record) error { return errors.New("full") }

func TestEachRequestCountsOnceWhenItIsOver(t *testing.T) {
	recorder, registry := metrics.NewRecorder(failing{}), prometheus.NewPedanticRegistry()
	registry.MustRegister(recorder, metrics.NewPendingCollector(func() int { return 3 }))
	for _, record := range []filter.Record{
		{Kind: filter.KindTunnel, Outcome: filter.Pending, Open: true},
		{Kind: filter.KindTunnel, Outcome: filter.Allowed, Open: true},
		{Kind: filter.KindTunnel, Outcome: filter.Allowed, BytesSent: 5, BytesReceived: 7},
		{Kind: filter.KindHTTP, Outcome: filter.Refused, Reason: filter.Limit},
	} {
		testnet.WantError(t, recorder.Record(t.Context(), &record), "full")
	}

	testnet.Check(t, testutil.GatherAndCompare(registry, strings.NewReader(`
# HELP sandstile_pending_decisions Pending entries that wait for a decision.
# TYPE sandstile_pending_decisions gauge
sandstile_pending_decisions 3
# HELP sandstile_received_bytes_total Bytes from origins to sandboxes, in requests that are over.
# TYPE sandstile_received_bytes_total counter
sandstile_received_bytes_total 7
# HELP sandstile_requests_total Requests that are over, by what became of them.
# TYPE sandstile_requests_total counter
sandstile_requests_total{kind="http",outcome="allowed",reason=""} 0
sandstile_requests_total{kind="http",outcome="refused",reason="limit"} 1
sandstile_requests_total{kind="intercepted",outcome="allowed",reason=""} 0
sandstile_requests_total{kind="tunnel",outcome="allowed",reason=""} 1
`), "sandstile_pending_decisions", "sandstile_received_bytes_total", "sandstile_requests_total"))
	if problems := testnet.Must(testutil.GatherAndLint(registry))(t); len(problems) > 0 {
		t.Errorf("lint: %v", problems)
	}
}
