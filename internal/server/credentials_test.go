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
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// logOfAStart starts serve and stops it again, and returns its warnings.
func (r *rig) logOfAStart(settings string) string {
	r.stop()
	core, logs := observer.New(zap.WarnLevel)
	options := r.options(settings)
	options.Logger = zap.New(core)
	testnet.Check(r.t, testnet.Must(server.Start(r.t.Context(), options))(r.t).Shutdown(r.t.Context()))
	return fmt.Sprint(logs.All())
}

func (r *rig) wantCredentialsOf(name string, want ...string) {
	r.t.Helper()
	got := decode[api.Session](r.call("GET /v1/sessions/"+name, "")).Credentials
	if standIns := r.sandbox(name).StandIns; !slices.Equal(got, want) || len(standIns) != len(want) {
		r.t.Errorf("%s has %q and the stand-ins %v, want %q", name, got, standIns, want)
	}
}

func TestASourceThatGivesNoTokenFailsOnlyItsCredential(t *testing.T) {
	const settings = "credentials:\n- {name: claude, profile: claude-api-key, file: revoked}" + codex +
		"\n- {name: unset, host: a.test, header: X-Key, routes: [a.test], env: NOT_SET_ANYWHERE}" +
		"\n- {name: uninstalled, host: b.test, header: X-Key, routes: [b.test], command: [./not-there]}"
	warnings := []string{"failed", "revoked cannot be read", "NOT_SET_ANYWHERE is not set", "not-there cannot be run"}
	r := newRig(t)
	r.serveClaude()
	testnet.WantText(t, r.logOfAStart(settings), warnings...)
	_, err := server.Check(t.Context(), r.options(settings).Config)
	testnet.WantError(t, err, `credential "claude"`, "revoked cannot be read")

	r.start("").reload(settings).want(http.StatusOK, warnings...)
	var healths []string
	for _, c := range list[api.Credential](r.start(settings), "/v1/credentials") {
		healths = append(healths, string(c.Health))
	}
	testnet.WantText(t, strings.Join(healths, " "), "failed ok failed failed")
	s := r.sandbox("default")
	s.askClaude().want(http.StatusBadGateway, "cannot be read from its source")

	testnet.Check(t, os.Link(r.path("key"), r.path("revoked")))
	s.askClaude().want(http.StatusOK)
}

func TestASessionThatNamesNoCredentialGetsNoneOfSeveralForOneAgent(t *testing.T) {
	several := withClaude + codex
	for i := range 300 {
		several += fmt.Sprintf("\n- {name: user%d, profile: claude-oauth, file: key}", i)
	}
	const told = "has no credential for claude, because there are several (claude, user0, user1, user2, user3, user4, user5, user6 and 293 more)"
	r := newRig(t).start(withClaude + codex)
	open := func(spec string) string {
		return strings.Join(decode[api.OpenedSession](r.call("POST /v1/sessions", spec)).Warnings, "\n")
	}
	silent := open(`{"name":"earlier"}`)

	r.reload(several).want(http.StatusOK, "the session default "+told, "default_session.credentials")
	r.wantCredentialsOf("default", "codex")
	testnet.WantText(t, open(`{"name":"unnamed"}`), "the session unnamed "+told, "--credential NAME")
	r.wantCredentialsOf("unnamed", "codex")
	silent += open(`{"name":"named","credentials":["user7"]}`) + open(`{"name":"none","credentials":[]}`)
	r.wantCredentialsOf("named", "user7")
	testnet.WantText(t, r.logOfAStart(several), "the session default "+told)

	several += "\ndefault_session: {credentials: [user1]}"
	if silent += r.logOfAStart(several); strings.Contains(silent, "credential") {
		t.Errorf("warned that %s", silent)
	}
	r.start(several).wantCredentialsOf("default", "user1")
	r.wantCredentialsOf("earlier", "claude", "codex")
}

func TestTheConfigurationSaysWhoIsBilled(t *testing.T) {
	r := newRig(t).start("credentials:\n- {name: claude, profile: claude-api-key, file: key, headers: {anthropic-workspace-id: 007, X-Dropped: ''}}")
	r.HTTPS("api.anthropic.com", func(w http.ResponseWriter, req *http.Request) {
		fmt.Fprint(w, req.Header["Anthropic-Workspace-Id"], req.Header["Anthropic-User-Profile-Id"], req.Header["X-Dropped"])
	})
	s := r.sandbox("default")
	s.do("POST https://api.anthropic.com/v1/messages", "X-Api-Key: "+s.Env["ANTHROPIC_API_KEY"], "Connection: anthropic-workspace-id",
		"anthropic-workspace-id: theirs", "anthropic-user-profile-id: theirs", "X-Dropped: theirs").want(http.StatusOK, "[007] [] []")
	r.reload("credentials:\n- {name: claude, profile: claude-api-key, file: key, headers: [a]}").wantProblem(http.StatusUnprocessableEntity, "write names with values")
}
