//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"github.com/sandstile/sandstile/filter"
)

func TestAgentAtAGatewayAsksNoOtherHost(t *testing.T) {
	const host = "llm.example.com"
	credentials := map[string]string{
		"claude": "profile: claude-gateway, base_url: https://" + host,
		"codex":  "profile: codex-api-key, base_url: https://" + host + "/v1",
	}
	forEachAuthMode(t, []authMode{claudeAPIKey, codexAPIKey}, func(t *testing.T, a *agentFixture) {
		a.writeFile(configFile, "credentials: [{name: mine, file: ~/"+a.source+", "+credentials[a.program]+"}]")
		a.restartServe()
		a.provider.serveGateway(host, "/v1/", "Authorization")
		term := a.openTerminal()
		term.submitPrompt("hi")
		term.waitFor(maskedAnswer)
		for _, r := range a.records() {
			// The tip is refused without a question, and the other name is the marker of a.records.
			if r.Host == "raw.githubusercontent.com" || r.Reason == filter.ReservedAddress {
				continue
			}
			if r.Host != host || r.Outcome == filter.Blocked {
				t.Errorf("recorded %+v", r)
			}
		}
		a.run("rm " + a.source)
		if out := a.run(a.inAgentHome("! "+a.turnCommand), "Sandstile: ", "cannot be read from its source"); strings.Contains(out, "Reconnecting") {
			t.Errorf("the agent retried: %s", out)
		}
	})
}
