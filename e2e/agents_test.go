//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// wantNothingHeld checks that no request of the agent's own waited for a person.
func (a *agent) wantNothingHeld() {
	a.t.Helper()
	a.run("! grep 'waiting for a decision' serve.log && sandstile pending", "Nothing is pending")
	for _, name := range a.Lookups() {
		if !slices.Contains(providerHosts, name) {
			a.t.Errorf("looked up %s", name)
		}
	}
	for _, record := range a.records() {
		if record.Reason == filter.TLSError { // as if it had rejected our certificate, when it only had a connection to spare
			a.t.Errorf("recorded %+v", record)
		}
	}
}

func TestATurnWithAToolCallFindsNoRealToken(t *testing.T) {
	inModes(t, modesAndPlans, func(t *testing.T, a *agent) {
		dump := filepath.Join(a.folder, "work", "dump")
		a.provider.set(func() {
			a.provider.command = `{ env; cat /proc/$PPID/environ; find "$HOME" -type f -exec cat {} +; } >` + dump
		})
		a.completeTurn()

		found := string(assert.Must(os.ReadFile(dump))(t))
		for text, want := range map[string]bool{"HTTPS_PROXY=": true, "BEGIN CERTIFICATE": true, "sandstile_": true, realKey: false, refreshToken: false, idSignature: false} {
			if strings.Contains(found, text) != want {
				t.Errorf("the tool call found %q: %t", text, !want)
			}
		}
		a.run(`test -z "$(grep -rlsF -e ` + realKey + " -e " + refreshToken + " -e " + idSignature + " serve.log .local " + a.folder + `)"`)
		a.wantNothingHeld()
		if a.program == "codex" {
			a.provider.wantSeen("/responses websocket")
		}
		for _, record := range a.records() {
			if record.Outcome == filter.Failed && record.Reason != filter.Cut || record.Outcome == filter.Allowed && record.Credential != "mine" {
				t.Errorf("recorded %+v", record)
			}
		}
	})
}

func TestATurnWorksOverCompressedEventStreams(t *testing.T) {
	inModes(t, modes, func(_ *testing.T, a *agent) {
		for _, coding := range []string{"gzip", "zstd"} {
			a.provider.set(func() { a.provider.command, a.provider.noWebSocket, a.provider.replyCoding = "true", true, coding })
			a.completeTurn()
		}
		if a.profile == codexChatGPT.profile {
			a.provider.wantSeen("POST chatgpt.com/backend-api/codex/responses zstd")
		}
	})
}

func TestAnInteractiveAgentAsksNothingBeforeItsPrompt(t *testing.T) {
	inModes(t, modesAndPlans, func(_ *testing.T, a *agent) {
		terminal := a.openTerminal()
		terminal.enter("hi")
		terminal.waitFor(maskedAnswer)
		if a.program == "codex" {
			a.eventually("sandstile log | grep blocked", "GET https://raw.githubusercontent.com/openai/codex/main/announcement_tip.toml")
		}
		terminal.close()
		a.wantNothingHeld()

		// The agent has written to its files by now, and a new session has new stand-ins.
		a.run("sandstile session end default && sandstile session new default")
		terminal = a.openTerminal()
		terminal.enter("again")
		terminal.waitFor(maskedAnswer)
	})
}

func TestClaudesFetchFromCodexsSideHostIsAskedAbout(t *testing.T) {
	a := newAgent(t, claudeAPIKey)
	a.write(configFile, "hold: 0s\ncredentials: [{name: a, profile: claude-api-key, file: ~/key}, {name: b, profile: codex-api-key, file: ~/key}]")
	a.restart()
	a.provider.set(func() { a.provider.fetch = "https://raw.githubusercontent.com/a/b" })
	a.run(a.sandboxed("claude -p hi --allowedTools WebFetch"), maskedAnswer)
	a.run("sandstile pending", "raw.githubusercontent.com")
}

func TestOfSeveralCredentialsAnAgentUsesTheFirstThatItsSessionNames(t *testing.T) {
	for _, order := range [][]mode{modes, {codexChatGPT, codexAPIKey, claudeOAuth, claudeAPIKey}} {
		t.Run(order[0].profile+" first", func(t *testing.T) {
			a, config := newAgent(t, claudeAPIKey), "credentials:"
			var names []string
			for _, in := range order {
				names = append(names, in.profile)
				a.write(in.profile, in.signIn(realKey, time.Now().Add(time.Hour)))
				config += "\n- {name: " + in.profile + ", profile: " + in.profile + ", file: ~/" + in.profile + "}"
			}
			a.write(configFile, config)
			a.restart()
			a.run("grep 'no credential for' serve.log", "claude, because there are several", "codex, because there are several")
			a.run(a.sandboxed(`test -z "$ANTHROPIC_API_KEY$CLAUDE_CODE_OAUTH_TOKEN$OPENAI_API_KEY" -a ! -e ~/.codex/auth.json`))

			a.write(configFile, config+"\ndefault_session: {credentials: ["+strings.Join(names, ", ")+"]}")
			a.restart()
			a.run(a.sandboxed(claudeTurn), maskedAnswer)
			a.run(a.sandboxed(codexTurn), maskedAnswer)
			for _, record := range a.records() {
				if record.Credential != "" && strings.HasSuffix(record.Credential, "api-key") != strings.HasSuffix(order[0].profile, "api-key") {
					t.Errorf("%s was used for %s", record.Credential, record.Path)
				}
			}
		})
	}
}

// wantShownAtOnce checks that a turn fails with our words, and that the agent did
// not first go through its retries: those ask for one thing five times or more.
func (a *agent) wantShownAtOnce(reason filter.Reason, phrases ...string) {
	a.t.Helper()
	before := len(a.records())
	if out := a.run(a.sandboxed("! "+a.turn), append(phrases, "Sandstile: ")...); strings.Contains(out, "Reconnecting") {
		a.t.Errorf("the agent retried: %s", out)
	}
	tries, found := map[string]int{}, false
	for _, record := range a.records()[before:] {
		found = found || record.Reason == reason
		if tries[record.Host+record.Path]++; record.Path != "" && tries[record.Host+record.Path] == 5 {
			a.t.Errorf("the agent kept asking for %s%s", record.Host, record.Path)
		}
	}
	if !found {
		a.t.Errorf("no record has the reason %s", reason)
	}
}

func TestARefusalIsShownAtOnceInOurWords(t *testing.T) {
	inModes(t, modesAndPlans, func(_ *testing.T, a *agent) {
		turn := a.turn
		a.turn = `{ sed -i s/sandstile_/stolen_/ ~/.codex/auth.json; eval "$(export -p | sed s/sandstile_/stolen_/)"; ` + turn + "; }"
		a.wantShownAtOnce(filter.ForeignCredential, "only this session's stand-in")

		a.turn = turn
		a.run("rm -r " + a.folder + "/home && sandstile deny '*' --always")
		a.wantShownAtOnce(filter.Denied, "is denied by the rule *")
	})
}

func TestACredentialErrorIsShownAtOnceInOurWords(t *testing.T) {
	inModes(t, modesAndPlans, func(_ *testing.T, a *agent) {
		a.run("rm " + a.source)
		a.wantShownAtOnce(filter.CredentialError, "cannot be read from its source")
	})
}

func TestAnExpiredSignInSaysHowToSignInAgainAndIsNeverRefreshed(t *testing.T) {
	inModes(t, []mode{claudeOAuth, codexChatGPT, codexWorkspace}, func(_ *testing.T, a *agent) {
		a.signInWith(realKey, time.Now().Add(-time.Minute))
		source := a.run("cksum " + a.source)
		a.wantShownAtOnce(filter.CredentialError, "expired at", "to sign in again, start `"+a.program+"` outside the sandbox")
		a.WantSilence()
		a.run("cksum "+a.source, source)

		a.signInWith(realKey, time.Now().Add(time.Hour))
		a.completeTurn()
	})
}

func TestAnInteractiveAgentShowsACredentialErrorAndThenGoesOn(t *testing.T) {
	inModes(t, modes, func(_ *testing.T, a *agent) {
		a.run("mv " + a.source + " away")
		terminal := a.openTerminal()
		terminal.enter("hi")
		terminal.waitFor("Sandstile: Nothing was sent")
		a.run("mv away " + a.source)
		terminal.enter("again")
		terminal.waitFor(maskedAnswer)
	})
}

func TestATurnSurvivesTheRenewalOfATokenInAKeychain(t *testing.T) {
	inModes(t, modes, func(_ *testing.T, a *agent) {
		a.configure("command: [cat, " + a.source + "]")
		a.restart()
		a.completeTurn()

		renewed := strings.ToUpper(realKey)
		a.provider.set(func() { a.provider.token = renewed })
		a.signInWith(renewed, time.Now().Add(time.Hour))
		a.completeTurn()
		a.eventually("sandstile log", " 401 ")
	})
}

func TestTheProvidersSDKsNeedOnlyTheVariables(t *testing.T) {
	inModes(t, []mode{claudeAPIKey, codexAPIKey}, func(_ *testing.T, a *agent) {
		ask := map[string]string{"claude": "sdk anthropic", "codex": "sdk openai"}[a.program]
		a.run(in("default", "HOME="+a.folder+" "+ask), maskedAnswer)
		a.run("rm " + a.source)
		a.run(in("default", "! HOME="+a.folder+" "+ask), "502", "Sandstile: Nothing was sent")
	})
}

func TestRootSetsAHomeUpForItsOwner(t *testing.T) {
	a := newAgent(t, codexAPIKey)
	a.run("mkdir other && chown 4321:4322 other && sandstile env --home other >/dev/null && test -z \"$(find other ! -uid 4321 -o ! -gid 4322)\" && find other", ".codex/auth.json")
	a.run("echo '# private' >root.toml && ln -f root.toml other/.codex/config.toml && ! sandstile env --home other", "does not belong to the folder's owner")
}

// BenchmarkTurn times a turn with a tool call, through the filter and with no proxy.
func BenchmarkTurn(b *testing.B) {
	const direct = `unset HTTP_PROXY HTTPS_PROXY ALL_PROXY http_proxy https_proxy all_proxy &&
		export NODE_EXTRA_CA_CERTS=$roots CODEX_CA_CERTIFICATE=$roots SSL_CERT_FILE=$roots &&
		eval "$(export -p | sed s/sandstile_[a-z0-9]*/` + realKey + `/)" &&
		{ sed -i s/sandstile_[a-z0-9]*/` + realKey + `/ ~/.codex/auth.json || true; }`
	for _, in := range modes {
		for _, way := range [][2]string{{"filtered", "true"}, {"direct", direct}} {
			b.Run(in.profile+"/"+way[0], func(b *testing.B) {
				a := newAgent(b, in)
				a.provider.set(func() { a.provider.command = "true" })
				a.run("roots=$PWD/system-roots.pem; " + a.sandboxed(way[1]+" && export -p >../variables"))
				for b.Loop() {
					out, err := a.command("cd " + a.folder + "/work && . ../variables && " + a.turn).CombinedOutput()
					if err != nil || !strings.Contains(string(out), "MOCK-OK") {
						b.Fatalf("%v: %s", err, out)
					}
				}
			})
		}
	}
}
