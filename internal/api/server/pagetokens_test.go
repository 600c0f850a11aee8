package server

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/duration"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

const testAdminToken = "made-up-admin-token"

// A testAPI calls the handler directly. It uses no socket, because synctest's fake clock
// does not advance while a goroutine waits on one.
type testAPI struct {
	t       *testing.T
	handler http.Handler
}

func newTestAPI(t *testing.T) testAPI {
	return testAPI{t, New(Options{Tokens: NewTokens(testAdminToken), Feed: NewFeed()})}
}

func (a testAPI) call(method, path, token, body string) *httptest.ResponseRecorder {
	r := httptest.NewRequestWithContext(a.t.Context(), method, "http://localhost"+path, strings.NewReader(body))
	r.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}}
	w := httptest.NewRecorder()
	a.handler.ServeHTTP(w, r)
	return w
}

// A codeRequest is the query and the body of a request for a page code.
type codeRequest struct{ query, body string }

// createCode returns a new page code, or "" if the request is refused.
func (a testAPI) createCode(request codeRequest) string {
	response := a.call(http.MethodPost, "/v1/page/codes"+request.query, testAdminToken, request.body)
	var code api.PageCode
	assert.NoError(a.t, json.NewDecoder(response.Body).Decode(&code))
	return code.Code
}

// redeem returns the page token for a code, or "" if the code is refused.
func (a testAPI) redeem(code string) string {
	var token api.PageToken
	_ = json.NewDecoder(a.call(http.MethodPost, pageTokensPath, "", `{"code":"`+code+`"}`).Body).Decode(&token)
	return token.Token
}

// acceptsPageToken reports whether token is a valid page token. It calls an operation that
// needs the admin token, for which a valid page token gets 403 and an invalid one gets 401.
func (a testAPI) acceptsPageToken(token string) bool {
	return a.call(http.MethodGet, "/v1/ca.pem", token, "").Code == http.StatusForbidden
}

func TestPageCodeExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newTestAPI(t)
		for request, lifetime := range map[codeRequest]time.Duration{
			{}:                      10 * time.Minute,
			{body: "{}"}:            10 * time.Minute,
			{query: "?seconds=5"}:   5 * time.Second,
			{body: `{"seconds":7}`}: 7 * time.Second,
			{query: "?seconds=9", body: `{"seconds":8}`}: 8 * time.Second,
		} {
			first, second := a.createCode(request), a.createCode(request)
			time.Sleep(lifetime - time.Nanosecond)
			if a.redeem(first) == "" {
				t.Errorf("a code was refused before %s", lifetime)
			}
			time.Sleep(time.Nanosecond)
			if a.redeem(second) != "" {
				t.Errorf("a code was accepted after %s", lifetime)
			}
		}
	})
}

func TestPageCodeRequestIsValidated(t *testing.T) {
	a := newTestAPI(t)
	for _, request := range []codeRequest{
		{query: "?seconds=601"}, {body: `{"seconds":601}`}, {body: `{"seconds":-1}`}, {body: `{"second":5}`}, {body: `{"seconds":"5"}`},
	} {
		if a.createCode(request) != "" {
			t.Errorf("a code was created for %+v", request)
		}
	}
}

func TestPageCodeIsRedeemedOnceUnderConcurrency(t *testing.T) {
	a := newTestAPI(t)
	var (
		tabs     sync.WaitGroup
		signedIn atomic.Int32
	)
	code := a.createCode(codeRequest{})
	for range 50 {
		tabs.Go(func() {
			if a.redeem(code) != "" {
				signedIn.Add(1)
			}
		})
	}
	tabs.Wait()
	if signedIn.Load() != 1 {
		t.Errorf("%d tabs were signed in, want 1", signedIn.Load())
	}
}

func TestPageTokenAndEventStreamExpireAfterOneWeek(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, start := newTestAPI(t), time.Now()
		token := a.redeem(a.createCode(codeRequest{}))
		var streamDuration time.Duration
		go func() {
			a.call(http.MethodGet, "/v1/events", token, "")
			streamDuration = time.Since(start)
		}()
		time.Sleep(7*duration.Day - time.Nanosecond)
		if !a.acceptsPageToken(token) {
			t.Error("the token was refused within a week")
		}
		time.Sleep(time.Nanosecond)
		if a.acceptsPageToken(token) {
			t.Error("the token was accepted after a week")
		}
		synctest.Wait()
		if streamDuration != 7*duration.Day {
			t.Errorf("the stream ended after %s, want a week", streamDuration)
		}
	})
}

func TestTamperedPageTokenIsRefused(t *testing.T) {
	a := newTestAPI(t)
	token := a.redeem(a.createCode(codeRequest{}))
	if !a.acceptsPageToken(token) {
		t.Fatal("the genuine token was refused")
	}
	for i := range token {
		for _, tampered := range []string{token[:i], token[i+1:], token[:i] + "0" + token[i:], token[:i] + string(token[i]^1) + token[i+1:]} {
			if a.acceptsPageToken(tampered) {
				t.Errorf("%s was accepted in place of %s", tampered, token)
			}
		}
	}
}

func TestPageTokenIsRefusedWithoutAdminToken(t *testing.T) {
	tokens := NewTokens(testAdminToken)
	tokens.SetAdminToken("")
	a := testAPI{t, New(Options{Tokens: tokens, Feed: NewFeed()})}
	if a.acceptsPageToken(signPageToken(newSecret(""), time.Now().Add(time.Hour).Unix(), "nonce")) {
		t.Error("a token that was signed with an empty key was accepted")
	}
}
