//go:build e2e

package e2e

import (
	"encoding/json"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

type alertRule struct{ Alert, Expr string }

func shippedAlerts(t *testing.T) []alertRule {
	var file struct{ Groups []struct{ Rules []alertRule } }
	assert.NoError(t, yaml.Unmarshal([]byte(readRepoFile(t, "deploy/prometheus/alerts.yml")), &file))
	if len(file.Groups) != 1 || len(file.Groups[0].Rules) == 0 {
		t.Fatalf("got %+v, want one group of rules", file)
	}
	return file.Groups[0].Rules
}

// dashboardQueries returns the queries of the dashboard's panels, with Grafana's variables filled in.
func dashboardQueries(t *testing.T) (queries []string) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	assert.NoError(t, json.Unmarshal([]byte(readRepoFile(t, "deploy/grafana/dashboard.json")), &dashboard))
	variables := strings.NewReplacer("$instance", ".*", "$__rate_interval", "1m", "$__range", "6h")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, variables.Replace(target.Expr))
		}
	}
	if len(queries) == 0 {
		t.Fatal("the dashboard has no queries")
	}
	return queries
}

func newMachineWithMetrics(t *testing.T) *machine {
	return newMachineWithConfig(t, "metrics: 127.0.0.1:9464\nallow: [a.test]\n")
}

func TestPromtoolAcceptsConfigurationAndAlerts(t *testing.T) {
	m := newStoppedMachine(t)
	inFolder := "cd '" + repoPath(t, "deploy/prometheus") + "' && "
	m.run(inFolder+"promtool check config prometheus.yml", "SUCCESS: 1 rule files found")
	m.run(inFolder+"promtool test rules alerts_test.yml", "SUCCESS")
	for _, rule := range shippedAlerts(t) {
		if !strings.Contains(readRepoFile(t, "deploy/prometheus/alerts_test.yml"), "- alertname: "+rule.Alert+"\n") {
			t.Errorf("no test makes %s fire", rule.Alert)
		}
		if !strings.Contains(readRepoFile(t, "docs/guides/monitoring.md"), "`"+rule.Alert+"`") {
			t.Errorf("the manual lacks %s", rule.Alert)
		}
	}
}

func TestEveryDocumentedReasonHasSeriesAtStart(t *testing.T) {
	scrape := newMachineWithMetrics(t).run("curl -fsS 127.0.0.1:9464/metrics")
	_, section, _ := strings.Cut(readRepoFile(t, "docs/reference/network-list.md"), "| `allowed` |")
	table, _, _ := strings.Cut(section, "\n\n")
	word := regexp.MustCompile(`\w+`)
	var outcome string // A row without an outcome continues the outcome of the row above.
	var reasons int
	for _, row := range strings.Split(table, "\n")[1:] {
		cells := strings.Split(row, "|")
		if named := word.FindString(cells[1]); named != "" {
			outcome = named
		}
		for _, reason := range word.FindAllString(cells[2], -1) {
			reasons++
			assert.Contains(t, scrape, `{kind="tunnel",outcome="`+outcome+`",reason="`+reason+`"} 0`)
		}
	}
	if got := strings.Count(scrape, `sandstile_requests_total{kind="tunnel"`); got != reasons+1 {
		t.Errorf("got %d series for tunnels, want allowed and the manual's %d reasons", got, reasons)
	}
}

func TestPrometheusAnswersDashboardAndRaisesAlert(t *testing.T) {
	m := newMachineWithMetrics(t)
	m.serveHTTPS("a.test", func(http.ResponseWriter, *http.Request) {})
	m.writeFile("alerts.yml", readRepoFile(t, "deploy/prometheus/alerts.yml"))
	m.writeFile("prometheus.yml", strings.NewReplacer("15s", "250ms", "sandstile:9464", "127.0.0.1:9464").
		Replace(readRepoFile(t, "deploy/prometheus/prometheus.yml")))
	m.startDaemon("prometheus", "prometheus --config.file=prometheus.yml --web.listen-address=127.0.0.1:9090")
	query := func(expression string) string {
		return "promtool query instant http://127.0.0.1:9090 '" + expression + "'"
	}
	waitForSeries := func(expression string) { m.eventually(query(expression) + " | grep '=>'") }

	waitForSeries(`sandstile_ready == 1 and on (instance) sandstile_credentials{health="ok"} == 1`)
	m.run(inSession("default", "curl -fsS https://a.test/ && curl -sS http://10.0.0.1/"), "reserved")
	waitForSeries(`ALERTS{alertname="SandstileSuspiciousRequest", alertstate="firing", reason="reserved_address"}`)
	waitForSeries(`count_over_time(sandstile_request_duration_seconds_count[1m]) > 1`)
	if firing := m.run(query(`ALERTS{alertstate="firing"}`)); strings.Count(firing, "=>") != 1 {
		t.Errorf("got %s, want one alert", firing)
	}

	expressions := dashboardQueries(t)
	for _, expression := range expressions {
		m.run(query(expression), "=>")
	}
	for _, rule := range shippedAlerts(t) {
		expressions = append(expressions, rule.Expr)
	}
	// A misspelt name or label value is valid PromQL, but selects nothing.
	all := strings.Join(expressions, "\n")
	for _, selector := range regexp.MustCompile(`sandstile_\w+(\{.*?\})?`).FindAllString(all, -1) {
		m.run(query(selector), "=>")
	}
	for _, matcher := range regexp.MustCompile(`(outcome|reason|health)[=!][=~]?"(.*?)"`).FindAllStringSubmatch(all, -1) {
		for value := range strings.SplitSeq(matcher[2], "|") {
			m.run(query(`{`+matcher[1]+`="`+value+`"}`), "=>")
		}
	}
}
