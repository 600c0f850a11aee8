//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"github.com/sandstile/sandstile/filter"
)

func TestTurnWorksOverCompressedEventStreams(t *testing.T) {
	forEachAuthMode(t, authModes, func(_ *testing.T, a *agentFixture) {
		for _, encoding := range []string{"gzip", "zstd"} {
			a.provider.withLock(func() {
				a.provider.command = "true"
				a.provider.noWebSocket = true
				a.provider.replyEncoding = encoding
			})
			a.completeTurn()
		}
		if a.profile == codexChatGPT.profile {
			a.provider.assertReceived("POST chatgpt.com/backend-api/codex/responses zstd")
		}
	})
}

func TestInteractiveAgentStartsWithoutQuestions(t *testing.T) {
	forEachAuthMode(t, authModesAndPlans, func(_ *testing.T, a *agentFixture) {
		term := a.openTerminal()
		term.submitPrompt("hi")
		term.waitFor(maskedAnswer)
		if a.program == "codex" {
			a.eventually("sandstile log | grep blocked", "GET https://raw.githubusercontent.com/openai/codex/main/announcement_tip.toml")
		}
		term.close()
		a.assertNothingHeld()

		// The second start differs: the agent has written to its files, and a new session has new stand-ins.
		a.run("sandstile session end default && sandstile session new default")
		term = a.openTerminal()
		term.submitPrompt("again")
		term.waitFor(maskedAnswer)
	})
}

// Codex fetches a tip from raw.githubusercontent.com at each start, which is blocked without asking
// the user. When Claude Code fetches something else from that host, the user must still be asked.
func TestClaudeFetchFromCodexSideHostBecomesPending(t *testing.T) {
	a := newAgentFixture(t, claudeAPIKey)
	a.writeFile(configFile, "hold: 0s\ncredentials: [{name: a, profile: claude-api-key, file: ~/key}, {name: b, profile: codex-api-key, file: ~/key}]")
	a.restartServe()
	a.provider.withLock(func() { a.provider.fetchURL = "https://raw.githubusercontent.com/a/b" })
	a.run(a.inAgentHome("claude -p hi --allowedTools WebFetch"), maskedAnswer)
	a.run("sandstile pending", "raw.githubusercontent.com")
}

func TestAgentShowsRefusalWithoutRetrying(t *testing.T) {
	forEachAuthMode(t, authModesAndPlans, func(_ *testing.T, a *agentFixture) {
		turn := a.turnCommand
		a.turnCommand = `{ sed -i s/sandstile_/stolen_/ ~/.codex/auth.json; eval "$(export -p | sed s/sandstile_/stolen_/)"; ` + turn + "; }"
		a.assertFailsWithoutRetries(filter.ForeignCredential, "only this session's stand-in")

		a.turnCommand = turn
		a.run("rm -r " + a.folder + "/home && sandstile deny '*' --always")
		a.assertFailsWithoutRetries(filter.Denied, "is denied by the rule *")
	})
}

// BenchmarkTurn times a turn with a tool call, through the proxy and without it.
func BenchmarkTurn(b *testing.B) {
	const direct = `unset HTTP_PROXY HTTPS_PROXY ALL_PROXY http_proxy https_proxy all_proxy &&
		export NODE_EXTRA_CA_CERTS=$roots CODEX_CA_CERTIFICATE=$roots SSL_CERT_FILE=$roots &&
		eval "$(export -p | sed s/sandstile_[a-z0-9]*/` + realKey + `/)" &&
		{ sed -i s/sandstile_[a-z0-9]*/` + realKey + `/ ~/.codex/auth.json || true; }`
	for _, mode := range authModes {
		for _, route := range []struct{ name, setup string }{{"filtered", "true"}, {"direct", direct}} {
			b.Run(mode.profile+"/"+route.name, func(b *testing.B) {
				a := newAgentFixture(b, mode)
				a.provider.withLock(func() { a.provider.command = "true" })
				a.run("roots=$PWD/system-roots.pem; " + a.inAgentHome(route.setup+" && export -p >../variables"))
				for b.Loop() {
					out, err := a.command("cd " + a.folder + "/work && . ../variables && " + a.turnCommand).CombinedOutput()
					if err != nil || !strings.Contains(string(out), "MOCK-OK") {
						b.Fatalf("%v: %s", err, out)
					}
				}
			})
		}
	}
}
