package server_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestASessionThatUsesUpItsShareStopsNoOther(t *testing.T) {
	const (
		rules = "allow: [a.test]\ndeny: [bad.test]\n"
		small = rules + "limits: {disk: 1MiB}"
	)
	r := newRig(t).start(small)
	r.HTTP("a.test", testnet.Says("hello"))
	r.call("POST /v1/sessions", `{"name":"flood"}`).want(http.StatusCreated)
	flood, long := r.sandbox("flood"), strings.Repeat("x", 1000)
	fill := func() {
		transport := &http.Transport{Proxy: http.ProxyURL(testnet.Must(url.Parse(r.sandbox("flood").ProxyURL))(t))}
		for range 1000 {
			send(t, transport, "GET http://bad.test/"+long, "").want(http.StatusForbidden)
		}
		flood.do("GET http://a.test/"+long).want(http.StatusServiceUnavailable, "share of the disk", "limits.disk")
	}

	fill()
	r.sandbox("default").do("GET http://a.test/").want(http.StatusOK)
	r.call("GET /readyz", "").want(http.StatusOK)
	r.start(small)
	flood.do("GET http://a.test/"+long).want(http.StatusServiceUnavailable, "share of the disk")
	if used := decode[api.Session](r.call("GET /v1/sessions/flood", "")).DiskBytes; used < 1020<<10 || used > 1030<<10 {
		t.Errorf("the session uses %d bytes, want about 1 MiB", used)
	}

	// Deleting its older records lets it go on, and so does a larger share.
	r.call("DELETE /v1/sessions/flood/requests", "").wantProblem(http.StatusConflict, "is open")
	r.call("DELETE /v1/sessions/flood/requests?before="+url.QueryEscape(time.Now().Format(time.RFC3339Nano)), "").want(http.StatusOK)
	flood.do("GET http://a.test/").want(http.StatusOK)
	fill()
	r.reload(rules).want(http.StatusOK)
	flood.do("GET http://a.test/").want(http.StatusOK)
}

func TestDeletingAnEndedSessionsRecordsKeepsItsUsageAndTheOthersRecords(t *testing.T) {
	r := newRig(t).start(withClaude)
	r.serveTenTokens()
	r.call("POST /v1/sessions", `{"name":"build"}`).want(http.StatusCreated)
	for _, name := range []string{"build", "default"} {
		r.sandbox(name).prompt(`{"model":"mock"}`).want(http.StatusOK)
		testnet.Eventually(t, "a complete record", func() bool {
			return strings.Contains(r.call("GET /v1/sessions/"+name+"/requests", "").body, `"output_tokens":2`)
		})
	}
	r.call("DELETE /v1/sessions/build", "").want(http.StatusNoContent)
	r.call("DELETE /v1/sessions/build/requests", "", r.asPage()).wantProblem(http.StatusForbidden)

	before := decode[api.Session](r.call("GET /v1/sessions/build", ""))
	if deleted := decode[api.Deletion](r.call("DELETE /v1/sessions/build/requests", "")); deleted.Records == 0 || deleted.Session != before.ID {
		t.Errorf("got %+v, want the records of %s deleted", deleted, before.ID)
	}
	after := decode[api.Session](r.start(withClaude).call("GET /v1/sessions/build", ""))
	if left := list[api.Record](r, "/v1/sessions/build/requests"); len(left) > 0 || after.DiskBytes != 0 || after.Usage != before.Usage || after.Usage.Output != 2 {
		t.Errorf("got %+v with the records %+v, want only the usage left", after, left)
	}
	r.call("GET /v1/sessions/default/requests", "").want(http.StatusOK, "api.anthropic.com")
}

func TestAModelRequestsBodyCountsAgainstTheShare(t *testing.T) {
	r := newRig(t).start("limits: {disk: 1MiB}\n" + withClaude)
	r.serveTenTokens()
	prompt := func(size int) answer {
		return r.sandbox("default").prompt(`{"model":"mock","system":"` + strings.Repeat("x", size) + `"}`)
	}
	prompt(1025<<10).want(http.StatusServiceUnavailable, "no room")
	for range 4 { // each of which gives its room back
		prompt(400 << 10).want(http.StatusOK)
	}
}
