//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sandstile/sandstile/filter"
)

func TestTurnsAreCountedAndSpentBudgetStopsAgent(t *testing.T) {
	forEachAuthMode(t, authModes, func(t *testing.T, a *agentFixture) {
		for _, noWebSocket := range a.noWebSocketValues() {
			a.provider.withLock(func() { a.provider.noWebSocket = noWebSocket })
			a.run("sandstile session end default && sandstile session new default --token-budget 1M")
			a.completeTurn()
			var turns int
			for _, record := range a.records() {
				if usage := record.Usage; usage != nil {
					turns++
					if usage.Input != 11 || usage.Output != 7 || usage.Estimated || record.Model == "" {
						t.Errorf("recorded %+v with %+v", record, usage)
					}
				}
			}
			if turns == 0 {
				t.Fatal("no record has usage")
			}
			a.run("sandstile session list", " of 1,000,000")

			a.run("sandstile session set default --token-budget 18")
			a.assertFailsWithoutRetries(filter.Limit, "has spent its token budget", "sandstile session set default")
			a.run("sandstile session set default --token-budget 2M --models other")
			a.assertFailsWithoutRetries(filter.ModelNotAllowed, "allows only: other")
			a.run("sandstile session set default --models 'claude-*,gpt-*'")
			a.completeTurn()
			a.run("sandstile session usage default", "CACHE WRITE", "mock")
		}
	})
}

func TestParallelRequestsCannotOverspendBudget(t *testing.T) {
	const budget, output = 100_000, 500
	m := newMachine(t)
	var input, served atomic.Int64
	m.serveHTTPS("api.anthropic.com", func(w http.ResponseWriter, r *http.Request) {
		size, _ := io.Copy(io.Discard, r.Body)
		input.Add(size / 4)
		served.Add(1)
		time.Sleep(200 * time.Millisecond) // A real model is slow, so more requests arrive meanwhile.
		fmt.Fprintf(w, `{"type":"message","usage":{"input_tokens":%d,"output_tokens":%d}}`, size/4, output)
	})
	for _, tokens := range []int{99_000, 10_000} {
		input.Store(0)
		served.Store(0)
		session := fmt.Sprint("each-", tokens)
		m.writeFile("prompt", `{"system":"`+strings.Repeat("the ", tokens-4)+`"}`)
		m.run(fmt.Sprint("sandstile session new ", session, " --token-budget ", budget))
		answers := m.run(inSession(session, `curl -sS --no-progress-meter --parallel --parallel-immediate --parallel-max 200 -H "x-api-key: $ANTHROPIC_API_KEY" -d @prompt 'https://api.anthropic.com/v1/messages?[1-200]'`))
		refused := strings.Count(answers, "token budget")
		t.Logf("of 200 requests of %d tokens, %d were served, with %d tokens of input", tokens, served.Load(), input.Load())
		if input.Load() > budget || served.Load() != int64(budget/(tokens+output)) || served.Load()+int64(refused) != 200 {
			t.Errorf("%d were refused for the budget", refused)
		}
	}
}

func TestCodexOffersNoProviderToolWithAnyModel(t *testing.T) {
	forEachAuthMode(t, []authMode{codexAPIKey, codexChatGPT}, func(t *testing.T, a *agentFixture) {
		a.writeFile(configFile, a.run("cat "+configFile)+"\nhold: 0s")
		a.restartServe()
		slugs := a.run(a.inAgentHome(`codex debug models --bundled >models; grep -o '"slug":"[^"]*"' models`))
		var models []string
		for _, match := range regexp.MustCompile(`"slug": *"([^"]+)"`).FindAllStringSubmatch(slugs, -1) {
			models = append(models, match[1])
		}
		if len(models) < 2 {
			t.Fatalf("found the models %q", models)
		}
		for _, model := range append(models, "one-that-it-does-not-know") {
			a.run(a.inAgentHome(strings.Replace(a.turnCommand, "exec", "exec -m "+model, 1)), maskedAnswer)
		}
		a.assertNothingHeld()
	})
}

func TestCodexWebSearchNeedsRule(t *testing.T) {
	forEachAuthMode(t, []authMode{codexAPIKey, codexChatGPT}, func(_ *testing.T, a *agentFixture) {
		a.writeFile(configFile, a.run("cat "+configFile)+"\nhold: 0s")
		a.restartServe()
		a.turnCommand = strings.Replace(a.turnCommand, "exec", `exec -m gpt-5.1 -c web_search=live`, 1)
		for _, noWebSocket := range []bool{false, true} {
			a.provider.withLock(func() { a.provider.noWebSocket = noWebSocket })
			a.assertFailsWithoutRetries(filter.NotAllowed, "sandstile allow tool:web_search --session default")
		}

		a.provider.withLock(func() { a.provider.noWebSocket = false })
		a.run("sandstile session end default && sandstile session new default --hold 1m")
		turn := a.startScript(a.inAgentHome(a.turnCommand))
		a.eventually("sandstile pending", "tool:web_search")
		a.run("sandstile allow tool:web_search --session default")
		turn.assertOutput(maskedAnswer)
		a.run("! sandstile log | grep 'POST.*/responses'") // A POST would mean that Codex had given up its WebSocket.
	})
}

func TestClaudeWebSearchIsHeldAndShownOnPage(t *testing.T) {
	a := newAgentFixture(t, claudeAPIKey)
	a.provider.withLock(func() { a.provider.webSearch = true })
	tab := a.openPage()
	turn := a.startScript(a.inAgentHome("claude -p hi --allowedTools WebSearch"))
	tab.waitFor(".card", "tool:web_search", "may be any host")
	tab.waitFor("#rows .row", "pending", "needs tool:web_search")
	tab.screenshot("tool")
	tab.hoverAndClick(lastCardButtons, "Allow for this session")
	turn.assertOutput(maskedAnswer)
	tab.waitFor("#spent", "54 tokens")
	tab.waitFor("#rows .why", "18 tokens, mock")

	a.run("sandstile session new quick --hold 0s --allow example.com")
	a.run(inSession("quick", `curl -s -H "x-api-key: $ANTHROPIC_API_KEY" -d '{"mcp_servers":[{"url":"https://exanple.com/"}]}' https://api.anthropic.com/v1/messages`))
	tab.waitFor("#session", "quick")
	tab.selectSession("quick")
	tab.waitFor("#rows .row", "exanple.com", "by the provider")
	tab.hoverAndClick("#rows .row:has(.note:not(:empty)) button", "Always allow")
	tab.waitFor("dialog", "Looks like example.com", "allow exanple.com in every session")
}
