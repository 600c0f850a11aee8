package server_test

import (
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// prose is what an OpenAPI document says only to people.
var prose = []string{"description", "summary", "examples", "example", "info"}

// flatten returns a line for each value in a document. A list's order does not count.
func flatten(at string, value json.RawMessage, areNames bool) (facts []string) {
	var object map[string]json.RawMessage
	var list []json.RawMessage
	switch {
	case json.Unmarshal(value, &object) == nil && len(object) > 0:
		for key, member := range object {
			if areNames || !slices.Contains(prose, key) {
				facts = append(facts, flatten(at+key+" ", member, key == "properties")...)
			}
		}
		if len(facts) == 0 { // as for a status with no body
			return []string{at + "{}"}
		}
	case json.Unmarshal(value, &list) == nil && len(list) > 0:
		for _, item := range list {
			var named struct{ Name string }
			if json.Unmarshal(item, &named) == nil && named.Name != "" {
				facts = append(facts, flatten(at+named.Name+" ", item, false)...)
			} else {
				facts = append(facts, flatten(at, item, false)...)
			}
		}
	default:
		return []string{at + string(value)}
	}
	return facts
}

func TestNothingGoesFromTheOpenAPIDocument(t *testing.T) {
	document := newRig(t).start("").call("GET /openapi.json", "").want(http.StatusOK).body
	testnet.WantBaseline(t, "../../baselines/openapi.txt", flatten("", json.RawMessage(document), false))
}

func TestNoMetricOrLabelGoes(t *testing.T) {
	r := newRig(t).start(withClaude)
	r.serveClaude()
	r.sandbox("default").askClaude().want(http.StatusOK)
	var facts []string
	testnet.Eventually(t, "the request to be counted", func() bool {
		facts = nil
		for _, series := range regexp.MustCompile(`(?m)^(sandstile_\w+)(\{.*\})? `).FindAllStringSubmatch(r.call("GET /metrics", "").body, -1) {
			if !regexp.MustCompile(`^sandstile_(go|process)_`).MatchString(series[1]) { // which are the library's, and differ by system
				facts = append(facts, series[1]+regexp.MustCompile(`="[^"]*"`).ReplaceAllString(series[2], ""))
			}
		}
		return slices.Contains(facts, "sandstile_request_duration_seconds_sum{kind}")
	})
	testnet.WantBaseline(t, "../../baselines/metrics.txt", facts)
}
