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

func TestEachTurnIsCountedAndASpentBudgetIsShownAtOnce(t *testing.T) {
	inModes(t, modes, func(t *testing.T, a *agent) {
		for _, noWebSocket := range a.transports() {
			a.provider.set(func() { a.provider.noWebSocket = noWebSocket })
			a.run("sandstile session end default && sandstile session new default --token-budget 1M")
			a.completeTurn()
			var turns int
			for _, record := range a.records() {
				if u := record.Usage; u != nil {
					if turns++; u.Input != 11 || u.Output != 7 || u.Estimated || record.Model == "" {
						t.Errorf("recorded %+v with %+v", record, u)
					}
				}
			}
			if turns == 0 {
				t.Fatal("no record has usage")
			}
			a.run("sandstile session list", " of 1,000,000")

			a.run("sandstile session set default --token-budget 18")
			a.wantShownAtOnce(filter.Limit, "has spent its token budget", "sandstile session set default")
			a.run("sandstile session set default --token-budget 2M")
			a.completeTurn()
		}
	})
}

func TestCodexOffersNoHostedToolWithAnyOfItsModels(t *testing.T) {
	inModes(t, []mode{codexAPIKey, codexChatGPT}, func(t *testing.T, a *agent) {
		a.write(configFile, a.run("cat "+configFile)+"\nhold: 0s")
		a.restart()
		models := regexp.MustCompile(`"slug": *"([^"]+)"`).FindAllStringSubmatch(a.run(a.sandboxed(`codex debug models --bundled >models; grep -o '"slug":"[^"]*"' models`)), -1)
		if len(models) < 2 {
			t.Fatalf("found the models %q", models)
		}
		for _, model := range append(models, []string{"", "one-that-it-does-not-know"}) {
			a.run(a.sandboxed(strings.Replace(a.turn, "exec", "exec -m "+model[1], 1)), maskedAnswer)
		}
		a.wantNothingHeld()
	})
}

func TestCodexsWebSearchNeedsItsRule(t *testing.T) {
	inModes(t, []mode{codexAPIKey, codexChatGPT}, func(_ *testing.T, a *agent) {
		a.write(configFile, a.run("cat "+configFile)+"\nhold: 0s")
		a.restart()
		a.turn = strings.Replace(a.turn, "exec", `exec -m gpt-5.1 -c web_search=live`, 1)
		for _, noWebSocket := range []bool{false, true} {
			a.provider.set(func() { a.provider.noWebSocket = noWebSocket })
			a.wantShownAtOnce(filter.NotAllowed, "sandstile allow tool:web_search --session default")
		}

		a.provider.set(func() { a.provider.noWebSocket = false })
		a.run("sandstile session end default && sandstile session new default --hold 1m")
		turn := a.background(a.sandboxed(a.turn))
		a.eventually("sandstile pending", "tool:web_search")
		a.run("sandstile allow tool:web_search --session default")
		turn.want(maskedAnswer)
		a.run("! sandstile log | grep 'POST.*/responses'") // which would mean that it had given the WebSocket up
	})
}

func TestClaudesWebSearchIsHeldAndShownOnThePage(t *testing.T) {
	a := newAgent(t, claudeAPIKey)
	a.provider.set(func() { a.provider.search = true })
	b := a.openPage()
	turn := a.background(a.sandboxed("claude -p hi --allowedTools WebSearch"))
	b.waitFor(".card", "tool:web_search", "may be any host")
	b.waitFor("#rows .row", "pending", "needs tool:web_search")
	b.picture("tool")
	b.clickAt(b.aim(lastCard, "Allow for this session"))
	turn.want(maskedAnswer)
	b.waitFor("#spent", "54 tokens")
	b.waitFor("#rows .why", "18 tokens, mock")

	a.run("sandstile session new quick --hold 0s --allow example.com")
	a.run(in("quick", `curl -s -H "x-api-key: $ANTHROPIC_API_KEY" -d '{"mcp_servers":[{"url":"https://exanple.com/"}]}' https://api.anthropic.com/v1/messages`))
	b.waitFor("#session", "quick")
	b.choose("quick")
	b.waitFor("#rows .row", "exanple.com", "by the provider")
	b.clickAt(b.aim("#rows .row:has(.note:not(:empty)) button", "Always allow"))
	b.waitFor("dialog", "Looks like example.com", "allow exanple.com in every session")
}

func TestParallelRequestsCannotOverspendABudget(t *testing.T) {
	const budget, output = 100_000, 500
	m := newMachine(t)
	var input, served atomic.Int64
	m.host("api.anthropic.com", func(w http.ResponseWriter, r *http.Request) {
		size, _ := io.Copy(io.Discard, r.Body)
		input.Add(size / 4)
		served.Add(1)
		time.Sleep(200 * time.Millisecond) // as a model takes its time, in which more requests come
		fmt.Fprintf(w, `{"type":"message","usage":{"input_tokens":%d,"output_tokens":%d}}`, size/4, output)
	})
	for _, tokens := range []int{99_000, 10_000} {
		input.Store(0)
		served.Store(0)
		session := fmt.Sprint("each-", tokens)
		m.write("prompt", `{"system":"`+strings.Repeat("the ", tokens-4)+`"}`)
		m.run(fmt.Sprint("sandstile session new ", session, " --token-budget ", budget))
		answers := m.run(in(session, `curl -s --parallel --parallel-immediate --parallel-max 200 -H "x-api-key: $ANTHROPIC_API_KEY" -d @prompt 'https://api.anthropic.com/v1/messages?[1-200]'`))
		refused := strings.Count(answers, "token budget")
		t.Logf("of 200 requests of %d tokens, %d were served, with %d tokens of input", tokens, served.Load(), input.Load())
		if input.Load() > budget || served.Load() != int64(budget/(tokens+output)) || served.Load()+int64(refused) != 200 {
			t.Errorf("%d were refused for the budget", refused)
		}
	}
}
