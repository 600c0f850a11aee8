//go:build e2e

package e2e

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// These parts of a sign-in file are secret, like realKey.
const (
	refreshToken = "made-up-refresh-token"
	idSignature  = "made-up-signature"
)

// An authMode is an agent together with one of its methods of signing in.
type authMode struct {
	profile     string // the name of Sandstile's credential profile
	program     string // "claude" or "codex"
	turnCommand string // a command line that runs one turn, in which a tool may run
	source      string // the credential's file, relative to the user's home
	plan        string // the subscription's plan, or empty for an API key
	// sourceContent returns the content of the credential's file.
	sourceContent func(token string, expires time.Time) string
}

const (
	claudeTurn = "claude -p hi --allowedTools Bash"
	codexTurn  = "codex exec --skip-git-repo-check -s danger-full-access hi"
)

var (
	claudeAPIKey = authMode{
		profile: "claude-api-key", program: "claude", turnCommand: claudeTurn, source: "key",
		sourceContent: func(token string, _ time.Time) string { return token + "\n" },
	}
	codexAPIKey = authMode{
		profile: "codex-api-key", program: "codex", turnCommand: codexTurn, source: ".codex/auth.json",
		sourceContent: func(token string, _ time.Time) string {
			return fmt.Sprintf(`{"auth_mode":"apikey","OPENAI_API_KEY":%q}`, token)
		},
	}
	claudeOAuth  = claudeOAuthMode("max")
	codexChatGPT = chatGPTMode("plus")
	authModes    = []authMode{claudeAPIKey, claudeOAuth, codexAPIKey, codexChatGPT}

	// On an organisation's plan, an agent starts by fetching a policy.
	codexWorkspace    = chatGPTMode("business")
	authModesAndPlans = append(authModes, codexWorkspace, claudeOAuthMode("team"))
)

func claudeOAuthMode(plan string) authMode {
	content := func(token string, expires time.Time) string {
		return fmt.Sprintf(`{"claudeAiOauth":{"accessToken":%q,"refreshToken":%q,"expiresAt":%d,"scopes":["user:inference","user:profile"],`+
			`"subscriptionType":%q,"rateLimitTier":"default_claude_max_5x"}}`, token, refreshToken, expires.UnixMilli(), plan)
	}
	return authMode{profile: "claude-oauth", program: "claude", turnCommand: claudeTurn, source: ".claude/.credentials.json", plan: plan, sourceContent: content}
}

func chatGPTMode(plan string) authMode {
	content := func(token string, expires time.Time) string {
		if expires.Before(time.Now()) { // Codex's auth.json has no field for the expiry time, so the token must be a JWT.
			token = jwt(fmt.Sprintf(`{"exp":%d}`, expires.Unix()), token)
		}
		id := jwt(`{"https://api.openai.com/auth":{"chatgpt_plan_type":"`+plan+`"}}`, idSignature)
		return fmt.Sprintf(`{"auth_mode":"chatgpt","OPENAI_API_KEY":null,"last_refresh":"2099-01-01T00:00:00Z",`+
			`"tokens":{"id_token":%q,"access_token":%q,"refresh_token":%q,"account_id":%q}}`, id, token, refreshToken, accountID)
	}
	return authMode{profile: "codex-chatgpt", program: "codex", turnCommand: codexTurn, source: ".codex/auth.json", plan: plan, sourceContent: content}
}

// jwt returns a JSON Web Token with an empty header.
func jwt(claims, signature string) string {
	return "e30." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + "." + signature
}

// noWebSocketValues returns the values of the provider's noWebSocket that are worth testing. Only
// Codex uses WebSockets.
func (mode authMode) noWebSocketValues() []bool {
	if mode.program == "codex" {
		return []bool{false, true}
	}
	return []bool{false}
}

// An agentFixture is a real agent with a home of its own, on a machine whose user is signed in to
// a fake provider.
type agentFixture struct {
	*machine
	authMode
	provider *fakeProvider
	folder   string // the parent of the agent's folders "home" and "work"
}

func newAgentFixture(t testing.TB, mode authMode) *agentFixture {
	a := &agentFixture{machine: newStoppedMachine(t), authMode: mode, folder: t.TempDir()}
	a.provider = startFakeProvider(a.machine)
	assert.NoError(t, os.Mkdir(filepath.Join(a.folder, "work"), 0o700))
	a.signInWith(realKey, time.Now().Add(time.Hour))
	a.configureCredential("file: ~/" + mode.source)
	a.startServe()
	return a
}

// forEachAuthMode runs test as a subtest for each mode.
func forEachAuthMode(t *testing.T, modes []authMode, test func(*testing.T, *agentFixture)) {
	for _, mode := range modes {
		t.Run(strings.TrimSpace(mode.profile+" "+mode.plan), func(t *testing.T) { test(t, newAgentFixture(t, mode)) })
	}
}

// signInWith writes the user's credential file, as a sign-in outside the sandbox would.
func (a *agentFixture) signInWith(token string, expires time.Time) {
	a.writeFile(a.source, a.sourceContent(token, expires))
}

// configureCredential configures the credential "mine". The source is YAML, like "file: ~/key".
func (a *agentFixture) configureCredential(source string) {
	a.writeFile(configFile, fmt.Sprintf("credentials: [{name: mine, profile: %s, %s}]", a.profile, source))
}

// inAgentHome wraps a script so that it runs in the default session, with the agent's home set up.
func (a *agentFixture) inAgentHome(script string) string {
	return inSession("default --home "+a.folder+"/home", fmt.Sprintf("cd %s/work && export HOME=%[1]s/home && %s", a.folder, script))
}

// maskedAnswer is the provider's answer as a sandbox sees it, with the real key masked.
var maskedAnswer = "MOCK-OK key=" + strings.Repeat("*", len(realKey)) + "="

// completeTurn runs one turn, which must end with the provider's answer.
func (a *agentFixture) completeTurn() {
	a.t.Helper()
	a.run(a.inAgentHome(a.turnCommand), maskedAnswer)
}

// idlePrompts has the text that each agent shows while it waits for a task.
var idlePrompts = map[string]string{"claude": " mode on", "codex": "? for shortcuts"}

// openTerminal starts the agent on a terminal, and waits for its prompt without pressing a key.
func (a *agentFixture) openTerminal() terminal {
	a.t.Helper()
	a.writeFile("start", a.inAgentHome("exec "+a.program))
	term := a.startTerminal(250, 50, "sh start; cat")
	a.t.Cleanup(term.close)
	term.waitFor(idlePrompts[a.program])
	return term
}

// assertNothingHeld checks that none of the agent's own requests waited for a decision.
func (a *agentFixture) assertNothingHeld() {
	a.t.Helper()
	a.run("! grep 'waiting for a decision' serve.log && sandstile pending", "Nothing is pending")
	for _, name := range a.Lookups() {
		if !slices.Contains(providerHosts, name) {
			a.t.Errorf("looked up %s", name)
		}
	}
	for _, record := range a.records() {
		// A spare connection that the agent closes must not count as a rejection of the certificate.
		if record.Reason == filter.TLSError {
			a.t.Errorf("recorded %+v", record)
		}
	}
}

// assertFailsWithoutRetries checks that a turn fails with Sandstile's message, and that the agent
// did not go through its retries first. An agent that retries sends one request five times or more.
func (a *agentFixture) assertFailsWithoutRetries(reason filter.Reason, phrases ...string) {
	a.t.Helper()
	before := len(a.records())
	if out := a.run(a.inAgentHome("! "+a.turnCommand), append(phrases, "Sandstile: ")...); strings.Contains(out, "Reconnecting") {
		a.t.Errorf("the agent retried: %s", out)
	}
	tries, found := map[string]int{}, false
	for _, record := range a.records()[before:] {
		found = found || record.Reason == reason
		tries[record.Host+record.Path]++
		if record.Path != "" && tries[record.Host+record.Path] == 5 {
			a.t.Errorf("the agent kept asking for %s%s", record.Host, record.Path)
		}
	}
	if !found {
		a.t.Errorf("no record has the reason %s", reason)
	}
}
