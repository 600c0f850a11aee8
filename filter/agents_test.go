package filter_test

import (
	"encoding/json"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestAFinalRefusalHasTheStatusThatItsClientShowsAtOnce(t *testing.T) {
	r := newRig(t)
	keys := inject.Keyring{{Credential: r.claude, StandIn: inject.NewStandIn()}, {Credential: r.codex, StandIn: inject.NewStandIn()}}
	s := r.open(0, keys)
	source := r.claude.Source().File
	testnet.Check(t, os.Remove(source))

	claudeKey, codexKey := "X-Api-Key: "+string(keys[0].StandIn), "Authorization: Bearer "+string(keys[1].StandIn)
	for i, c := range []struct {
		url, key, client string
		status           int
		reason           filter.Reason
		inJSON           bool
	}{
		{messages, claudeKey, "User-Agent: Anthropic/Go", http.StatusBadGateway, filter.CredentialError, true},
		{messages, claudeKey, "User-Agent: claude-cli/2", http.StatusForbidden, filter.CredentialError, true},
		{responses, codexKey, "User-Agent: OpenAI/Go", http.StatusBadGateway, filter.CredentialError, true},
		{responses, codexKey, "User-Agent: codex_exec/1", http.StatusBadRequest, filter.CredentialError, false},
		{responses, claudeKey, "User-Agent: OpenAI/Go", http.StatusForbidden, filter.ForeignCredential, true},
		{responses, claudeKey, "Originator: an editor", http.StatusBadRequest, filter.ForeignCredential, false},
	} {
		a := s.do(http.MethodPost, c.url, c.key, c.client).wantRefusal(t, c.status, c.reason)
		var shape struct{ Error struct{ Message string } }
		_ = json.Unmarshal([]byte(a.body), &shape)
		if (shape.Error.Message != "") != c.inJSON || a.Header.Get("X-Should-Retry") != "false" || strings.Contains(a.body, source) {
			t.Errorf("%+v got %v %s", c, a.Header, a.body)
		}
		record := r.complete(i + 1)[i]
		if record.Status != c.status || c.reason == filter.CredentialError && !strings.Contains(record.Detail, source) {
			t.Errorf("%+v is recorded as %+v", c, record)
		}
	}
	r.WantSilence()
}

func TestAFailureThatMayPassIsLeftToBeRetried(t *testing.T) {
	r := newRig(t) // in which no name resolves
	s := r.sandboxWith(r.codex)
	a := s.do(http.MethodPost, responses, "Authorization: Bearer "+s.standIn(), "Originator: codex_exec").wantRefusal(t, http.StatusBadGateway, filter.DNSError)
	if a.Header.Get("X-Should-Retry") != "" {
		t.Errorf("headers: %v", a.Header)
	}
}

func TestARecordOfAnUnlistedRouteShowsTheLineToAdd(t *testing.T) {
	r := newRig(t)
	s := r.sandboxWith(r.claude)
	s.do(http.MethodPost, "https://api.anthropic.com/v2/new?secret=1", "X-Api-Key: "+s.standIn())
	s.do(http.MethodPost, "https://api.anthropic.com/api/oauth/claude_cli/create_api_key", "X-Api-Key: "+s.standIn())
	records := r.wantRecords(filter.RouteNotListed, filter.RouteNotListed)
	testnet.WantText(t, records[0].Detail, "credential claude", `routes: ["POST api.anthropic.com/v2/new"]`)
	testnet.WantText(t, records[1].Detail, "hands out a real credential", "cannot allow")
}

func TestASideRequestIsNeitherHeldNorAskedAbout(t *testing.T) {
	const tips = "raw.githubusercontent.com"
	r := newRig(t)
	s := r.open(time.Hour, inject.Keyring{{Credential: r.codex, StandIn: inject.NewStandIn()}})
	for _, host := range []string{"ab.chatgpt.com", "downloads.claude.ai", tips} {
		s.ask("CONNECT "+host+":443").wantRefusal(t, http.StatusForbidden, filter.NotAllowed, "sandstile allow "+host)
	}
	s.wantNothingPending()
	r.WantSilence()

	r.HTTPS("downloads.claude.ai", testnet.Says("a release"))
	s.add("*.claude.ai")
	s.get("https://downloads.claude.ai/").want(t, http.StatusOK, "a release")

	for asker, headers := range map[*sandbox][]string{r.sandboxWith(r.codex): {"User-Agent: curl/8"}, r.sandboxWith(r.claude): nil} {
		if asker.ask("CONNECT "+tips+":443", headers...); len(asker.Rules.Pending()) != 1 {
			t.Errorf("with %q in %s, nobody is asked about %s", headers, asker.Name, tips)
		}
	}
}

func TestAnInspectingSessionKnowsASideRequestByItsPath(t *testing.T) {
	r := newRig(t)
	s := r.sandboxWith(r.codex)
	r.mu.Lock()
	s.Inspect = true
	r.sessions[s.password] = s.Session
	r.mu.Unlock()
	get := func(path string) answer { // after a CONNECT with no header, as from Codex or Python's urllib
		return s.connectTLS("raw.githubusercontent.com").send("GET " + path + " HTTP/1.1\r\nHost: raw.githubusercontent.com\r\n\r\n").answer()
	}
	get("/openai/codex/main/announcement_tip.toml").wantRefusal(t, http.StatusForbidden, filter.NotAllowed, "side traffic")
	s.wantNothingPending()
	get("/a/b").wantRefusal(t, http.StatusForbidden, filter.NotAllowed)
	s.wantPending("READ raw.githubusercontent.com: GET /a/b")
	r.WantSilence()
}
