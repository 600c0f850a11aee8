package filter_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

var explainedRules = []string{"example.com", "!bad.test", "GET docs.test/pub/*", "example.com:22"}

func TestExplainSendsNothingAndSaysWhatThenHappens(t *testing.T) {
	for _, text := range []string{
		"GET https://example.com/a/../b", "GET http://Example.com./", "GET https://bad.test/", "GET https://new.test/", "GET http://new.test:8080/",
		"GET https://docs.test/pub/x", "PUT https://docs.test/pub/x", "GET http://docs.test/other", "GET https://docs.test/pub/../x",
		"GET http://169.254.169.254/", "GET https://downloads.claude.ai/", "POST https://api.openai.com/v1/responses",
		"POST " + messages, "POST https://api.anthropic.com/v1/files", "POST http://api.anthropic.com/v1/messages", "GET https://api.anthropic.com/api/web/domain_info",
	} {
		t.Run(text, func(t *testing.T) {
			r := newRig(t)
			s := r.sandboxWith(r.claude, explainedRules...)
			method, url, _ := strings.Cut(text, " ")
			got := r.filter.Explain(t.Context(), s.Session, method, url)
			r.WantSilence()
			r.wantRecords()
			s.wantNothingPending()

			for _, host := range []string{"example.com", "docs.test", anthropic} {
				r.HTTP(host, testnet.Says(""))
				r.HTTPS(host, testnet.Says(""))
			}
			s.do(method, url, "X-Api-Key: "+s.standIn())
			want := r.complete(1)[0]
			if want.NeededRule != "" { // the hold is zero
				want.Outcome, want.Reason = filter.Pending, ""
			}
			facts := func(r filter.Record) string {
				return fmt.Sprintf("%s %s %s:%d%s: %s %q by %q, needs %q, with %q", r.Kind, r.Method, r.Host, r.Port, r.Path, r.Outcome, r.Reason, r.Rule, r.NeededRule, r.Credential)
			}
			if facts(got) != facts(want) {
				t.Errorf("explained as %s\nbut recorded as %s", facts(got), facts(want))
			}
		})
	}
}

func TestExplainKnowsTunnelsAndWebSockets(t *testing.T) {
	r := newRig(t)
	s := r.sandboxWith(r.codex, explainedRules...)
	for request, want := range map[[2]string]string{
		{http.MethodGet, "example.com:22"}:       "allowed tunnel example.com:22",
		{http.MethodGet, "example.com:23"}:       "pending tunnel example.com:23",
		{http.MethodGet, "docs.test"}:            "allowed intercepted ",
		{"WEBSOCKET", "https://docs.test/pub/x"}: "pending intercepted WEBSOCKET docs.test/pub/x",
		{"WEBSOCKET", responses}:                 "allowed intercepted codex",
		{http.MethodGet, "ftp://example.com/"}:   "refused http ",
	} {
		if got := r.filter.Explain(t.Context(), s.Session, request[0], request[1]); fmt.Sprint(got.Outcome, " ", got.Kind, " ", got.Rule, got.NeededRule, got.Credential) != want {
			t.Errorf("%s: got %+v, want %s", request, got, want)
		}
	}
}
