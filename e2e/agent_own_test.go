//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"testing"
)

// ownAgentCase is the agent that the manual adds to the configuration.
var ownAgentCase = agentCase{
	name: "pi", packages: "@earendil-works/pi-coding-agent",
	config: func(t testing.TB) string {
		snippet := manualSnippet(t, "reference/agents.md", "Adding an agent")
		// The copy comes last, because testOwnAgentResumes removes it.
		return snippet + "  chatty: {profiles: [claude-api-key], side_hosts: [side.example.com]}\n" +
			strings.Replace(snippet, "agents:\n  pi:\n", "  pi-copy:\n    command: pi\n", 1)
	},
	shellCall: func(command string) toolCall {
		return toolCall{name: "bash", input: `{"command":` + jsonString(command) + `}`}
	},
	providers: []providerCase{anthropicProvider, foundryProvider, openAIProvider},
	moreTests: map[string]func(*machine, *fakeProvider){"resumed": testOwnAgentResumes, "env and exec": testOwnAgentOutsideRun},
}

func testOwnAgentResumes(m *machine, p *fakeProvider) {
	first, second := "first-of-pi-"+callID, "second-of-pi"
	m.run("cd shop && sandstile run --unattended --image pi --name own --credential anthropic pi-copy -- --thinking off "+first, "MOCK-OK")
	m.run("sed -i '/pi-copy/,$d' " + configFile + " && sandstile reload")
	m.runFailing("cd shop && sandstile run pi-copy", `"pi-copy" is no agent`)
	m.run("sandstile resume --unattended own -- "+second, "no longer in the configuration", "Left out: --thinking off", "Running: pi --print --continue "+second+"\n", "MOCK-OK")
	p.withLock(func() {
		if !slices.ContainsFunc(p.modelRequests, func(r modelRequest) bool {
			return strings.Contains(r.body, second) && strings.Count(r.body, first) == 1
		}) {
			m.t.Error("no request has the new prompt, and the first one exactly once")
		}
	})
}

// testOwnAgentOutsideRun uses a gateway, which pi finds only through the file in its entry.
func testOwnAgentOutsideRun(m *machine, _ *fakeProvider) {
	ask := "pi --print " + callID + " </dev/null"
	m.run("sandstile session new pi-shell --credential foundry")
	m.run(`vars=$(sandstile env pi-shell --home ~/pi-home --agent pi) && eval "$vars" && HOME=~/pi-home `+ask, "MOCK-OK")
	m.run(`eval "$(sandstile env pi-shell)" && curl -s https://side.example.com/`, "side traffic")
	m.run("mkdir pi-export && sandstile env pi-shell --for-exec >pi-export/environment.json")
	m.run("HOME=~/pi-exec sandstile exec --from pi-export --agent pi -- "+ask, "MOCK-OK")
	m.runFailing("HOME=~/pi-exec sandstile exec --from pi-export --agent codex -- true", "no credential that Codex can use")
}
