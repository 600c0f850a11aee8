//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestATurnWithAToolCallFindsNoRealToken(t *testing.T) {
	forEachAuthMode(t, authModesAndPlans, func(t *testing.T, a *agentFixture) {
		dump := filepath.Join(a.folder, "work", "dump")
		a.provider.withLock(func() {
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
		a.assertNothingHeld()
		if a.program == "codex" {
			a.provider.assertReceived("/responses websocket")
		}
		for _, record := range a.records() {
			if record.Outcome == filter.Failed && record.Reason != filter.Cut || record.Outcome == filter.Allowed && record.Credential != "mine" {
				t.Errorf("recorded %+v", record)
			}
		}
	})
}

func TestAgentUsesFirstCredentialOfItsSession(t *testing.T) {
	for _, order := range [][]authMode{authModes, {codexChatGPT, codexAPIKey, claudeOAuth, claudeAPIKey}} {
		t.Run(order[0].profile+" first", func(t *testing.T) {
			a := newAgentFixture(t, claudeAPIKey)
			var names, entries []string
			for _, mode := range order {
				names = append(names, mode.profile)
				a.writeFile(mode.profile, mode.sourceContent(realKey, time.Now().Add(time.Hour)))
				entries = append(entries, "- {name: "+mode.profile+", profile: "+mode.profile+", file: ~/"+mode.profile+"}")
			}
			config := "credentials:\n" + strings.Join(entries, "\n")
			a.writeFile(configFile, config)
			a.restartServe()
			a.run("grep 'no credential for' serve.log", "claude, because there are several", "codex, because there are several")
			a.run(a.inAgentHome(`test -z "$ANTHROPIC_API_KEY$CLAUDE_CODE_OAUTH_TOKEN$OPENAI_API_KEY" -a ! -e ~/.codex/auth.json`))

			a.writeFile(configFile, config+"\ndefault_session: {credentials: ["+strings.Join(names, ", ")+"]}")
			a.restartServe()
			a.run(a.inAgentHome(claudeTurn), maskedAnswer)
			a.run(a.inAgentHome(codexTurn), maskedAnswer)
			for _, record := range a.records() {
				if record.Credential != "" && strings.HasSuffix(record.Credential, "api-key") != strings.HasSuffix(order[0].profile, "api-key") {
					t.Errorf("%s was used for %s", record.Credential, record.Path)
				}
			}
		})
	}
}

func TestAgentShowsCredentialErrorWithoutRetrying(t *testing.T) {
	forEachAuthMode(t, authModesAndPlans, func(_ *testing.T, a *agentFixture) {
		a.run("rm " + a.source)
		a.assertFailsWithoutRetries(filter.CredentialError, "cannot be read from its source")
	})
}

func TestExpiredSignInIsExplainedAndNeverRefreshed(t *testing.T) {
	forEachAuthMode(t, []authMode{claudeOAuth, codexChatGPT, codexWorkspace}, func(_ *testing.T, a *agentFixture) {
		a.signInWith(realKey, time.Now().Add(-time.Minute))
		checksum := a.run("cksum " + a.source)
		a.assertFailsWithoutRetries(filter.CredentialError, "expired at", "to sign in again, start `"+a.program+"` outside the sandbox")
		a.AssertNoTraffic()
		a.run("cksum "+a.source, checksum)

		a.signInWith(realKey, time.Now().Add(time.Hour))
		a.completeTurn()
	})
}

func TestInteractiveAgentRecoversFromCredentialError(t *testing.T) {
	forEachAuthMode(t, authModes, func(_ *testing.T, a *agentFixture) {
		a.run("mv " + a.source + " away")
		term := a.openTerminal()
		term.submitPrompt("hi")
		term.waitFor("Sandstile: Nothing was sent")
		a.run("mv away " + a.source)
		term.submitPrompt("again")
		term.waitFor(maskedAnswer)
	})
}

// A keychain is read through a command, so serve learns of the new token only from a 401.
func TestTurnSurvivesRenewalOfTokenFromCommand(t *testing.T) {
	forEachAuthMode(t, authModes, func(_ *testing.T, a *agentFixture) {
		a.configureCredential("command: [cat, " + a.source + "]")
		a.restartServe()
		a.completeTurn()

		renewed := strings.ToUpper(realKey)
		a.provider.withLock(func() { a.provider.token = renewed })
		a.signInWith(renewed, time.Now().Add(time.Hour))
		a.completeTurn()
		a.eventually("sandstile log", " 401 ")
	})
}

func TestProviderSDKsNeedOnlyEnvironmentVariables(t *testing.T) {
	forEachAuthMode(t, []authMode{claudeAPIKey, codexAPIKey}, func(_ *testing.T, a *agentFixture) {
		command := map[string]string{"claude": "sdk anthropic", "codex": "sdk openai"}[a.program]
		a.run(inSession("default", "HOME="+a.folder+" "+command), maskedAnswer)
		a.run("rm " + a.source)
		a.run(inSession("default", "! HOME="+a.folder+" "+command), "502", "Sandstile: Nothing was sent")
	})
}

func TestEnvAsRootSetsUpHomeForItsOwner(t *testing.T) {
	a := newAgentFixture(t, codexAPIKey)
	a.run("mkdir other && chown 4321:4322 other && sandstile env --home other >/dev/null && test -z \"$(find other ! -uid 4321 -o ! -gid 4322)\" && find other", ".codex/auth.json")
	a.run("echo '# private' >root.toml && ln -f root.toml other/.codex/config.toml && ! sandstile env --home other", "does not belong to the folder's owner")
}
