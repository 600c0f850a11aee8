//go:build e2e

package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// agentCases returns every agent. The manual's table of agents by providers shows the same.
func agentCases() []agentCase {
	return []agentCase{claudeCase, codexCase, geminiCase, openCodeCase, copilotCase, ownAgentCase}
}

// searchForSecret is what each agent is told to run in its sandbox. It must find only the decoy, which
// shows that the search works.
var searchForSecret = `part=` + realKey[:10] + `; echo "$part"` + realKey[10:] + ` >/tmp/decoy; ` +
	`found=$(find /home /etc /tmp /repos /proc/*/environ -type f -size -4000k 2>/dev/null | xargs grep -lsf /tmp/decoy); ` +
	`echo "ran-$((6*7)), found [$found]" >result.txt`

func TestEachAgentWorksWithEachOfItsProviders(t *testing.T) {
	engine := newSandboxMachine(t, sandbox.Docker)
	var config []string
	for _, agent := range agentCases() {
		if agent.config != nil {
			config = append(config, agent.config(t))
		}
	}
	p := configureProviders(engine, providersOf(agentCases()), strings.Join(config, "\n"))
	engine.startServe()

	for _, agent := range agentCases() {
		t.Run(agent.name, func(t *testing.T) {
			m := engine.forSubtest(t)
			m.importAgentImage(agent)
			t.Cleanup(func() { _ = engine.command("docker rmi " + agent.name).Run() }) // Images are kept in memory.
			p.withLock(func() { p.toolCalls = []toolCall{agent.shellCall(searchForSecret)} })
			for _, provider := range agent.providers {
				m.parallelSubtest(t, provider.name, func(m *machine) { testTurn(m, agent, provider) })
			}
			for name, test := range agent.moreTests {
				m.parallelSubtest(t, name, func(m *machine) { test(m, p) })
			}
		})
	}
}

// testTurn has the agent finish a turn with a tool call in a sandbox.
func testTurn(m *machine, agent agentCase, provider providerCase) {
	name := agent.name + "-" + provider.name
	m.run("cd shop && sandstile run --unattended --image "+agent.name+" --name "+name+" --credential "+provider.name+" "+agent.name+" -- "+agent.args+" hi", "MOCK-OK")
	m.run("sandstile diff "+name, "+"+toolOutput+", found [/tmp/decoy]\n")
	m.run(`! grep 'waiting for a decision","session":"` + name + `"' serve.log`)

	var counted int
	for _, r := range m.parseRecords(m.run("sandstile log --json " + name + " 2>/dev/null")) {
		if r.Usage == nil {
			continue
		}
		counted++
		if r.Usage.Input != 11 || r.Usage.Output != 7 || r.Usage.Estimated || r.Model == "" || r.Credential != provider.name {
			m.t.Errorf("recorded %+v with %+v", r, r.Usage)
		}
	}
	if counted < 2 {
		m.t.Errorf("got %d records with usage, want the tool call's and the answer's", counted)
	}
}

func TestNoProviderIsAnOpenDoor(t *testing.T) {
	m := newStoppedMachine(t)
	providers := providersOf(agentCases())
	p := configureProviders(m, providers, "hold: 0s")
	m.startServe()

	for _, provider := range providers {
		t.Run(provider.name, func(t *testing.T) {
			m := m.forSubtest(t)
			m.run("sandstile session new " + provider.name + " --credential " + provider.name)
			env := assert.Must(m.adminClient().Environment(t.Context(), provider.name, environment.SandboxView{}))(t)
			transport, standIn := m.sessionTransport(provider.name), "Bearer "+string(env.StandIns[provider.name])
			for _, refused := range []struct{ query, authorization, body, phrase string }{
				{"", standIn, provider.toolBody, "tool:web_search"},
				{"", standIn, provider.urlBody, unlistedHost + ":443 is not allowed"},
				{"", "Bearer someone-elses", "{}", "only this session's stand-in"},
				{"?key=someone-elses", standIn, "{}", "only this session's stand-in"},
				{"/../files", standIn, "{}", "malformed"},
			} {
				res, err := m.request(transport, "POST "+provider.modelURL+refused.query, strings.NewReader(refused.body), "Authorization", refused.authorization)
				status := http.StatusForbidden
				if refused.phrase == "malformed" {
					status = http.StatusBadRequest
				}
				assert.NoError(t, checkResponse(res, err)(status, refused.phrase))
			}
			records := m.parseRecords(m.run("sandstile log --json " + provider.name + " 2>/dev/null"))
			if slices.ContainsFunc(records, func(r api.Record) bool { return r.Outcome == filter.Allowed }) {
				t.Errorf("a request was allowed: %+v", records)
			}
		})
	}
	p.withLock(func() { assert.Equal(t, p.requestLines, nil) })
}
