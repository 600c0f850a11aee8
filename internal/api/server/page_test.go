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
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

const madeUpToken = "made-up-admin-token"

// A door is the API without a socket, on which a fake clock would not advance.
type door struct {
	t       *testing.T
	handler http.Handler
}

func newDoor(t *testing.T) door {
	return door{t, New(Options{Tokens: NewTokens(madeUpToken), Feed: NewFeed()})}
}

func (d door) call(method, path, token, body string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(d.t.Context(), method, "http://localhost"+path, strings.NewReader(body))
	r.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}}
	d.handler.ServeHTTP(w, r)
	return w
}

// code takes a query, a body, or both with a space between.
func (d door) code(request string) string {
	query, body, _ := strings.Cut(request, " ")
	var code api.PageCode
	testnet.Check(d.t, json.NewDecoder(d.call(http.MethodPost, "/v1/page/codes"+query, madeUpToken, body).Body).Decode(&code))
	return code.Code
}

// exchange returns "" for a code that is refused.
func (d door) exchange(code string) string {
	var token api.PageToken
	_ = json.NewDecoder(d.call(http.MethodPost, tokensPath, "", `{"code":"`+code+`"}`).Body).Decode(&token)
	return token.Token
}

// knows tells a page's token, which is not enough for this call, from a bad one.
func (d door) knows(token string) bool {
	return d.call(http.MethodGet, "/v1/ca.pem", token, "").Code == http.StatusForbidden
}

func TestACodeGetsOld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDoor(t)
		for query, lifetime := range map[string]time.Duration{
			"": 10 * time.Minute, " {}": 10 * time.Minute, "?seconds=5": 5 * time.Second, ` {"seconds":7}`: 7 * time.Second, `?seconds=9 {"seconds":8}`: 8 * time.Second,
		} {
			first, second := d.code(query), d.code(query)
			if time.Sleep(lifetime - time.Nanosecond); d.exchange(first) == "" {
				t.Errorf("a code was refused before %s", lifetime)
			}
			if time.Sleep(time.Nanosecond); d.exchange(second) != "" {
				t.Errorf("a code was good after %s", lifetime)
			}
		}
		for _, request := range []string{"?seconds=601", ` {"seconds":601}`, ` {"seconds":-1}`, ` {"second":5}`, ` {"seconds":"5"}`} {
			if d.code(request) != "" {
				t.Errorf("a code was made for %q", request)
			}
		}
	})
}

func TestOnlyOneOfManySpendsACode(t *testing.T) {
	d := newDoor(t)
	var (
		tabs sync.WaitGroup
		in   atomic.Int32
	)
	code := d.code("")
	for range 50 {
		tabs.Go(func() {
			if d.exchange(code) != "" {
				in.Add(1)
			}
		})
	}
	if tabs.Wait(); in.Load() != 1 {
		t.Errorf("%d were let in, want 1", in.Load())
	}
}

func TestAPagesTokenAndItsStreamEndAfterAWeek(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, start := newDoor(t), time.Now()
		token := d.exchange(d.code(""))
		var streamed time.Duration
		go func() {
			d.call(http.MethodGet, "/v1/events", token, "")
			streamed = time.Since(start)
		}()
		if time.Sleep(7*duration.Day - 1); !d.knows(token) {
			t.Error("the token was refused within its week")
		}
		if time.Sleep(time.Nanosecond); d.knows(token) {
			t.Error("the token was good after its week")
		}
		if synctest.Wait(); streamed != 7*duration.Day {
			t.Errorf("the stream ended after %s, want a week", streamed)
		}
	})
}

func TestAPagesTokenCannotBeChanged(t *testing.T) {
	d := newDoor(t)
	token := d.exchange(d.code(""))
	if !d.knows(token) {
		t.Fatal("the token was refused")
	}
	for i := range token {
		for _, changed := range []string{token[:i], token[i+1:], token[:i] + "0" + token[i:], token[:i] + string(token[i]^1) + token[i+1:]} {
			if d.knows(changed) {
				t.Errorf("%s was taken for %s", changed, token)
			}
		}
	}
}

func TestNoPageIsLetInWhileThereIsNoAdminToken(t *testing.T) {
	tokens := NewTokens(madeUpToken)
	tokens.SetAdminToken("")
	d := door{t, New(Options{Tokens: tokens, Feed: NewFeed()})}
	if d.knows(signPageToken(newSecret(""), time.Now().Add(time.Hour).Unix(), "nonce")) {
		t.Error("a token that was signed with no key was accepted")
	}
}
