package filter_test

import (
	"bytes"
	"io"
	"mime/multipart"
	"net/http"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

const gateway = "https://gateway.test"

// boxWith opens a session with one credential, whose host gives the same reply to all.
func boxWith(t *testing.T, d inject.Definition, host, reply string) *modelBox {
	r := newRig(t)
	t.Setenv("BOX_KEY", realKey)
	d.Name, d.Source.Env = "mine", "BOX_KEY"
	key := inject.Key{Credential: testnet.Must(inject.Load(t.Context(), d))(t), StandIn: inject.NewStandIn()}
	s := &modelBox{sandbox: r.open(0, inject.Keyring{key}, "!denied.test")}
	r.HTTPS(host, func(w http.ResponseWriter, req *http.Request) {
		s.received.Add(1)
		_, _ = io.Copy(io.Discard, req.Body)
		_, _ = io.WriteString(w, reply)
	})
	return s
}

func newGatewayBox(t *testing.T, reply string) *modelBox {
	d := inject.Definition{Host: "gateway.test", Header: "Authorization", Format: "Bearer {}", Routes: []string{"gateway.test/*"}}
	return boxWith(t, d, "gateway.test", reply)
}

func TestAModelsRouteIsReadOnAnyCredentialsHost(t *testing.T) {
	s := newGatewayBox(t, "")
	const mcp = `{"mcp_servers":[{"type":"url","url":"https://denied.test/"}]}`
	for _, path := range []string{
		"/v1/messages", "/anthropic/v1/messages?beta=true", "/v1/messages/count_tokens", "/v1/messages/batches", "/responses", "/openai/v1/responses/compact",
		"/openai/deployments/d/chat/completions", "/v1/images/edits", "/v1/moderations",
		"/V1/Messages", "/v1/messages/", "/v1//messages", "/v1/%6Dessages", "/v1%2Fmessages", "/v1/%256Dessages", "/v1;a/messages;b", "/v1/messages;a/b",
		"/v1/messages.json", "/v1/messages%20", "/v1/messages%3Fa", "/v1/me%C5%BFsages", "/100%25/v1/messages",
	} {
		if got := s.post(gateway+path, mcp); got.StatusCode != http.StatusForbidden || !strings.Contains(got.body, "denied.test:443 is denied") {
			t.Errorf("%s got %d %s", path, got.StatusCode, got.body)
		}
	}
	s.post(gateway+"/v1/messages", webSearch).wantRefusal(t, http.StatusForbidden, filter.NotAllowed, `{"type":"error"`, "tool:web_search")
	s.post(gateway+"/v1/alpha/search", "{}").wantRefusal(t, http.StatusForbidden, filter.NotAllowed, "tool:web_search")
	s.wantReceived(0)

	for _, path := range []string{"/v1/notes", "/forms/1/responses/2/notes", "/autoresponses", "/v2/messages", "/100%25"} {
		s.post(gateway+path, "no JSON").want(t, http.StatusOK)
	}
}

func TestABudgetHoldsThroughAGateway(t *testing.T) {
	for path, reply := range map[string]string{
		"/v1/messages":         messageStart + messageEnd,
		"/v1/responses":        strings.Replace(completed, `"output_tokens":7`, `"output_tokens":127`, 1),
		"/v1/chat/completions": `{"id":"c","usage":{"prompt_tokens":131,"completion_tokens":7}}`,
	} {
		s := newGatewayBox(t, reply)
		s.Account.SetBudget(new(int64(100)))
		s.post(gateway+path, "{}").want(t, http.StatusOK)
		s.post(gateway+path, "{}").wantRefusal(t, http.StatusServiceUnavailable, filter.Limit, "138 of 100")
		s.post(gateway+"/base/v1/messages/count_tokens", "{}").want(t, http.StatusOK)
	}
}

func TestOpenAIsImageAndModerationRoutesAreRead(t *testing.T) {
	const base = "https://" + openAI + "/v1"
	d := inject.Definition{Profile: "codex-api-key", Routes: []string{"POST " + openAI + "/v1/*"}}
	s := boxWith(t, d, openAI, `{"data":[],"usage":{"input_tokens":11,"output_tokens":7}}`)
	s.post(base+"/images/edits", `{"images":[{"image_url":"https://denied.test/"}]}`).wantRefusal(t, http.StatusForbidden, filter.Denied)
	s.post(base+"/moderations", `{"input":[{"image_url":{"url":"https://denied.test/"}}]}`).wantRefusal(t, http.StatusForbidden, filter.Denied)
	s.post(base+"/images/generations", `{"prompt":"a stile"}`).want(t, http.StatusOK)
	s.post(base+"/moderations", `{"input":["a","b"]}`).want(t, http.StatusOK)

	upload := func(field string) answer {
		var body bytes.Buffer
		form := multipart.NewWriter(&body)
		testnet.Check(t, form.WriteField(field, "https://denied.test/"))
		testnet.Must(testnet.Must(form.CreateFormFile("image[]", "a.png"))(t).Write([]byte("\x89PNG")))(t)
		testnet.Check(t, form.Close())
		return s.post(base+"/images/edits", body.String(), "Content-Type: "+form.FormDataContentType())
	}
	upload("prompt").want(t, http.StatusOK)
	upload("image_url").wantRefusal(t, http.StatusBadRequest, filter.Malformed, "may name a URL")
	s.wantReceived(3)
	if got := s.Account.Usage(); got != (inject.Usage{Input: 22, Output: 14}) {
		t.Errorf("charged %+v", got)
	}
}
