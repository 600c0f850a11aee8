package server_test

import (
	"bytes"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestSessionLifecycle(t *testing.T) {
	ts := newTestServer(t).start(withClaude + codex + search)
	opened := decode[api.OpenedSession](ts.callAPI("POST /v1/sessions", `{"name":"work","allow":["*.github.io"],"hold":"2d"}`).
		want(http.StatusCreated, `"kind":"proxy"`, `"state":"open"`, `"hold":"2d"`, `"credentials":["claude","codex"]`, "anyone can host", "proxy_url"))
	if !strings.HasPrefix(opened.ID, "s_") || len(opened.StandIns) != 2 {
		t.Errorf("opened %+v", opened)
	}
	ts.callAPI("POST /v1/sessions", `{"name":"work"}`).wantProblem(http.StatusConflict, "open already")
	ts.callAPI("POST /v1/sessions", `{"name":"bare","credentials":[]}`).want(http.StatusCreated, `"stand_ins":{}`)

	password := opened.ProxyURL[strings.LastIndex(opened.ProxyURL, "work:")+5 : strings.Index(opened.ProxyURL, "@")]
	for _, path := range []string{"", "/work", "/" + opened.ID} {
		if body := ts.callAPI("GET /v1/sessions"+path, "").want(http.StatusOK, opened.ID).body; strings.Contains(body, password) || strings.Contains(body, "sandstile_") {
			t.Errorf("a secret is shown: %s", body)
		}
	}

	ts.sandbox("work").request("GET http://a.localhost/").want(http.StatusForbidden)
	ts.callAPI("DELETE /v1/sessions/work", "").want(http.StatusNoContent)
	ts.callAPI("GET /v1/sessions/work", "").want(http.StatusOK, `"state":"ended"`)
	ts.callAPI("GET /v1/sessions/work/requests", "").want(http.StatusOK, "a.localhost")
	ts.callAPI("GET /v1/rules", "").want(http.StatusOK, `"items":[]`)
	ts.callAPI("DELETE /v1/sessions/work", "").wantProblem(http.StatusNotFound, "has ended")
	ts.callAPI("GET /v1/sessions/work/environment", "").wantProblem(http.StatusNotFound, "has ended")

	ts.callAPI("POST /v1/sessions", `{"name":"work"}`).want(http.StatusCreated)
	ts.callAPI("GET /v1/sessions/work/requests", "").want(http.StatusOK, `"items":[]`)
	ts.callAPI("GET /v1/sessions/"+opened.ID+"/requests", "").want(http.StatusOK, "a.localhost")
}

func TestBadCallsNameTheCauseAndChangeNothing(t *testing.T) {
	ts := newTestServer(t).start("deny: [bad.test]\n" + withClaude)
	before := ts.callAPI("GET /v1/sessions", "").body + ts.callAPI("GET /v1/rules", "").body
	const invalid = http.StatusUnprocessableEntity
	for _, c := range []struct {
		request, body string
		status        int
		want          string
	}{
		{"POST /v1/sessions", `{"name":"Work"}`, invalid, "lower-case"},
		{"POST /v1/sessions", `{"name":"s_x"}`, invalid, "cannot name"},
		{"POST /v1/sessions", `{"name":"a","allow":["a.test","localhost:3002"]}`, invalid, "inside the sandbox"},
		{"POST /v1/sessions", `{"name":"a","allow":["bad.test"]}`, http.StatusConflict, "deny rule bad.test"},
		{"POST /v1/sessions", `{"name":"a","credentials":["github"]}`, invalid, "serve has claude"},
		{"POST /v1/sessions", `{"name":"a","hold":"soon"}`, invalid, "no duration"},
		{"POST /v1/sessions", `{"name":"a","alow":[]}`, invalid, "alow"},
		{"POST /v1/sessions", `{"name":`, http.StatusBadRequest, ""},
		{"POST /v1/sessions", `{"name":"` + strings.Repeat("a", 1<<20) + `"}`, http.StatusRequestEntityTooLarge, ""},
		{"POST /v1/rules", `{"rule":"*.com","action":"allow","scope":"always"}`, invalid, "every domain"},
		{"POST /v1/rules", `{"rule":"a.test","action":"permit","scope":"always"}`, invalid, "action"},
		{"POST /v1/rules", `{"rule":"a.test","action":"deny","Action":"block","scope":"always"}`, invalid, "action"},
		{"POST /v1/rules", `{"rule":"a.test","action":"allow","scope":"session"}`, invalid, "name a session"},
		{"POST /v1/rules", `{"rule":"a.test","action":"allow","scope":"always","session":"default"}`, invalid, "name a session"},
		{"POST /v1/rules", `{"rule":"a.test","action":"allow","scope":"session","session":"nobody"}`, http.StatusNotFound, "no session"},
		{"POST /v1/rules", `{"rule":"bad.test:22","action":"allow","scope":"session","session":"default"}`, http.StatusConflict, "deny rule"},
		{"DELETE /v1/rules/" + listItems[api.Rule](ts, "/v1/rules")[0].ID, "", http.StatusConflict, "from the configuration"},
		{"DELETE /v1/rules/r_none", "", http.StatusNotFound, "no rule"},
		{"POST /v1/pending/p_none/decision", `{"action":"allow","scope":"always"}`, http.StatusNotFound, "no pending entry"},
		{"DELETE /v1/pending/p_none", "", http.StatusNotFound, "no pending entry"},
		{"GET /v1/events?session=nobody", "", http.StatusNotFound, "no session"},
		{"GET /v1/sessions/default/requests?limit=1001", "", invalid, "limit"},
		{"GET /v1/sessions/default/requests?cursor=x", "", invalid, "cursor"},
		{"GET /v1/sessions/default/requests?outcom=blocked", "", invalid, "outcom"},
		{"GET /v1/sessions/default/environment?proxy=no-port", "", invalid, "host:port"},
		{"GET /v1/sessions/default/environment?home=relative", "", invalid, "absolute"},
		{"GET /v1/nothing", "", http.StatusNotFound, "openapi.json"},
		{"PUT /v1/rules", "", http.StatusMethodNotAllowed, "GET and POST"},
	} {
		t.Log(c.request)
		ts.callAPI(c.request, c.body).wantProblem(c.status, c.want)
	}
	if diff := cmp.Diff(before, ts.callAPI("GET /v1/sessions", "").body+ts.callAPI("GET /v1/rules", "").body); diff != "" {
		t.Errorf("(-before +after):\n%s", diff)
	}
}

func TestEnvironmentForARemoteSandbox(t *testing.T) {
	t.Setenv("TEST_CLAUDE_KEY", realKey)
	ts := newTestServer(t).start("credentials:\n- {name: claude, profile: claude-api-key, env: TEST_CLAUDE_KEY}" + codex)
	e := decode[environment.Environment](ts.callAPI("GET /v1/sessions/default/environment?proxy=sidecar:3128&home=/home/agent", ""))
	for name, want := range map[string]string{
		"https_proxy": "@sidecar:3128", "HTTP_PROXY": "http://default:", "no_proxy": "localhost,127.0.0.1,::1", "ANTHROPIC_API_KEY": "sandstile_",
		"SSL_CERT_FILE": "/home/agent/.sandstile/bundle.pem", "CODEX_CA_CERTIFICATE": "/home/agent/.sandstile/ca.pem",
		"JAVA_TOOL_OPTIONS": " -Dhttps.proxyHost=sidecar -Dhttps.proxyPort=3128 ", "APT_CONFIG": "/home/agent/.sandstile/sandstile-apt.conf",
		"DENO_CERT": "/home/agent/.sandstile/bundle.pem", "MAMBA_SSL_VERIFY": "/home/agent/.sandstile/bundle.pem",
	} {
		assert.Contains(t, e.Env[name], want)
	}
	ca := ts.callAPI("GET /v1/ca.pem", "").want(http.StatusOK, "BEGIN CERTIFICATE").body
	assert.Contains(t, e.Files[".sandstile/bundle.pem"], ca, string(ts.CA.PEM()))
	assert.Contains(t, e.Files[".sandstile/sandstile-wgetrc"], "= /home/agent/.sandstile/bundle.pem\n")
	root, _ := pem.Decode([]byte(ca))
	if !bytes.Contains(e.BinaryFiles[".sandstile/bundle.p12"], root.Bytes) {
		t.Error("Java's trust store did not arrive with the CA in it")
	}
	if !bytes.Contains(e.BinaryFiles[".pki/nssdb/cert9.db"], root.Bytes) {
		t.Error("Chromium's database did not arrive with the CA in it")
	}
	assert.Contains(t, e.Files[".sandstile/sandstile-apt.conf"], "CaInfo /home/agent/.sandstile/bundle.pem;")
	ts.callAPI("POST /v1/sessions", `{"name":"tunnels","inspect":false}`).want(http.StatusCreated)
	if settings, ok := decode[environment.Environment](ts.callAPI("GET /v1/sessions/tunnels/environment", "")).Env["APT_CONFIG"]; ok {
		t.Errorf("apt gets %s in place of its own roots, in a session that does not inspect", settings)
	}
	assert.Contains(t, e.Files[".codex/auth.json"], string(e.StandIns["codex"]))
	want := strings.Fields("ANTHROPIC_AUTH_TOKEN CLAUDE_CODE_OAUTH_TOKEN CLAUDE_CONFIG_DIR CODEX_HOME GEMINI_CLI_HOME SANDSTILE_ADMIN_TOKEN SANDSTILE_ADMIN_URL TEST_CLAUDE_KEY")
	if slices.ContainsFunc(want, func(name string) bool { return !slices.Contains(e.Unset, name) }) || e.Files[".sandstile/ca.pem"] != ca {
		t.Errorf("got %q to unset, want %q; the CA file is %q", e.Unset, want, e.Files[".sandstile/ca.pem"])
	}
}

func TestDecisionsSettleHeldRequestsInTheirScope(t *testing.T) {
	ts := newTestServer(t).start("hold: 1h")
	ts.HTTP("a.test", testnet.TextHandler("hello"))
	ts.callAPI("POST /v1/sessions", `{"name":"other"}`).want(http.StatusCreated)
	ts.callAPI("POST /v1/sessions", `{"name":"third"}`).want(http.StatusCreated)
	decide := func(entry api.Pending, action, scope string) response {
		return ts.callAPI("POST /v1/pending/"+entry.ID+"/decision", fmt.Sprintf(`{"action":%q,"scope":%q}`, action, scope))
	}
	first, firstResponse := ts.sandbox("default").startHeldRequest("GET http://a.test/")
	second, secondResponse := ts.sandbox("other").startHeldRequest("GET http://a.test/")
	_, thirdResponse := ts.sandbox("third").startHeldRequest("GET http://a.test/")
	ts.callAPI("GET /v1/pending?session=other", "").want(http.StatusOK, `"items":[{"id":"`+second.ID, `"kind":"host"`, `"rule":"READ a.test"`, `"port":80,"method":"GET","path":"/"`, `"count":1`)
	ts.callAPI("GET /metrics", "").want(http.StatusOK, "sandstile_pending_decisions 3")

	decide(first, "allow", "session").want(http.StatusOK, `"rule":"READ a.test"`, `"session":"`+first.Session, `"source":"decision"`)
	assert.Receive(t, "the first", firstResponse).want(http.StatusOK)
	decide(first, "deny", "always").wantProblem(http.StatusNotFound)
	if left := listItems[api.Pending](ts, "/v1/pending"); len(left) != 2 || len(listItems[api.Rule](ts, "/v1/rules?session=other")) != 0 {
		t.Errorf("a decision for one session touched the others: %+v", left)
	}
	always := decode[api.Rule](decide(second, "allow", "always"))
	assert.Receive(t, "the second", secondResponse).want(http.StatusOK)
	assert.Receive(t, "the third", thirdResponse).want(http.StatusOK)
	ts.callAPI("POST /v1/rules", `{"rule":"read A.test.","action":"allow","scope":"always"}`).want(http.StatusCreated, always.ID, `"existed":true`)

	entry, responseCh := ts.sandbox("default").startHeldRequest("GET http://b.test:8080/")
	decide(entry, "deny", "session").want(http.StatusOK, `"rule":"b.test:8080"`)
	assert.Receive(t, "the denied", responseCh).want(http.StatusForbidden, "denied")
	entry, responseCh = ts.sandbox("default").startHeldRequest("GET http://c.test/")
	ts.callAPI("DELETE /v1/pending/"+entry.ID, "").want(http.StatusNoContent)
	assert.Receive(t, "the dismissed", responseCh).want(http.StatusForbidden, "dismissed")
	ts.callAPI("GET /v1/pending", "").want(http.StatusOK, `"items":[]`)
}

func TestNetworkListPagesAndFilters(t *testing.T) {
	ts := newTestServer(t).start("allow: [a.test]")
	ts.HTTP("a.test", testnet.TextHandler("hello"))
	for i, host := range []string{"a.test", "b.test", "a.test", "localhost", "a.test", "b.test"} {
		ts.sandbox("default").request(fmt.Sprintf("GET http://%s/%d?token=secret", host, i))
	}
	for query, want := range map[string]string{
		"limit=2":                        "/5/4 /3/2 /1/0 ",
		"limit=4&order=oldest":           "/0/1/2/3 /4/5 ",
		"limit=2&host=A.test.":           "/4/2 /0 ",
		"outcome=blocked":                "/5/1 ",
		"outcome=allowed&host=localhost": " ",
	} {
		got := ""
		for page := (api.Page[api.Record]{}); got == "" || page.Next != ""; got += " " {
			page = decode[api.Page[api.Record]](ts.callAPI("GET /v1/sessions/default/requests?"+query+"&cursor="+page.Next, ""))
			for _, record := range page.Items {
				got += record.Path
			}
		}
		if got != want {
			t.Errorf("%s gives %q, want %q", query, got, want)
		}
	}

	record := listItems[map[string]json.RawMessage](ts, "/v1/sessions/default/requests")[0]
	for field := range strings.FieldsSeq("id session time kind method host port path address outcome reason rule credential status bytes_sent bytes_received duration_ms") {
		if record[field] == nil {
			t.Errorf("a record lacks %s", field)
		}
	}
}

func TestMetricsHaveThePrefixAndNoTextFromSandboxes(t *testing.T) {
	ts := newTestServer(t).start("metrics: 127.0.0.1:0")
	ts.sandbox("default").request("GET http://chosen.test/chosen")
	open := func(path string) response {
		return send(t, &http.Transport{}, "GET http://"+ts.server.Metrics+path, "")
	}
	text := open("/metrics").want(http.StatusOK, `sandstile_requests_total{kind="http",outcome="blocked",reason="not_allowed"} 1`).body
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(line, "#") && (!strings.HasPrefix(line, "sandstile_") || strings.Contains(line, "chosen") || strings.Contains(line, "default")) {
			t.Errorf("got %s", line)
		}
	}
	open("/healthz").want(http.StatusOK)
	open("/v1/sessions").want(http.StatusNotFound)
}
