package server_test

import (
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// proseKeys are the keys of an OpenAPI document whose values are only for people.
var proseKeys = []string{"description", "summary", "examples", "example", "info"}

// flatten returns a line for each value in a document. The order of a list does not matter. If
// keysAreNames is true, the value's keys are property names, so none of them is skipped as prose.
func flatten(prefix string, value json.RawMessage, keysAreNames bool) (facts []string) {
	var object map[string]json.RawMessage
	var list []json.RawMessage
	switch {
	case json.Unmarshal(value, &object) == nil && len(object) > 0:
		for key, member := range object {
			if keysAreNames || !slices.Contains(proseKeys, key) {
				facts = append(facts, flatten(prefix+key+" ", member, key == "properties")...)
			}
		}
		if len(facts) == 0 { // A status without a body has only a description.
			return []string{prefix + "{}"}
		}
	case json.Unmarshal(value, &list) == nil && len(list) > 0:
		for _, item := range list {
			var named struct{ Name string }
			if json.Unmarshal(item, &named) == nil && named.Name != "" {
				facts = append(facts, flatten(prefix+named.Name+" ", item, false)...)
			} else {
				facts = append(facts, flatten(prefix, item, false)...)
			}
		}
	default:
		return []string{prefix + string(value)}
	}
	return facts
}

func TestOpenAPIDocumentKeepsItsBaseline(t *testing.T) {
	document := newTestServer(t).start("").callAPI("GET /openapi.json", "").want(http.StatusOK).body
	assert.MatchesBaseline(t, "../../baselines/openapi.txt", flatten("", json.RawMessage(document), false))
}

func TestMetricsKeepTheirBaseline(t *testing.T) {
	ts := newTestServer(t).start(withClaude)
	ts.mockClaude()
	ts.sandbox("default").callClaude().want(http.StatusOK)
	var facts []string
	assert.Eventually(t, "the request to be counted", func() bool {
		facts = nil
		for _, series := range regexp.MustCompile(`(?m)^(sandstile_\w+)(\{.*\})? `).FindAllStringSubmatch(ts.callAPI("GET /metrics", "").body, -1) {
			if !regexp.MustCompile(`^sandstile_(go|process)_`).MatchString(series[1]) { // Those come from the library, and differ by system.
				facts = append(facts, series[1]+regexp.MustCompile(`="[^"]*"`).ReplaceAllString(series[2], ""))
			}
		}
		return slices.Contains(facts, "sandstile_request_duration_seconds_sum{kind}")
	})
	assert.MatchesBaseline(t, "../../baselines/metrics.txt", facts)
}
