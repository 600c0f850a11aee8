package filter_test

import (
	"encoding/json"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestRefusedConnectHasReasonInStatusLine(t *testing.T) {
	err := newFixture(t).newSandbox().get("https://new.test/").err
	assert.ErrorContains(t, err, "Forbidden", "sandstile allow new.test --session box1")
}

func TestAptAndPipGetRefusalInStatusLine(t *testing.T) {
	s := newFixture(t).newInspectingSandbox()
	for _, agent := range []string{"User-Agent: Debian APT-HTTP/1.3 (2.6.1)", "User-Agent: pip/23.0.1 {}"} {
		get := func(http1Only bool, url string) response {
			return readResponse(s.newClientFor(http1Only).Do(s.newRequest(http.MethodGet, url, nil, agent))).
				wantStatus(t, http.StatusForbidden, "'READ a.test'")
		}
		for _, url := range []string{"http://a.test/", "https://a.test/"} {
			assert.Contains(t, get(true, url).Status, "(Sandstile: ", "'READ a.test'")
		}
		get(false, "https://a.test/")
	}
}

func TestNpmAndGitLFSGetRefusalInTheirOwnFormat(t *testing.T) {
	s := newFixture(t).newInspectingSandbox()
	assert.Contains(t, s.do(http.MethodGet, "https://a.test/", "User-Agent: npm/11 node/v24").Header.Get("Npm-Notice"), "'READ a.test'")
	s.do(http.MethodGet, "https://a.test/", "Accept: application/vnd.git-lfs+json").
		wantStatus(t, http.StatusForbidden, `{"message":"Sandstile: `)
}

func TestDeniedAnthropicRequestGetsRefusalInAnthropicFormat(t *testing.T) {
	f := newFixture(t)
	s := f.newCredentialSandbox(f.claude, "!*.anthropic.com")
	res := s.do(http.MethodPost, messagesURL, "X-Api-Key: "+s.standIn()).wantRefusal(t, http.StatusForbidden, filter.Denied)
	var apiError struct {
		Type  string
		Error struct{ Type, Message string }
	}
	err := json.Unmarshal([]byte(res.body), &apiError)
	if err != nil || apiError.Type != "error" || apiError.Error.Type != "permission_error" || apiError.Error.Message == "" {
		t.Errorf("got %s, %v", res.body, err)
	}
	f.AssertNoTraffic()
	f.wantRecords(filter.Denied)
}

func TestPermanentRefusalHasStatusThatAgentDoesNotRetry(t *testing.T) {
	f := newFixture(t)
	keys := newKeyring(f.claude, f.codex)
	s := f.openSession(0, keys)
	source := f.claude.Source().File
	assert.NoError(t, os.Remove(source))

	claudeKey := "X-Api-Key: " + string(keys[0].StandIn)
	codexKey := "Authorization: Bearer " + string(keys[1].StandIn)
	for i, c := range []struct {
		url, key, client string
		status           int
		reason           filter.Reason
		inJSON           bool
	}{
		{messagesURL, claudeKey, "User-Agent: Anthropic/Go", http.StatusBadGateway, filter.CredentialError, true},
		{messagesURL, claudeKey, "User-Agent: claude-cli/2", http.StatusForbidden, filter.CredentialError, true},
		{responsesURL, codexKey, "User-Agent: OpenAI/Go", http.StatusBadGateway, filter.CredentialError, true},
		{responsesURL, codexKey, "User-Agent: codex_exec/1", http.StatusBadRequest, filter.CredentialError, false},
		{responsesURL, claudeKey, "User-Agent: OpenAI/Go", http.StatusForbidden, filter.ForeignCredential, true},
		{responsesURL, claudeKey, "Originator: an editor", http.StatusBadRequest, filter.ForeignCredential, false},
	} {
		res := s.do(http.MethodPost, c.url, c.key, c.client).wantRefusal(t, c.status, c.reason)
		var apiError struct{ Error struct{ Message string } }
		_ = json.Unmarshal([]byte(res.body), &apiError)
		if (apiError.Error.Message != "") != c.inJSON || res.Header.Get("X-Should-Retry") != "false" || strings.Contains(res.body, source) {
			t.Errorf("%+v got %v %s", c, res.Header, res.body)
		}
		record := f.waitForRecords(i + 1)[i]
		if record.Status != c.status || c.reason == filter.CredentialError && !strings.Contains(record.Detail, source) {
			t.Errorf("%+v is recorded as %+v", c, record)
		}
	}
	f.AssertNoTraffic()
}

func TestTemporaryFailureAllowsRetry(t *testing.T) {
	f := newFixture(t) // No name resolves on this network.
	s := f.newCredentialSandbox(f.codex)
	res := s.do(http.MethodPost, responsesURL, "Authorization: Bearer "+s.standIn(), "Originator: codex_exec").
		wantRefusal(t, http.StatusBadGateway, filter.DNSError)
	if res.Header.Get("X-Should-Retry") != "" {
		t.Errorf("headers: %v", res.Header)
	}
}

func TestClientErrorsGet400AndOriginErrorsGet502(t *testing.T) {
	f := newFixture(t)
	f.HTTP("example.com", func(_ http.ResponseWriter, req *http.Request) { _, _ = io.ReadAll(req.Body) })
	f.TCP("example.com", 81, func(conn *net.TCPConn) {
		_, _ = conn.Read(make([]byte, 4096))
		_, _ = io.WriteString(conn, "HTTP/1.1 099 Low\r\nContent-Length: 0\r\n\r\n")
	})
	s := f.newSandbox("example.com:*")
	s.doRaw("GET https://example.com/", "Connection: Upgrade", "Upgrade: é").wantRefusal(t, http.StatusBadRequest, filter.Malformed)
	s.dial().send(s.formatRequest("POST http://example.com/", "Transfer-Encoding: chunked")+"zz\r\n").response().
		wantRefusal(t, http.StatusBadRequest, filter.Malformed)
	s.doRaw("GET http://example.com:81/").wantRefusal(t, http.StatusBadGateway, filter.Cut)
}
