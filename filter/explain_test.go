package filter_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

var explainRules = []string{"example.com", "!bad.test", "GET docs.test/pub/*", "example.com:22"}

func TestExplainPredictsRecordAndSendsNothing(t *testing.T) {
	for _, text := range []string{
		"GET https://example.com/a/../b", "GET http://Example.com./", "GET https://bad.test/",
		"GET https://new.test/", "GET http://new.test:8080/",
		"GET https://docs.test/pub/x", "PUT https://docs.test/pub/x", "GET http://docs.test/other", "GET https://docs.test/pub/../x",
		"GET http://169.254.169.254/", "GET https://downloads.claude.ai/", "POST https://api.openai.com/v1/responses",
		"POST " + messagesURL,
		"POST https://api.anthropic.com/v1/files",
		"POST http://api.anthropic.com/v1/messages",
		"GET https://api.anthropic.com/api/web/domain_info",
	} {
		t.Run(text, func(t *testing.T) {
			f := newFixture(t)
			s := f.newCredentialSandbox(f.claude, explainRules...)
			method, url, _ := strings.Cut(text, " ")
			got := f.filter.Explain(t.Context(), s.Session, method, url)
			f.AssertNoTraffic()
			f.wantRecords()
			s.wantNothingPending()

			for _, host := range []string{"example.com", "docs.test", anthropicHost} {
				f.HTTP(host, testnet.TextHandler(""))
				f.HTTPS(host, testnet.TextHandler(""))
			}
			s.do(method, url, "X-Api-Key: "+s.standIn())
			want := f.waitForRecords(1)[0]
			// This session holds nothing, so it refuses what Explain calls pending.
			if want.NeededRule != "" {
				want.Outcome = filter.Pending
				want.Reason = ""
			}
			summarize := func(r filter.Record) string {
				return fmt.Sprintf("%s %s %s:%d%s: %s %q by %q, needs %q, with %q",
					r.Kind, r.Method, r.Host, r.Port, r.Path, r.Outcome, r.Reason, r.Rule, r.NeededRule, r.Credential)
			}
			if summarize(got) != summarize(want) {
				t.Errorf("explained as %s\nbut recorded as %s", summarize(got), summarize(want))
			}
		})
	}
}

func TestExplainCoversTunnelsAndWebSockets(t *testing.T) {
	f := newFixture(t)
	s := f.newCredentialSandbox(f.codex, explainRules...)
	for request, want := range map[struct{ method, target string }]string{
		{http.MethodGet, "example.com:22"}:       "allowed tunnel example.com:22",
		{http.MethodGet, "example.com:23"}:       "pending tunnel example.com:23",
		{http.MethodGet, "docs.test"}:            "allowed intercepted ",
		{"WEBSOCKET", "https://docs.test/pub/x"}: "pending intercepted WEBSOCKET docs.test/pub/x",
		{"WEBSOCKET", responsesURL}:              "allowed intercepted codex",
		{http.MethodGet, "ftp://example.com/"}:   "refused http ",
	} {
		got := f.filter.Explain(t.Context(), s.Session, request.method, request.target)
		if fmt.Sprint(got.Outcome, " ", got.Kind, " ", got.Rule, got.NeededRule, got.Credential) != want {
			t.Errorf("%s: got %+v, want %s", request, got, want)
		}
	}
}
