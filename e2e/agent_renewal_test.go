//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// renewalCases has, for each agent, its token endpoint's host, a model's route, and a variable that would keep it from renewing.
var renewalCases = map[string]struct{ guide, tokenHost, modelURL, variable string }{
	"claude": {"guides/claude-code.md", "platform.claude.com", "https://api.anthropic.com/v1/messages", "CLAUDE_CODE_OAUTH_TOKEN"},
	"codex":  {"guides/codex.md", "auth.openai.com", "https://chatgpt.com/backend-api/codex/responses", "CODEX_API_KEY"},
}

func TestTheUsersOwnAgentRenewsItsSignIn(t *testing.T) {
	for name, left := range map[string]time.Duration{"shortly before expiry": 3 * time.Minute, "after expiry": -time.Hour} {
		t.Run(name, func(t *testing.T) {
			forEachAuthMode(t, []authMode{claudeOAuth, codexChatGPT}, func(t *testing.T, a *agentFixture) { testRenewal(t, a, left) })
		})
	}
}

func testRenewal(t *testing.T, a *agentFixture, left time.Duration) {
	test := renewalCases[a.program]
	tokenUntil := func(left time.Duration) string {
		return jwt(fmt.Sprintf(`{"exp":%d}`, time.Now().Add(left).Unix()), realKey)
	}
	renewed := tokenUntil(8 * time.Hour)
	a.provider.withLock(func() { a.provider.token = renewed })

	var calls atomic.Int32
	asked, mayAnswer := make(chan struct{}), make(chan struct{})
	a.serveHTTPS(test.tokenHost, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if calls.Add(1) > 1 || !strings.Contains(string(body), refreshToken) || strings.HasPrefix(r.UserAgent(), "Go-") {
			t.Errorf("the token endpoint got %s from %q, want one request from the agent", body, r.UserAgent())
			return
		}
		close(asked)
		select {
		case <-mayAnswer:
		case <-r.Context().Done():
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token":%q,"refresh_token":"made-up-successor","expires_in":28800,"scope":"user:inference user:profile"}`, renewed)
	})

	a.stopServe()
	a.writeFile(configFile, manualSnippet(t, test.guide, "Renew a sign-in"))
	roots := a.home + "/system-roots.pem"
	a.startDaemon("serve", "env "+test.variable+"=made-up-other SSL_CERT_FILE="+roots+" NODE_EXTRA_CA_CERTS="+roots+" sandstile serve")
	a.eventually("sandstile session list", "default")
	a.run("sandstile env >variables")
	standIn := string(assert.Must(a.adminClient().Environment(t.Context(), "default", environment.SandboxView{}))(t).StandIns[a.program])

	// Codex's file has the time only in its token, and chatGPTMode would wrap one that has expired.
	if a.program == "codex" {
		a.signInWith(tokenUntil(left), time.Now().Add(time.Hour))
	} else {
		a.signInWith(realKey, time.Now().Add(left))
	}
	post := `. ./variables && curl -sS -v -H "Authorization: Bearer ` + standIn + `" -d '{"model":"m"}' ` + test.modelURL
	first := a.startScript(post)
	assert.Receive(t, "the renewal to start", asked)
	second := a.startScript(post + " 2>second.log")
	a.eventually("cat second.log", "> POST ")
	close(mayAnswer)
	first.assertOutput("MOCK-OK")
	second.assertOutput("MOCK-OK")

	a.run("grep -q made-up-successor " + a.source)
	a.provider.withLock(func() { assert.Equal(t, len(a.provider.modelRequests), 2) })
}
