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
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

const gatewayURL = "https://gateway.test"

// newCustomCredentialSandbox starts a filter, and opens a session with the credential that d
// defines. The host answers every request with reply, and denied.test is denied.
func newCustomCredentialSandbox(t *testing.T, d inject.Definition, host, reply string) *modelSandbox {
	f := newFixture(t)
	t.Setenv("BOX_KEY", realKey)
	d.Name = "mine"
	d.Source.Env = "BOX_KEY"
	credential := assert.Must(inject.Load(t.Context(), d))(t)
	s := &modelSandbox{sandbox: f.newCredentialSandbox(credential, "!denied.test")}
	f.HTTPS(host, func(w http.ResponseWriter, req *http.Request) {
		s.received.Add(1)
		_, _ = io.Copy(io.Discard, req.Body)
		_, _ = io.WriteString(w, reply)
	})
	return s
}

// newGatewaySandbox is newCustomCredentialSandbox for an AI gateway that no profile knows.
func newGatewaySandbox(t *testing.T, reply string) *modelSandbox {
	d := inject.Definition{Host: "gateway.test", Header: "Authorization", Format: "Bearer {}", Routes: []string{"gateway.test/*"}}
	return newCustomCredentialSandbox(t, d, "gateway.test", reply)
}

func TestModelRoutesAreCheckedOnAnyCredentialHost(t *testing.T) {
	s := newGatewaySandbox(t, "")
	const mcp = `{"mcp_servers":[{"type":"url","url":"https://denied.test/"}]}`
	for _, path := range []string{
		"/v1/messages", "/anthropic/v1/messages?beta=true", "/v1/messages/count_tokens",
		"/v1/messages/batches", "/responses", "/openai/v1/responses/compact",
		"/openai/deployments/d/chat/completions", "/v1/images/edits", "/v1/moderations",
		"/V1/Messages", "/v1/messages/", "/v1//messages", "/v1/%6Dessages",
		"/v1%2Fmessages", "/v1/%256Dessages", "/v1;a/messages;b", "/v1/messages;a/b",
		"/v1/messages.json", "/v1/messages%20", "/v1/messages%3Fa", "/v1/me%C5%BFsages", "/100%25/v1/messages",
	} {
		got := s.post(gatewayURL+path, mcp)
		if got.StatusCode != http.StatusForbidden || !strings.Contains(got.body, "denied.test:443 is denied") {
			t.Errorf("%s got %d %s", path, got.StatusCode, got.body)
		}
	}
	s.post(gatewayURL+"/v1/messages", webSearchRequest).
		wantRefusal(t, http.StatusForbidden, filter.NotAllowed, `{"type":"error"`, "tool:web_search")
	s.post(gatewayURL+"/v1/alpha/search", "{}").wantRefusal(t, http.StatusForbidden, filter.NotAllowed, "tool:web_search")
	s.wantReceived(0)

	for _, path := range []string{"/v1/notes", "/forms/1/responses/2/notes", "/autoresponses", "/v2/messages", "/100%25"} {
		s.post(gatewayURL+path, "no JSON").wantStatus(t, http.StatusOK)
	}
}

func TestBudgetAppliesThroughGateway(t *testing.T) {
	for path, reply := range map[string]string{
		"/v1/messages":         messageStart + messageEnd,
		"/v1/responses":        strings.Replace(completedEvent, `"output_tokens":7`, `"output_tokens":127`, 1),
		"/v1/chat/completions": `{"id":"c","usage":{"prompt_tokens":131,"completion_tokens":7}}`,
	} {
		s := newGatewaySandbox(t, reply)
		s.Account.SetBudget(new(int64(100)))
		s.post(gatewayURL+path, "{}").wantStatus(t, http.StatusOK)
		s.post(gatewayURL+path, "{}").wantRefusal(t, http.StatusServiceUnavailable, filter.Limit, "138 of 100")
		s.post(gatewayURL+"/base/v1/messages/count_tokens", "{}").wantStatus(t, http.StatusOK)
	}
}

func TestOpenAIImageAndModerationRoutesAreChecked(t *testing.T) {
	const base = "https://" + openAIHost + "/v1"
	d := inject.Definition{Profile: "codex-api-key", Routes: []string{"POST " + openAIHost + "/v1/*"}}
	s := newCustomCredentialSandbox(t, d, openAIHost, `{"data":[],"usage":{"input_tokens":11,"output_tokens":7}}`)
	s.post(base+"/images/edits", `{"images":[{"image_url":"https://denied.test/"}]}`).wantRefusal(t, http.StatusForbidden, filter.Denied)
	s.post(base+"/moderations", `{"input":[{"image_url":{"url":"https://denied.test/"}}]}`).
		wantRefusal(t, http.StatusForbidden, filter.Denied)
	s.post(base+"/images/generations", `{"prompt":"a stile"}`).wantStatus(t, http.StatusOK)
	s.post(base+"/moderations", `{"input":["a","b"]}`).wantStatus(t, http.StatusOK)

	upload := func(field string) response {
		var body bytes.Buffer
		form := multipart.NewWriter(&body)
		assert.NoError(t, form.WriteField(field, "https://denied.test/"))
		file := assert.Must(form.CreateFormFile("image[]", "a.png"))(t)
		assert.Must(io.WriteString(file, "\x89PNG"))(t)
		assert.NoError(t, form.Close())
		return s.post(base+"/images/edits", body.String(), "Content-Type: "+form.FormDataContentType())
	}
	upload("prompt").wantStatus(t, http.StatusOK)
	upload("image_url").wantRefusal(t, http.StatusBadRequest, filter.Malformed, "may name a URL")
	s.wantReceived(3)
	if got := s.Account.Usage(); got != (inject.Usage{Input: 22, Output: 14}) {
		t.Errorf("charged %+v", got)
	}
}

func TestOnlyExactCountTokensRouteIsExemptFromBudget(t *testing.T) {
	f := newFixture(t)
	t.Setenv("WIDE_KEY", realKey)
	wide := assert.Must(inject.Load(t.Context(), inject.Definition{
		Name:    "wide",
		Profile: "claude-api-key",
		Source:  inject.Source{Env: "WIDE_KEY"},
		Routes:  []string{"POST " + anthropicHost + "/v1/*"},
	}))(t)
	s := &modelSandbox{sandbox: f.newCredentialSandbox(wide)}
	s.Account.SetBudget(new(int64(0)))
	for _, path := range []string{";/count_tokens", "/count_tokens/", "/x/v1/messages/count_tokens", "%3F/v1/messages/count_tokens"} {
		s.post(messagesURL+path, "{}").wantRefusal(t, http.StatusServiceUnavailable, filter.Limit)
	}
}
