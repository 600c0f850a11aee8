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

// turnedOff sets an agent up with what Sandstile turns off on purpose, as the manual lists it.
const turnedOff = `export CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL=1
	mkdir -p ~/.codex
	printf '%s\n' 'web_search="disabled"' analytics.enabled=false features.apps=false features.plugins=false features.image_generation=false >~/.codex/config.toml
`

// direct returns a script that runs with the real sign-in and no proxy, in a new home at the
// place of the sandbox's.
func (a *agent) direct(script string) string {
	signIn := fmt.Sprintf("install -D -m 600 $user/%s ~/%[1]s", a.source)
	if a.profile == claudeAPIKey.profile {
		signIn = "export ANTHROPIC_API_KEY=$(cat $user/" + a.source + ")"
	}
	return fmt.Sprintf(`set -e; user=$HOME; export HOME=%s/home; rm -rf ~; mkdir ~; cd ~/../work
		export NODE_EXTRA_CA_CERTS=$user/system-roots.pem CODEX_CA_CERTIFICATE=$user/system-roots.pem
		%s
		%s`, a.folder, signIn, script)
}

// ofOneRun matches what differs between any two runs: ids, times and checksums.
var ofOneRun = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32,}|\d{4}-\d\d-\d\d|\b1\d{9,12}(\.\d+)?\b|cch=[0-9a-f]+`)

// unequalHeaders belong to one connection or run, or offer a compression that would hinder masking.
var unequalHeaders = []string{"Accept-Encoding", "Sec-Websocket-Extensions", "Sec-Websocket-Key", "Connection", "Content-Length"}

// modelRequestsOf runs a script, and returns each header and each JSON value of its model
// requests by where it is.
func (a *agent) modelRequestsOf(script string) map[string]string {
	a.provider.set(func() { a.provider.asked = nil })
	a.run(script + " >../answer 2>&1 && grep -q MOCK-OK ../answer || { cat ../answer; false; }")
	values := map[string]string{}
	var add func(place string, value any)
	add = func(place string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for key, inner := range value {
				add(place+"."+key, inner)
			}
		case []any:
			for i, inner := range value {
				add(fmt.Sprintf("%s[%d]", place, i), inner)
			}
		default:
			values[place] = ofOneRun.ReplaceAllString(fmt.Sprint(value), "…")
		}
	}
	var asked []modelRequest
	a.provider.set(func() { asked = a.provider.asked })
	for i, request := range asked {
		var body any
		decoder := json.NewDecoder(strings.NewReader(request.body))
		decoder.UseNumber()
		assert.NoError(a.t, decoder.Decode(&body))
		add(fmt.Sprint(i, " body"), body)
		add(fmt.Sprint(i, " url"), request.url)
		for name, lines := range request.header {
			if !slices.Contains(unequalHeaders, name) {
				add(fmt.Sprint(i, " header ", name), strings.Join(lines, "\n"))
			}
		}
	}
	return values
}

func TestAModelRequestEqualsTheDirectOne(t *testing.T) {
	inModes(t, modesAndPlans, func(t *testing.T, a *agent) {
		for _, noWebSocket := range a.transports() {
			a.provider.set(func() { a.provider.noWebSocket = noWebSocket })
			a.run("rm -rf " + a.folder + "/home")
			filtered, direct := a.modelRequestsOf(a.sandboxed(a.turn)), a.modelRequestsOf(a.direct(turnedOff+a.turn))
			if model := direct["0 body.model"]; model == "" || a.plan == "max" && !strings.Contains(model, "opus") {
				t.Errorf("the agent's own choice is the model %q", model)
			}
			both := maps.Clone(filtered)
			maps.Copy(both, direct)
			for _, place := range slices.Sorted(maps.Keys(both)) {
				if got, want := filtered[place], direct[place]; got != want {
					same := 0
					for same < min(len(got), len(want)) && got[same] == want[same] {
						same++
					}
					from := max(0, same-40)
					t.Errorf("request %s has %.300q through Sandstile, and %.300q directly", place, got[from:], want[from:])
				}
			}
		}
	})
}
