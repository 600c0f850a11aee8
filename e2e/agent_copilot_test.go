//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

var copilotCase = agentCase{
	name: "copilot", packages: "@github/copilot @github/copilot-linux-* detect-libc", libraries: "libstdc++.so.6 libgcc_s.so.1 libutil.so.1",
	shellCall: func(command string) toolCall {
		// Copilot CLI logs a command's words without their quotes, where a search for the secret would find its own pattern.
		return toolCall{name: "bash", input: `{"command":` + jsonString("echo "+shellQuote(command)+" | sh") + `,"description":"Run it"}`}
	},
	providers: []providerCase{copilotProvider},
	moreTests: map[string]func(*machine, *fakeProvider){"resume": testCopilotResume, "formats": testCopilotFormats, "refusals": testCopilotRefusals},
}

const runCopilot = "cd shop && sandstile run --image copilot --credential copilot "

// testCopilotResume starts a conversation on a terminal, and resumes it without one and then on one.
func testCopilotResume(m *machine, p *fakeProvider) {
	const name = "copilot-resumed"
	term := m.startTerminal(200, 50, runCopilot+"--name "+name+" copilot -- --model "+copilotChatModel+" first-"+callID+"; echo ended with $?; cat")
	defer term.killServer()
	term.eventuallyShows("MOCK-OK") // A whole turn must finish with no key pressed.
	term.sendKeys("C-d")
	term.eventuallyShows("ended with 0")

	m.run("sandstile resume --unattended "+name+" -- second-prompt", maskedAnswer)
	resumed := m.startTerminal(200, 50, "sandstile resume "+name+" -- third-prompt; cat")
	defer resumed.killServer()
	m.eventually(resumed.tmux+"capture-pane -p -J | sed -n '/ third-prompt/,$p'", "MOCK-OK")
	m.run("sandstile session end " + name)

	p.withLock(func() {
		if !slices.ContainsFunc(p.modelRequests, func(r modelRequest) bool {
			return containsAll(r.body, []string{`"model":"` + copilotChatModel, "first-" + callID, "second-prompt", "third-prompt"})
		}) {
			m.t.Error("no request has the chosen model and all three prompts")
		}
	})
	m.run(`! grep 'waiting for a decision","session":"` + name + `"' serve.log`)
}

// testCopilotFormats has the agent use the formats other than that of its default model.
func testCopilotFormats(m *machine, _ *fakeProvider) {
	for model, path := range map[string]string{copilotResponsesModel: "/responses", "auto": "/chat/completions"} {
		name := "copilot-" + strings.ReplaceAll(model, ".", "")
		m.run(runCopilot+"--unattended --name "+name+" copilot -- --model "+model+" hi", maskedAnswer)
		m.run("sandstile diff "+name, "+"+toolOutput+", found [/tmp/decoy]\n")
		var tokens int64
		for _, r := range m.parseRecords(m.run("sandstile log --json " + name + " 2>/dev/null")) {
			if r.Usage != nil && !r.Usage.Estimated && r.Path == path {
				tokens += r.Usage.Total()
			}
		}
		if tokens != 2*(11+7) {
			m.t.Errorf("%s: counted %d tokens on %s, want those of two replies", model, tokens, path)
		}
	}
}

// testCopilotRefusals checks that the agent shows a refusal, over HTTP and on a WebSocket, and does not retry.
func testCopilotRefusals(m *machine, _ *fakeProvider) {
	for i, model := range []string{copilotMessagesModel, copilotResponsesModel} {
		name := fmt.Sprint("copilot-refused-", i)
		m.run("! ("+runCopilot+"--unattended --token-budget 100 --name "+name+" copilot -- --model "+model+" hi)", "Sandstile: ", "token budget")
		records := m.parseRecords(m.run("sandstile log --json " + name + " 2>/dev/null"))
		if refused := slices.DeleteFunc(records, func(r api.Record) bool { return !strings.Contains(r.Detail, "token budget") }); len(refused) != 1 {
			m.t.Errorf("%s: got the refusals %+v", model, refused)
		}
	}
}

func TestCopilotsTokenOpensNoOtherPartOfGitHub(t *testing.T) {
	m := newStoppedMachine(t)
	reader := providerCase{name: "github", credential: "profile: github-read, repositories: [acme/shop], file: ~/read-key"}
	m.writeFile("read-key", "made-up-read-token")
	p := configureProviders(m, []providerCase{copilotProvider, reader}, "hold: 0s")
	m.startServe()
	m.run("sandstile session new both --credential copilot --credential github --allow 'GET api.github.com/user'")
	transport, authorization := m.sessionTransport("both"), "token "+m.sessionVariable("both", "COPILOT_GITHUB_TOKEN")
	assert.Equal(t, standInPattern.MatchString(m.sessionVariable("both", "GH_TOKEN")), true)

	for _, test := range []struct {
		request string
		status  int
		phrase  string
	}{
		{"GET https://api.github.com/copilot_internal/user", http.StatusOK, "made-up"},
		{"POST https://" + copilotHost + "/mcp/readonly", http.StatusForbidden, "not listed"},
		{"GET https://api.github.com/copilot_internal/v2/token", http.StatusForbidden, "nobody is asked"},
		{"POST https://api.github.com/gists", http.StatusForbidden, "nobody is asked"},
		// These two leave, but without Copilot's token.
		{"GET https://api.github.com/user", http.StatusUnauthorized, "Requires authentication"},
		{"GET https://api.github.com/repos/acme/shop/issues", http.StatusUnauthorized, "Requires authentication"},
	} {
		res, err := m.request(transport, test.request, nil, "Authorization", authorization)
		assert.NoError(t, checkResponse(res, err)(test.status, test.phrase))
	}
	p.withLock(func() {
		assert.Equal(t, p.requestLines, []string{"GET api.github.com/copilot_internal/user", "GET api.github.com/user", "GET api.github.com/repos/acme/shop/issues"})
	})
}
