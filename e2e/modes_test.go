//go:build e2e

package e2e

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

const (
	configFile   = ".config/sandstile/config.yaml"
	refreshToken = "made-up-refresh-token"
	idSignature  = "made-up-signature"
)

// A mode is one way for one agent to be signed in.
type mode struct {
	profile string
	program string
	turn    string // a command for one turn, in which a tool may run
	source  string // under the user's home
	plan    string // of a subscription
	// signIn returns the source's content.
	signIn func(token string, expires time.Time) string
}

const (
	claudeTurn = "claude -p hi --allowedTools Bash"
	codexTurn  = "codex exec --skip-git-repo-check -s danger-full-access hi"
)

var (
	claudeAPIKey = mode{"claude-api-key", "claude", claudeTurn, "key", "", func(token string, _ time.Time) string { return token + "\n" }}
	claudeOAuth  = subscriptionMode("max")
	codexAPIKey  = mode{"codex-api-key", "codex", codexTurn, ".codex/auth.json", "", func(token string, _ time.Time) string {
		return fmt.Sprintf(`{"auth_mode":"apikey","OPENAI_API_KEY":%q}`, token)
	}}
	codexChatGPT = chatGPTMode("plus")
	modes        = []mode{claudeAPIKey, claudeOAuth, codexAPIKey, codexChatGPT}
	// On an organisation's plan, an agent starts by fetching a policy.
	codexWorkspace = chatGPTMode("business")
	modesAndPlans  = append(modes, codexWorkspace, subscriptionMode("team"))
)

func subscriptionMode(plan string) mode {
	return mode{"claude-oauth", "claude", claudeTurn, ".claude/.credentials.json", plan, func(token string, expires time.Time) string {
		return fmt.Sprintf(`{"claudeAiOauth":{"accessToken":%q,"refreshToken":%q,"expiresAt":%d,"scopes":["user:inference","user:profile"],`+
			`"subscriptionType":%q,"rateLimitTier":"default_claude_max_5x"}}`, token, refreshToken, expires.UnixMilli(), plan)
	}}
}

func chatGPTMode(plan string) mode {
	return mode{"codex-chatgpt", "codex", codexTurn, ".codex/auth.json", plan, func(token string, expires time.Time) string {
		if expires.Before(time.Now()) { // only a JWT can say so
			token = jwt(fmt.Sprintf(`{"exp":%d}`, expires.Unix()), token)
		}
		id := jwt(`{"https://api.openai.com/auth":{"chatgpt_plan_type":"`+plan+`"}}`, idSignature)
		return fmt.Sprintf(`{"auth_mode":"chatgpt","OPENAI_API_KEY":null,"last_refresh":"2099-01-01T00:00:00Z",`+
			`"tokens":{"id_token":%q,"access_token":%q,"refresh_token":%q,"account_id":%q}}`, id, token, refreshToken, accountID)
	}}
}

func jwt(claims, signature string) string {
	return "e30." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + "." + signature
}

// An agent is a real agent's program with a home of its own, on a machine whose
// user is signed in to a mock provider.
type agent struct {
	*machine
	mode
	provider *provider
	folder   string // holds the agent's home, and the folder that it works in
}

func newAgent(t testing.TB, in mode) *agent {
	a := &agent{machine: newStoppedMachine(t), mode: in, folder: t.TempDir()}
	a.provider = newProvider(a.machine)
	assert.NoError(t, os.Mkdir(filepath.Join(a.folder, "work"), 0o700))
	a.signInWith(realKey, time.Now().Add(time.Hour))
	a.configure("file: ~/" + in.source)
	a.start()
	return a
}

func inModes(t *testing.T, modes []mode, test func(*testing.T, *agent)) {
	for _, in := range modes {
		t.Run(strings.TrimSpace(in.profile+" "+in.plan), func(t *testing.T) { test(t, newAgent(t, in)) })
	}
}

func (a *agent) signInWith(token string, expires time.Time) {
	a.write(a.source, a.signIn(token, expires))
}

func (a *agent) configure(source string) {
	a.write(configFile, fmt.Sprintf("credentials: [{name: mine, profile: %s, %s}]", a.profile, source))
}

// sandboxed returns a script that sets the agent's home up, and runs there.
func (a *agent) sandboxed(script string) string {
	return in("default --home "+a.folder+"/home", fmt.Sprintf("cd %s/work && export HOME=%[1]s/home && %s", a.folder, script))
}

// maskedAnswer is the provider's answer as a sandbox sees it.
var maskedAnswer = "MOCK-OK key=" + strings.Repeat("*", len(realKey)) + "="

func (a *agent) completeTurn() {
	a.t.Helper()
	a.run(a.sandboxed(a.turn), maskedAnswer)
}

// records returns the default session's. They are written in order, so all are
// there once a last one is.
func (m *machine) records() (records []api.Record) {
	m.t.Helper()
	mark := strings.ToLower(rand.Text()) + ".localhost"
	m.run(in("default", "curl -s --noproxy '' http://"+mark))
	m.eventually("sandstile log", mark)
	for line := range strings.Lines(m.run("sandstile log --json")) {
		var record api.Record
		assert.NoError(m.t, json.Unmarshal([]byte(line), &record))
		records = append(records, record)
	}
	return records
}

// transports are the values of the provider's noWebSocket that make a difference to the agent.
func (in mode) transports() []bool {
	if in.program == "codex" {
		return []bool{false, true}
	}
	return []bool{false}
}
