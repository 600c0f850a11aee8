//go:build e2e

package e2e

import (
	"slices"
	"strings"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

var geminiCase = agentCase{
	name: "gemini", packages: "@google/gemini-cli @lydell",
	shellCall: func(command string) toolCall {
		return toolCall{name: "run_shell_command", input: `{"command":` + jsonString(command) + `}`}
	},
	providers: []providerCase{geminiProvider, geminiGatewayProvider},
	moreTests: map[string]func(*machine, *fakeProvider){"resume": testGeminiResume, "refusals": testGeminiRefusals},
}

const runGemini = "cd shop && sandstile run --image gemini --credential gemini "

// testGeminiResume starts a conversation on a terminal, and resumes it without one and then on one.
func testGeminiResume(m *machine, p *fakeProvider) {
	const name = "gemini-resumed"
	term := m.startTerminal(200, 50, runGemini+"--name "+name+" gemini -- -m gemini-chosen first-"+callID+"; echo ended with $?; cat")
	defer term.killServer()
	// A whole turn must finish with no key pressed. The screen shows the masked key as Markdown.
	term.eventuallyShows("MOCK-OK key=**")
	m.run("sandstile session end " + name)
	term.eventuallyShows("ended with")

	m.run("sandstile resume --unattended "+name+" -- second-prompt", maskedAnswer)
	resumed := m.startTerminal(200, 50, "sandstile resume "+name+"; cat")
	defer resumed.killServer()
	resumed.eventuallyShows("> second-prompt", "Type your message")
	resumed.submitPrompt("third")
	assert.Eventually(m.t, "a request with the chosen model and all three prompts", func() (found bool) {
		p.withLock(func() {
			found = slices.ContainsFunc(p.modelRequests, func(r modelRequest) bool {
				return strings.Contains(r.url, "/gemini-chosen:") && containsAll(r.body, []string{"first-" + callID, "second-prompt", "third-typed"})
			})
		})
		return found
	})
	m.run("sandstile session end " + name)

	for _, r := range m.parseRecords(m.run("sandstile log --json " + name + " 2>/dev/null")) {
		if r.Outcome != filter.Allowed {
			m.t.Errorf("the agent made a side request: %+v", r)
		}
	}
}

// testGeminiRefusals checks that the agent passes a refusal on, and tries neither again nor another model.
func testGeminiRefusals(m *machine, p *fakeProvider) {
	assertRefusedOnce := func(name string) {
		records := m.parseRecords(m.run("sandstile log --json " + name + " 2>/dev/null"))
		if refused := slices.DeleteFunc(records, func(r api.Record) bool { return r.Outcome == filter.Allowed }); len(refused) != 1 {
			m.t.Errorf("got the refusals %+v, want one", refused)
		}
	}
	m.run(runGemini+"--unattended --name gemini-search gemini -- "+searchPrompt+"-"+callID, maskedAnswer)
	assertRefusedOnce("gemini-search")
	var wasTold bool
	p.withLock(func() {
		for _, r := range p.modelRequests {
			wasTold = wasTold || containsAll(r.body, []string{searchPrompt, "functionResponse", "tool:web_search"})
			if strings.Contains(r.body, `"googleSearch"`) {
				m.t.Errorf("the provider got the search: %s", r.body)
			}
		}
	})
	if !wasTold {
		m.t.Error("the model did not learn which rule the search needs")
	}

	m.run("! ("+runGemini+"--unattended --token-budget 100 --name gemini-budget gemini -- -m pro hi)", "Sandstile: ", "token budget")
	assertRefusedOnce("gemini-budget")
}
