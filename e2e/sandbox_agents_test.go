//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandstile/sandstile/internal/sandbox"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestRealAgentsEditAndReviewInTheDefaultImage(t *testing.T) {
	if *full {
		forEachEngine(t, testRealAgents)
	} else {
		testRealAgents(t, newSandboxMachine(t, sandbox.Docker))
	}
}

func testRealAgents(t *testing.T, m *machine) {
	m.importAgentsImage("docker.io/library/node:24-bookworm")
	p := startFakeProvider(m)
	p.withLock(func() { p.command = "echo by the agent >>kept.txt" })
	m.writeFile("key", realKey)
	m.writeFile("shop/.codex/config.toml", "sandbox_mode = 'read-only'") // Codex must ignore this setting.
	// This is not Claude Code's own file, so run only warns of its expiry, and offers no renewal.
	m.writeFile("sign-in", claudeOAuth.sourceContent(realKey, time.Now().Add(time.Hour)))
	m.writeFile(configFile, "credentials: [{name: claude, profile: claude-oauth, file: ~/sign-in}, {name: codex, profile: codex-api-key, file: ~/key}]")
	m.startServe()
	m.run(inSandbox("", "true"), "Getting the image sandstile-sandbox:", "npm was asked to install --global @anthropic-ai/claude-code@2")

	t.Run("parallel", func(t *testing.T) {
		m.parallelSubtest(t, "as in the manual", func(m *machine) {
			m.run("set -e; git clone -q shop manual; cd manual\n"+manualSnippet(m.t, "reference/run.md", "Unattended")+"git apply fix.patch; cat kept.txt", "two\nby the agent\n")
		})
		m.parallelSubtest(t, "axios and Yarn", testJavaScriptInSandbox)
		m.parallelSubtest(t, "MCP servers", testMCPServersInSandbox)
		for _, agent := range []string{"claude", "codex"} {
			m.parallelSubtest(t, "resumed "+agent, func(m *machine) { testResumedAgent(m, p, agent) })
			m.parallelSubtest(t, agent, func(m *machine) {
				phrases := []string{maskedAnswer}
				if agent == "claude" {
					phrases = append(phrases, "within the turn limit")
				}
				m.run("cd shop && sandstile run --unattended --name "+agent+" "+agent+" -- hi", phrases...)
				// The resumed conversation has the tool's output, so the provider makes no second tool call.
				m.run("sandstile resume --unattended "+agent+" -- again", maskedAnswer)
				if patch := m.run("sandstile diff "+agent, " uncommitted\n+by the agent\n"); strings.Count(patch, "\n+") != 2 {
					m.t.Errorf("want the one line, got:\n%s", patch)
				}
				m.run("sandstile log --json "+agent, `"credential":"`+agent+`"`)

				term := m.startTerminal(200, 50, "cd shop; sandstile run --name live-"+agent+" "+agent+" -- hi; cat")
				defer term.killServer()
				// A whole turn must finish with no key pressed. Waiting for the prompt would prove less,
				// because Codex also shows it before its questions.
				term.eventuallyShows(maskedAnswer)
				m.run("sandstile session end live-" + agent)
			})
		}
	})
	m.run("cat shop/kept.txt; ! grep agent shop/kept.txt")
	testReviews(t, m, p)
	m.assertEngineEmpty()
}

// testResumedAgent starts a conversation without a terminal and resumes it on one, where it also
// presses Ctrl-Z. The agent's flags and all earlier prompts must be kept.
func testResumedAgent(m *machine, p *fakeProvider, agent string) {
	name := "flags-" + agent
	first := map[string]string{"claude": "-p $prompt --model model-of-claude --disallowedTools WebFetch WebSearch", "codex": "exec -m model-of-codex -C . --color never $prompt"}
	prompt := "first-of-" + agent + "-" + toolOutput // toolOutput keeps the provider from making a tool call.
	m.run("cd shop && prompt="+prompt+" && sandstile run --name "+name+" "+agent+" -- "+first[agent], maskedAnswer)
	m.run("sandstile resume "+name+" -- second-of-"+agent, "Running: "+agent, "model-of-"+agent, maskedAnswer)

	term := m.startTerminal(200, 50, "sandstile resume "+name+"; cat")
	defer term.killServer()
	term.eventuallyShows("second-of-"+agent, idlePrompts[agent])
	term.sendKeys("C-z")
	time.Sleep(time.Second) // Input is lost while the agent restores the terminal, as in any shell.
	term.sendKeys("-l third-of-" + agent)
	term.eventuallyShows("third-of-" + agent)
	time.Sleep(500 * time.Millisecond) // Without a pause, Enter counts as part of a paste.
	term.sendKeys("Enter")
	assert.Eventually(m.t, "a request with all three prompts and the model", func() (found bool) {
		p.withLock(func() {
			found = slices.ContainsFunc(p.modelRequests, func(r modelRequest) bool {
				return strings.Contains(r.body, `"model":"model-of-`+agent) && strings.Contains(r.body, "third-of-"+agent) &&
					strings.Contains(r.body, "second-of-"+agent) && strings.Contains(r.body, "first-of-"+agent)
			})
		})
		return found
	})
	m.run("sandstile session end " + name)
}
