//go:build e2e

package e2e

import (
	"slices"
	"strings"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

var openCodeCase = agentCase{
	name: "opencode", packages: "opencode-ai",
	shellCall: func(command string) toolCall {
		return toolCall{name: "bash", input: `{"description":"Search","command":` + jsonString(command) + `}`}
	},
	providers: []providerCase{anthropicProvider, claudeGatewayProvider, foundryProvider, openAIProvider, azureProvider, geminiProvider, geminiGatewayProvider},
	moreTests: map[string]func(*machine, *fakeProvider){"resume": testOpenCodeResume, "refusals": testOpenCodeRefusals},
}

const runOpenCode = "cd shop && sandstile run --image opencode --credential openai "

// testOpenCodeResume starts a conversation on a terminal, and resumes it without one and then on one.
func testOpenCodeResume(m *machine, p *fakeProvider) {
	const name = "opencode-resumed"
	const first = "first-" + callID + "-" + codePrompt // Code in the answer could make the agent download a grammar.
	inContainer := runningSandbox{machine: m, name: name}.inContainer
	term := m.startTerminal(200, 50, runOpenCode+"--name "+name+" opencode -- -m openai/gpt-5.5 "+first+"; echo ended with $?; cat")
	defer term.killServer()
	term.eventuallyShows("MOCK-OK") // A whole turn must finish with no key pressed.
	// The agent is stopped while its database is open, with a sign-in in it.
	m.run(inContainer(`opencode db "INSERT INTO credential (id, label, value, time_created, time_updated) VALUES ('a', 'a', 'made-up-sign-in', 1, 1)"`))
	m.run("sandstile session end " + name)
	term.eventuallyShows("ended with")

	m.run("sandstile resume --unattended "+name+" -- second-prompt", "MOCK-OK")
	resumed := m.startTerminal(200, 50, "sandstile resume "+name+"; cat")
	defer resumed.killServer()
	resumed.eventuallyShows(first, "second-prompt")
	m.run(inContainer("cd ~/.local/share/opencode && grep -l second-prompt opencode.db && ! grep -rlE 'made-up-sign-in|sandstile_[a-z2-7]{26}' ."))
	resumed.submitPrompt("third")
	assert.Eventually(m.t, "a request with the chosen model and all three prompts", func() (found bool) {
		p.withLock(func() {
			found = slices.ContainsFunc(p.modelRequests, func(r modelRequest) bool {
				return containsAll(r.body, []string{`"model":"gpt-5.5"`, first, "second-prompt", "third-typed"})
			})
		})
		return found
	})
	m.run("sandstile session end " + name)
	for _, r := range m.parseRecords(m.run("sandstile log --json " + name + " 2>/dev/null")) {
		if r.Host != "api.openai.com" && r.Host != "sandstile.invalid" || r.Outcome != filter.Allowed {
			m.t.Errorf("the agent made a side request: %+v", r)
		}
	}
}

// testOpenCodeRefusals checks that the agent shows a refusal at once, and has no other provider to turn to.
func testOpenCodeRefusals(m *machine, _ *fakeProvider) {
	m.run("! ("+runOpenCode+"--unattended --models other --name opencode-refused opencode -- hi)", "Sandstile: The model gpt-6.1-sol is not allowed")
	records := m.parseRecords(m.run("sandstile log --json opencode-refused 2>/dev/null"))
	// The other refusal is for the conversation's title, which a smaller model writes.
	if refused := slices.DeleteFunc(records, func(r api.Record) bool { return r.Outcome == filter.Allowed }); len(refused) > 2 {
		m.t.Errorf("the agent tried again: %+v", refused)
	}

	m.run("! (" + runOpenCode + "--unattended --name opencode-free opencode -- -m opencode/big-pickle hi)")
	if log := m.run("sandstile log --json opencode-free 2>/dev/null"); strings.Contains(log, "opencode.ai") {
		m.t.Errorf("the agent tried its own provider: %s", log)
	}
}
