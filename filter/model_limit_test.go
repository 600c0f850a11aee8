package filter_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func (s *sandbox) limitModels(patterns ...string) {
	models := assert.Must(inject.ParseModelPatterns(patterns))(s.fixture.t)
	s.editSession(func(session *filter.Session) { session.Models = models })
}

// newLimitedGatewaySandbox opens a session whose credential allows every route, and only the models ok-*.
func newLimitedGatewaySandbox(t *testing.T) *modelSandbox {
	return newCustomCredentialSandbox(t, inject.Definition{
		Host: "gateway.test", Header: "Authorization", Format: "Bearer {}", Models: []string{"ok-*"},
		Routes: []string{"POST gateway.test/v1/messages", "gateway.test/*", "WEBSOCKET gateway.test/realtime"},
	}, "gateway.test", "")
}

func TestEveryModelThatARequestCouldUseMustBeAllowed(t *testing.T) {
	s := newLimitedGatewaySandbox(t)
	s.addRules("tool:advisor", "tool:web_search")
	for _, c := range []struct{ path, body string }{
		{"/v1/messages", `{"model":"NAME"}`},
		{"/v1/messages/count_tokens", `{"model":"NAME"}`},
		{"/v1/messages", `{"model":"ok-1","fallbacks":[{"model":"NAME"}]}`},
		{"/v1/messages", `{"model":"ok-1","tools":[{"type":"advisor_20260301","model":"NAME"}]}`},
		{"/v1/messages/batches", `{"requests":[{"params":{"model":"ok-1"}},{"params":{"model":"NAME"}}]}`},
		{"/v1/chat/completions", `{"model":"ok-1","models":["NAME"]}`},
		{"/v1/chat/completions?a=b&m%6Fdel=NAME", `{"model":"ok-1"}`},
		{"/openai/deployments/NAME/chat/completions", `{"model":"ok-1"}`},
		{"/v1/alpha/search", `{"model":"NAME","commands":{"open":[{"url":"turn0"}]}}`},
	} {
		post := func(name string) response {
			return s.post(gatewayURL+strings.Replace(c.path, "NAME", name, 1), strings.Replace(c.body, "NAME", name, 1))
		}
		post("ok-2").wantStatus(t, http.StatusOK)
		refused := post("other").wantRefusal(t, http.StatusForbidden, filter.ModelNotAllowed, `"error":`, "model other is not allowed", "credential mine allows only: ok-*")
		assert.Equal(t, refused.Header.Get("X-Should-Retry"), "false")
		s.wantReceived(1)
		s.received.Store(0)
	}
}

func TestRequestWhoseModelIsUnknownIsRefused(t *testing.T) {
	s := newLimitedGatewaySandbox(t)
	for _, c := range []struct{ path, body, want string }{
		{"/v1/messages", `{}`, "does not name"},
		{"/v1/messages", `{"requests":[{"params":{"model":"ok-1"}}]}`, "does not name"},
		{"/v1/messages", `{"model":"ok-1","fallbacks":"default"}`, "does not name"},
		{"/v1/messages/batches", `{"requests":[{"params":{"model":"ok-1"}},{"params":{}}]}`, "does not name"},
		{"/v1/messages", `{"model":"ok-` + strings.Repeat("1", 300) + `,other"}`, "is not allowed"},
		{"/v1/embeddings", `{"model":"ok-1"}`, "not read"},
	} {
		s.post(gatewayURL+c.path, c.body).wantRefusal(t, http.StatusForbidden, filter.ModelNotAllowed, c.want)
	}
	key := "Authorization: Bearer " + s.standIn()
	get := func(path string, headers ...string) response {
		return readResponse(s.newClient().Do(s.newRequest(http.MethodGet, gatewayURL+path, nil, append(headers, key)...)))
	}
	get("/realtime", "Connection: Upgrade", "Upgrade: websocket").wantRefusal(t, http.StatusForbidden, filter.ModelNotAllowed, "not read")
	s.wantReceived(0)

	get("/v1/models").wantStatus(t, http.StatusOK)
	s.post(gatewayURL+"/v1/messages/count_tokens", `{}`).wantStatus(t, http.StatusOK)
}

func TestFormMustNameOneAllowedModel(t *testing.T) {
	s := newLimitedGatewaySandbox(t)
	post := func(models ...string) response {
		var form strings.Builder
		for _, model := range models {
			form.WriteString("--edge\r\nContent-Disposition: form-data; name=\"model\"\r\n\r\n" + model + "\r\n")
		}
		return s.post(gatewayURL+"/v1/images/edits", form.String()+"--edge--\r\n", "Content-Type: multipart/form-data; boundary=edge")
	}
	post("ok-1").wantStatus(t, http.StatusOK)
	for _, models := range [][]string{{"other"}, {"other", "ok-1"}, {"ok-1", "other"}, {"ok-1", "other\n"}, {"ok-" + strings.Repeat("\xff", 200) + ",other"}} {
		post(models...).wantRefusal(t, http.StatusForbidden, filter.ModelNotAllowed)
	}
}

func TestModelMustMatchBothCredentialAndSession(t *testing.T) {
	s := newLimitedGatewaySandbox(t)
	s.limitModels("*-1")
	post := func(model string) response { return s.post(gatewayURL+"/v1/messages", `{"model":"`+model+`"}`) }
	post("anthropic/ok-1").wantStatus(t, http.StatusOK)
	post("ok-2").wantRefusal(t, http.StatusForbidden, filter.ModelNotAllowed, "session allows only: *-1", "session set box1 --models")
	post("@other-1").wantRefusal(t, http.StatusForbidden, filter.ModelNotAllowed, "credential mine")
	records := s.fixture.wantRecords(allowed, filter.ModelNotAllowed, filter.ModelNotAllowed)
	assert.Equal(t, records[0].Model+" "+records[2].Model, "anthropic/ok-1 %40other-1")
}

func TestSessionsModelsLeaveOtherCredentialsAlone(t *testing.T) {
	s := newGatewaySandbox(t, "")
	s.limitModels("ok-*")
	s.post(gatewayURL+"/v1/notes", "no JSON").wantStatus(t, http.StatusOK)
	s.post(gatewayURL+"/v1/messages", `{"model":"other"}`).wantRefusal(t, http.StatusForbidden, filter.ModelNotAllowed)
}

func TestModelIsCheckedBeforeAndAfterAHold(t *testing.T) {
	s := newModelSandbox(t, time.Hour)
	held := s.startHeldPost(webSearchRequest, 1)
	s.limitModels("ok-*")
	s.post(messagesURL, webSearchRequest).wantRefusal(t, http.StatusForbidden, filter.ModelNotAllowed)
	s.addRules("tool:web_search")
	assert.Receive(t, "the held request's end", held).wantRefusal(t, http.StatusForbidden, filter.ModelNotAllowed)
	s.wantReceived(0)
}

func TestNewModelsApplyToAnOpenWebSocket(t *testing.T) {
	s, conn := dialModelSocket(t, func(ctx context.Context, conn *websocket.Conn) {
		forEachMessage(ctx, conn, func([]byte) { _ = conn.Write(ctx, websocket.MessageText, []byte(completedEvent)) })
	})
	sendMessage(t, conn, plainTurn)
	wantEvent(t, conn, completedEvent)

	s.limitModels("ok-*")
	for _, message := range []string{plainTurn, `{"type":"response.steer"}`, `{"type":"response.create"}`} {
		sendMessage(t, conn, message)
		wantEvent(t, conn, `"status":400`, "allows only: ok-*")
	}
	for _, message := range []string{`{"type":"response.create","model":"ok-1"}`, `{"type":"response.steer"}`} {
		sendMessage(t, conn, message)
		wantEvent(t, conn, completedEvent)
	}
	assert.NoError(t, conn.Close(websocket.StatusNormalClosure, ""))
}

func TestAccountTotalsABoundedNumberOfModels(t *testing.T) {
	var account filter.Account
	for i := range 4 * filter.MaxUsageModels {
		account.Add(turnUsage)
		account.Attribute(fmt.Sprint("m", i%(2*filter.MaxUsageModels)), turnUsage)
	}
	total, byModel := account.UsageByModel()
	if len(byModel) != filter.MaxUsageModels || byModel["m0"].Total() != 2*turnUsage.Total() || total.Total() != 4*filter.MaxUsageModels*turnUsage.Total() {
		t.Errorf("got %+v, and by model %+v", total, byModel)
	}
}

func TestModelInThePathMustBeAllowed(t *testing.T) {
	for api, path := range map[string]string{
		"gemini":  "/v1beta/models/NAME:generateContent",
		"bedrock": "/model/arn%3Aaws%3Abedrock%3Aus-east-1%3A123456789012%3Ainference-profile%2Fus.anthropic.NAME-v1%3A0/invoke",
		"vertex":  "/v1/projects/p/locations/global/publishers/anthropic/models/NAME@20250929:rawPredict",
	} {
		t.Run(api, func(t *testing.T) {
			s := newCustomCredentialSandbox(t, inject.Definition{
				Host: "gateway.test", Header: "Authorization", Format: "Bearer {}", API: api, Routes: []string{"gateway.test/*"}, Models: []string{"ok-*"},
			}, "gateway.test", "")
			post := func(name, body string) response {
				return s.post(gatewayURL+strings.Replace(path, "NAME", name, 1), body)
			}
			post("ok-1", `{}`).wantStatus(t, http.StatusOK)
			post("other", `{}`).wantRefusal(t, http.StatusForbidden, filter.ModelNotAllowed, "allows only: ok-*")
			post("ok-1", `{"fallbacks":["other"]}`).wantRefusal(t, http.StatusForbidden, filter.ModelNotAllowed)
			post("ok-1", `{"model":"other"}`)
			s.wantReceived(1)
		})
	}
}
