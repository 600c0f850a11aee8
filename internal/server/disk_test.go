package server_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestASessionThatUsesUpItsShareStopsNoOther(t *testing.T) {
	const (
		rules = "allow: [a.test]\ndeny: [bad.test]\n"
		small = rules + "limits: {disk: 1MiB}"
	)
	ts := newTestServer(t).start(small)
	ts.HTTP("a.test", testnet.TextHandler("hello"))
	ts.callAPI("POST /v1/sessions", `{"name":"flood"}`).want(http.StatusCreated)
	flood, long := ts.sandbox("flood"), strings.Repeat("x", 1000)
	fill := func() {
		transport := &http.Transport{Proxy: http.ProxyURL(assert.Must(url.Parse(ts.sandbox("flood").ProxyURL))(t))}
		for range 1000 {
			send(t, transport, "GET http://bad.test/"+long, "").want(http.StatusForbidden)
		}
		flood.request("GET http://a.test/"+long).want(http.StatusServiceUnavailable, "share of the disk", "limits.disk")
	}

	fill()
	ts.sandbox("default").request("GET http://a.test/").want(http.StatusOK)
	ts.callAPI("GET /readyz", "").want(http.StatusOK)
	ts.start(small)
	flood.request("GET http://a.test/"+long).want(http.StatusServiceUnavailable, "share of the disk")
	if used := decode[api.Session](ts.callAPI("GET /v1/sessions/flood", "")).DiskBytes; used < 1020<<10 || used > 1030<<10 {
		t.Errorf("the session uses %d bytes, want about 1 MiB", used)
	}

	// Deleting its older records lets the session continue, and so does a larger share.
	ts.callAPI("DELETE /v1/sessions/flood/requests", "").wantProblem(http.StatusConflict, "is open")
	ts.callAPI("DELETE /v1/sessions/flood/requests?before="+url.QueryEscape(time.Now().Format(time.RFC3339Nano)), "").want(http.StatusOK)
	flood.request("GET http://a.test/").want(http.StatusOK)
	fill()
	ts.reload(rules).want(http.StatusOK)
	flood.request("GET http://a.test/").want(http.StatusOK)
}

func TestDeletingRecordsKeepsUsageAndOtherSessions(t *testing.T) {
	ts := newTestServer(t).start(withClaude)
	ts.mockClaudeWithUsage()
	ts.callAPI("POST /v1/sessions", `{"name":"build"}`).want(http.StatusCreated)
	for _, name := range []string{"build", "default"} {
		ts.sandbox(name).sendPrompt(`{"model":"mock"}`).want(http.StatusOK)
		assert.Eventually(t, "a complete record", func() bool {
			return strings.Contains(ts.callAPI("GET /v1/sessions/"+name+"/requests", "").body, `"output_tokens":2`)
		})
	}
	ts.callAPI("DELETE /v1/sessions/build", "").want(http.StatusNoContent)
	ts.callAPI("DELETE /v1/sessions/build/requests", "", ts.pageAuthHeader()).wantProblem(http.StatusForbidden)

	before := decode[api.Session](ts.callAPI("GET /v1/sessions/build", ""))
	if deleted := decode[api.Deletion](ts.callAPI("DELETE /v1/sessions/build/requests", "")); deleted.Records == 0 || deleted.Session != before.ID {
		t.Errorf("got %+v, want the records of %s deleted", deleted, before.ID)
	}
	after := decode[api.Session](ts.start(withClaude).callAPI("GET /v1/sessions/build", ""))
	if left := listItems[api.Record](ts, "/v1/sessions/build/requests"); len(left) > 0 || after.DiskBytes != 0 || after.Usage != before.Usage || after.Usage.Output != 2 {
		t.Errorf("got %+v with the records %+v, want only the usage left", after, left)
	}
	ts.callAPI("GET /v1/sessions/default/requests", "").want(http.StatusOK, "api.anthropic.com")
}

func TestModelRequestBodyCountsAgainstTheDiskShare(t *testing.T) {
	ts := newTestServer(t).start("limits: {disk: 1MiB}\n" + withClaude)
	ts.mockClaudeWithUsage()
	prompt := func(size int) response {
		return ts.sandbox("default").sendPrompt(`{"model":"mock","system":"` + strings.Repeat("x", size) + `"}`)
	}
	prompt(1025<<10).want(http.StatusServiceUnavailable, "no room")
	for range 4 { // Each request releases its space again.
		prompt(400 << 10).want(http.StatusOK)
	}
}
