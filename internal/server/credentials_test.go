package server_test

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/server"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// startupWarnings starts the server, stops it again, and returns the warnings that it logged.
func (ts *testServer) startupWarnings(settings string) string {
	ts.stop()
	core, logs := observer.New(zap.WarnLevel)
	options := ts.options(settings)
	options.Logger = zap.New(core)
	assert.NoError(ts.t, assert.Must(server.Start(ts.t.Context(), options))(ts.t).Shutdown(ts.t.Context()))
	return fmt.Sprint(logs.All())
}

func (ts *testServer) wantCredentials(name string, want ...string) {
	ts.t.Helper()
	got := decode[api.Session](ts.callAPI("GET /v1/sessions/"+name, "")).Credentials
	if standIns := ts.sandbox(name).StandIns; !slices.Equal(got, want) || len(standIns) != len(want) {
		ts.t.Errorf("%s has %q and the stand-ins %v, want %q", name, got, standIns, want)
	}
}

func TestBrokenSourceFailsOnlyItsCredential(t *testing.T) {
	const settings = "credentials:\n- {name: claude, profile: claude-api-key, file: revoked}" + codex +
		"\n- {name: unset, host: a.test, header: X-Key, routes: [a.test], env: NOT_SET_ANYWHERE}" +
		"\n- {name: uninstalled, host: b.test, header: X-Key, routes: [b.test], command: [./not-there]}"
	warnings := []string{"failed", "revoked cannot be read", "NOT_SET_ANYWHERE is not set", "not-there cannot be run"}
	ts := newTestServer(t)
	ts.mockClaude()
	assert.Contains(t, ts.startupWarnings(settings), warnings...)
	_, err := server.CheckConfig(t.Context(), ts.options(settings).Config)
	assert.ErrorContains(t, err, `credential "claude"`, "revoked cannot be read")

	ts.start("").reload(settings).want(http.StatusOK, warnings...)
	var healths []string
	for _, c := range listItems[api.Credential](ts.start(settings), "/v1/credentials") {
		healths = append(healths, string(c.Health))
	}
	assert.Contains(t, strings.Join(healths, " "), "failed ok failed failed")
	s := ts.sandbox("default")
	s.callClaude().want(http.StatusBadGateway, "cannot be read from its source")

	assert.NoError(t, os.Link(ts.path("key"), ts.path("revoked")))
	s.callClaude().want(http.StatusOK)
}

func TestAmbiguousCredentialsAreNotAssigned(t *testing.T) {
	several := withClaude + codex
	for i := range 300 {
		several += fmt.Sprintf("\n- {name: user%d, profile: claude-oauth, file: key}", i)
	}
	const wantWarning = "has no credential for claude, because there are several (claude, user0, user1, user2, user3, user4, user5, user6 and 293 more)"
	ts := newTestServer(t).start(withClaude + codex)
	open := func(spec string) string {
		return strings.Join(decode[api.OpenedSession](ts.callAPI("POST /v1/sessions", spec)).Warnings, "\n")
	}
	warnings := open(`{"name":"earlier"}`)

	ts.reload(several).want(http.StatusOK, "the session default "+wantWarning, "default_session.credentials")
	ts.wantCredentials("default", "codex")
	assert.Contains(t, open(`{"name":"unnamed"}`), "the session unnamed "+wantWarning, "--credential NAME")
	ts.wantCredentials("unnamed", "codex")
	warnings += open(`{"name":"named","credentials":["user7"]}`) + open(`{"name":"none","credentials":[]}`)
	ts.wantCredentials("named", "user7")
	assert.Contains(t, ts.startupWarnings(several), "the session default "+wantWarning)

	several += "\ndefault_session: {credentials: [user1]}"
	warnings += ts.startupWarnings(several)
	if strings.Contains(warnings, "credential") {
		t.Errorf("warned that %s", warnings)
	}
	ts.start(several).wantCredentials("default", "user1")
	ts.wantCredentials("earlier", "claude", "codex")
}

func TestConfiguredHeadersReplaceBillingHeaders(t *testing.T) {
	ts := newTestServer(t).start("credentials:\n- {name: claude, profile: claude-api-key, file: key, headers: {anthropic-workspace-id: 007, X-Dropped: ''}}")
	ts.HTTPS("api.anthropic.com", func(w http.ResponseWriter, req *http.Request) {
		fmt.Fprint(w, req.Header["Anthropic-Workspace-Id"], req.Header["Anthropic-User-Profile-Id"], req.Header["X-Dropped"])
	})
	s := ts.sandbox("default")
	s.request("POST https://api.anthropic.com/v1/messages", "X-Api-Key: "+s.Env["ANTHROPIC_API_KEY"], "Connection: anthropic-workspace-id",
		"anthropic-workspace-id: theirs", "anthropic-user-profile-id: theirs", "X-Dropped: theirs").want(http.StatusOK, "[007] [] []")
	ts.reload("credentials:\n- {name: claude, profile: claude-api-key, file: key, headers: [a]}").wantProblem(http.StatusUnprocessableEntity, "write names with values")
}
