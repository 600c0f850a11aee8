package server_test

import (
	"crypto/tls"
	"net/http"
	"net/url"
	"slices"
	"testing"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestNewSessionsInspectByDefault(t *testing.T) {
	ts := newTestServer(t).start("")
	ts.callAPI("GET /v1/sessions/default", "").want(http.StatusOK, `"inspect":true`)
	ts.callAPI("POST /v1/sessions", `{"name":"seen"}`).want(http.StatusCreated, `"inspect":true`)
	ts.callAPI("POST /v1/sessions", `{"name":"unseen","inspect":false}`).want(http.StatusCreated, `"inspect":false`)
	ts.openSandbox("sandbox")
	ts.callAPI("GET /v1/sessions/sandbox", "").want(http.StatusOK, `"inspect":true`)

	ts.reload("default_session: {inspect: false}").want(http.StatusOK)
	ts.callAPI("GET /v1/sessions/default", "").want(http.StatusOK, `"inspect":false`)
	ts.start("")
	ts.callAPI("GET /v1/sessions/default", "").want(http.StatusOK, `"inspect":true`)
	ts.callAPI("GET /v1/sessions/unseen", "").want(http.StatusOK, `"inspect":false`)
}

func TestWriteAfterReadGetsANewEntryWithACaution(t *testing.T) {
	ts := newTestServer(t).start("hold: 1h")
	ts.HTTPS("a.test", testnet.TextHandler("hello"))
	s := ts.sandbox("default")
	entry, responseCh := s.startHeldRequest("GET https://a.test/x?secret")
	if entry.Rule != "READ a.test" || entry.Kind != api.PendingHost || entry.Method != http.MethodGet || entry.Path != "/x" || len(entry.Cautions) > 0 {
		t.Errorf("pending: %+v", entry)
	}
	ts.callAPI("POST /v1/pending/"+entry.ID+"/decision", `{"action":"allow","scope":"session"}`).want(http.StatusOK)
	assert.Receive(t, "the read", responseCh).want(http.StatusOK)

	entry, responseCh = s.startHeldRequest("PUT https://a.test/y")
	if entry.Rule != "a.test" || len(entry.Cautions) != 1 || entry.Cautions[0].Kind != api.CautionUpload {
		t.Errorf("pending: %+v", entry)
	}
	ts.callAPI("DELETE /v1/pending/"+entry.ID, "").want(http.StatusNoContent)
	assert.Receive(t, "the write", responseCh).want(http.StatusForbidden)

	ts.callAPI("POST /v1/rules", `{"rule":"READ c.test/app.git/*","action":"allow","scope":"always"}`).want(http.StatusCreated)
	entry, responseCh = s.startHeldRequest("GET https://c.test/app.git/info/refs?service=git-receive-pack")
	if entry.Rule != "GET c.test/app.git/info/refs" || !slices.ContainsFunc(entry.Cautions, func(c api.Caution) bool { return c.Kind == api.CautionUpload }) {
		t.Errorf("pending: %+v", entry)
	}
	ts.callAPI("DELETE /v1/pending/"+entry.ID, "").want(http.StatusNoContent)
	assert.Receive(t, "the push", responseCh).want(http.StatusForbidden)

	entry, responseCh = s.startHeldRequest("GET https://b.test/")
	ts.callAPI("POST /v1/pending/"+entry.ID+"/decision", `{"action":"deny","scope":"session"}`).want(http.StatusOK, `"rule":"b.test"`)
	assert.Receive(t, "the denied read", responseCh).want(http.StatusForbidden, "denied")
}

func TestPinningClientGetsATunnelEntryWithACaution(t *testing.T) {
	ts := newTestServer(t).start("allow: [a.test]\n" + withClaude)
	ts.HTTPS("a.test", testnet.TextHandler("hello"))
	proxy := assert.Must(url.Parse(ts.sandbox("default").ProxyURL))(t)
	pinning := &http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(proxy), TLSClientConfig: &tls.Config{RootCAs: ts.CA.Pool()}, DisableKeepAlives: true}}
	get := func() error {
		res, err := pinning.Do(assert.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, "https://a.test/", nil))(t))
		if err == nil {
			err = res.Body.Close()
		}
		return err
	}

	assert.ErrorContains(t, get(), "unknown authority")
	assert.Eventually(t, "the entry", func() bool { return len(listItems[api.Pending](ts, "/v1/pending")) == 1 })
	entry := listItems[api.Pending](ts, "/v1/pending")[0]
	if entry.Kind != api.PendingTunnel || entry.Rule != "TUNNEL a.test" || len(entry.Cautions) != 1 || entry.Cautions[0].Kind != api.CautionUninspected {
		t.Errorf("pending: %+v", entry)
	}
	ts.callAPI("POST /v1/pending/"+entry.ID+"/decision", `{"action":"allow","scope":"session"}`).want(http.StatusOK)
	ts.start("allow: [a.test]\n" + withClaude)
	proxy.Host = assert.Must(url.Parse(ts.sandbox("default").ProxyURL))(t).Host
	assert.NoError(t, get())

	ts.callAPI("POST /v1/rules", `{"rule":"TUNNEL api.anthropic.com","action":"allow","scope":"always"}`).wantProblem(http.StatusUnprocessableEntity, "not tunnelled")
	ts.reload("allow: [TUNNEL api.example.com]\ncredentials:"+gateway).wantProblem(http.StatusUnprocessableEntity, "not tunnelled")
	ts.reload("default_session: {credentials: [search]}\ncredentials:" + search).want(http.StatusOK)
	ts.callAPI("POST /v1/rules", `{"rule":"TUNNEL api.example.com","action":"allow","scope":"session","session":"default"}`).want(http.StatusCreated, "still inspected")
}
