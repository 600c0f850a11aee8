//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// An agent must send the provider the same requests through Sandstile as it does without a proxy.
func TestModelRequestEqualsDirectRequest(t *testing.T) {
	forEachAuthMode(t, authModesAndPlans, func(t *testing.T, a *agentFixture) {
		for _, noWebSocket := range a.noWebSocketValues() {
			a.provider.withLock(func() { a.provider.noWebSocket = noWebSocket })
			a.run("rm -rf " + a.folder + "/home")
			filtered := a.flattenModelRequests(a.inAgentHome(a.turnCommand))
			direct := a.flattenModelRequests(a.withoutProxy(disabledFeatures + a.turnCommand))
			if model := direct["0 body.model"]; model == "" || a.plan == "max" && !strings.Contains(model, "opus") {
				t.Errorf("the agent's own choice is the model %q", model)
			}
			both := maps.Clone(filtered)
			maps.Copy(both, direct)
			for _, path := range slices.Sorted(maps.Keys(both)) {
				if got, want := filtered[path], direct[path]; got != want {
					// The values can be long, so the message starts shortly before the first difference.
					same := 0
					for same < min(len(got), len(want)) && got[same] == want[same] {
						same++
					}
					from := max(0, same-40)
					t.Errorf("request %s has %.300q through Sandstile, and %.300q directly", path, got[from:], want[from:])
				}
			}
		}
	})
}

// disabledFeatures is a script that turns off the same features of the agents as Sandstile does.
// The manual lists them.
const disabledFeatures = `export CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL=1
	mkdir -p ~/.codex
	printf '%s\n' 'web_search="disabled"' analytics.enabled=false features.apps=false features.plugins=false features.image_generation=false >~/.codex/config.toml
`

// withoutProxy wraps a script so that it runs with the real credential and no proxy. Its home is
// new, but has the same path as the sandbox's.
func (a *agentFixture) withoutProxy(script string) string {
	signIn := fmt.Sprintf("install -D -m 600 $user/%s ~/%[1]s", a.source)
	if a.profile == claudeAPIKey.profile {
		signIn = "export ANTHROPIC_API_KEY=$(cat $user/" + a.source + ")"
	}
	return fmt.Sprintf(`set -e; user=$HOME; export HOME=%s/home; rm -rf ~; mkdir ~; cd ~/../work
		export NODE_EXTRA_CA_CERTS=$user/system-roots.pem CODEX_CA_CERTIFICATE=$user/system-roots.pem
		%s
		%s`, a.folder, signIn, script)
}

// volatileValues matches what differs between any two runs: IDs, times and checksums.
var volatileValues = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32,}|\d{4}-\d\d-\d\d|\b1\d{9,12}(\.\d+)?\b|cch=[0-9a-f]+`)

// ignoredHeaders may differ. They belong to one connection or run, or they offer a compression
// that the proxy removes so that it can mask the reply.
var ignoredHeaders = []string{"Accept-Encoding", "Sec-Websocket-Extensions", "Sec-Websocket-Key", "Connection", "Content-Length"}

// flattenModelRequests runs a script, and returns the URL, headers and JSON values of its model
// requests. The keys are paths like "0 body.model", which start with the request's index.
func (a *agentFixture) flattenModelRequests(script string) map[string]string {
	a.provider.withLock(func() { a.provider.modelRequests = nil })
	a.run(script + " >../answer 2>&1 && grep -q MOCK-OK ../answer || { cat ../answer; false; }")
	values := map[string]string{}
	var add func(path string, value any)
	add = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for key, inner := range value {
				add(path+"."+key, inner)
			}
		case []any:
			for i, inner := range value {
				add(fmt.Sprintf("%s[%d]", path, i), inner)
			}
		default:
			values[path] = volatileValues.ReplaceAllString(fmt.Sprint(value), "…")
		}
	}
	var requests []modelRequest
	a.provider.withLock(func() { requests = a.provider.modelRequests })
	for i, request := range requests {
		var body any
		decoder := json.NewDecoder(strings.NewReader(request.body))
		decoder.UseNumber()
		assert.NoError(a.t, decoder.Decode(&body))
		add(fmt.Sprint(i, " body"), body)
		add(fmt.Sprint(i, " url"), request.url)
		for name, lines := range request.header {
			if !slices.Contains(ignoredHeaders, name) {
				add(fmt.Sprint(i, " header ", name), strings.Join(lines, "\n"))
			}
		}
	}
	return values
}
