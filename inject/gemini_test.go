package inject_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

const geminiPath = "/v1beta/models/gemini-pro:streamGenerateContent"

func TestGeminiRequestsAreCheckedOnEveryKindOfCredential(t *testing.T) {
	for base, d := range map[string]inject.Definition{
		"generativelanguage.googleapis.com": {Profile: "gemini-api-key"},
		"llm.example.com/google":            {Profile: "gemini-api-key", BaseURL: "https://llm.example.com/google"},
		"own.example.com":                   {Host: "own.example.com", Header: "X-Goog-Api-Key", Routes: []string{"own.example.com/*"}, API: "gemini"},
	} {
		d.Name = "test"
		key := fileKey(t, d, realKey)
		check := func(query string, headers ...string) (*inject.Swap, error) {
			req := newRead(t, "POST "+base+geminiPath)
			req.Read, req.HasBody, req.Query, req.Header = false, true, query, parseHeaders(key.StandIn, headers...)
			return inject.Keyring{key}.Check(t.Context(), req)
		}

		query := "alt=sse&key=" + string(key.StandIn)
		swap := assert.Must(check(query, "Content-Type: application/json; charset=utf-8", "X-Goog-Api-Client: sdk"))(t)
		out := assert.Must(http.NewRequestWithContext(t.Context(), http.MethodPost, "https://"+base+geminiPath+"?"+query, nil))(t)
		out.Header.Set("X-Goog-User-Project", "another")
		swap.Apply(out)
		assert.Equal(t, []string{out.URL.RawQuery, out.Header.Get("X-Goog-Api-Key"), out.Header.Get("X-Goog-User-Project")}, []string{"alt=sse", realKey, ""})
		request := assert.Must(swap.ReadModelRequest(t.Context(), strings.NewReader(`{"tools":{"google_search":{}}}`), http.Header{}))(t)
		assert.Equal(t, append(request.Tools, request.Model), []string{"web_search", "gemini-pro"})

		const standIn = "X-Goog-Api-Key: {}"
		assert.Must(check("%24alt=json%3Benum-encoding%3Dint", standIn))(t)
		for _, refused := range []struct {
			query, header string
			want          error
		}{
			{"key=other", "A: b", inject.ErrForeignCredential},
			{"oauth_token=other", "A: b", inject.ErrForeignCredential},
			{"", "Authorization: Bearer other", inject.ErrForeignCredential},
			{"%24httpMethod=DELETE", "A: b", inject.ErrRouteNotListed},
			{"$ct=application/x-protobuf", "A: b", inject.ErrRouteNotListed},
			{"alt=proto", "A: b", inject.ErrRouteNotListed},
			{"alt=sse&alt=proto", "A: b", inject.ErrRouteNotListed},
			{"alt=sse;fields=candidates", "A: b", inject.ErrRouteNotListed},
			{"cachedContent=c", "A: b", inject.ErrRouteNotListed},
			{"", "X-Goog-FieldMask: candidates", inject.ErrRouteNotListed},
			{"", "Content-Type: application/json+protobuf", inject.ErrRouteNotListed},
			{"", "Content-Type: application/x-www-form-urlencoded", inject.ErrRouteNotListed},
		} {
			if _, err := check(refused.query, standIn, refused.header); !errors.Is(err, refused.want) {
				t.Errorf("%s with %+v: got %v", base, refused, err)
			}
		}
	}
}

func TestGeminiKeyOpensOnlyItsRoutes(t *testing.T) {
	const host = "generativelanguage.googleapis.com"
	key := fileKey(t, inject.Definition{Name: "test", Profile: "gemini-api-key"}, realKey)
	for request, want := range map[string]error{
		"POST " + host + "/upload/v1beta/files":         inject.ErrRouteNotListed,
		"POST " + host + "/v1beta/cachedContents":       inject.ErrRouteNotListed,
		"POST " + host + "/v1beta/interactions":         inject.ErrRouteNotListed,
		"GET " + host + "/v1beta/models/m/operations/o": inject.ErrRouteNotListed,
		"POST " + host + "/v1alpha/auth_tokens":         inject.ErrClosedRoute,
		"GET " + host + "/v1beta/models":                nil,
	} {
		if _, err := checkRequest(t, inject.Keyring{key}, request, "X-Goog-Api-Key: {}"); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", request, err, want)
		}
	}

	// A request without a body is not read, but its query could still make it another request.
	list := newRead(t, "GET "+host+"/v1beta/models")
	list.Query = "$httpMethod=POST&key=" + string(key.StandIn)
	_, err := inject.Keyring{key}.Check(t.Context(), list)
	assert.ErrorContains(t, err, "no query parameter but")
}

func TestFindSignInKnowsGeminiCLIsFiles(t *testing.T) {
	for name, content := range map[string]string{
		".gemini/oauth_creds.json":        `{"refresh_token":"made-up"}`,
		".gemini/google_accounts.json":    `{"active":"made-up@example.com","old":[]}`,
		".gemini/gemini-credentials.json": "0a:1b:2c",
		".gemini/.env":                    "GEMINI_API_KEY=made-up",
	} {
		found, _ := inject.FindSignIn(fstest.MapFS{name: {Data: []byte(content)}}) // A file that is not JSON comes with an error.
		assert.Equal(t, found, name)
	}
	signedOut := fstest.MapFS{".gemini/google_accounts.json": {Data: []byte(`{"active":null}`)}, ".env": {Data: []byte("A=b")}}
	assert.Equal(t, assert.Must(inject.FindSignIn(signedOut))(t), "")
}

func TestGeminiCLIGetsAFinalRefusalWithAStatusThatItDoesNotRetry(t *testing.T) {
	for userAgent, want := range map[string]string{
		"GeminiCLI/0.72.0":     `{"error":{"code":403,"message":"a \"b\"","status":"PERMISSION_DENIED"}}`,
		"google-genai-sdk/1.0": `{"error":{"code":502,"message":"a \"b\"","status":"UNAVAILABLE"}}`,
	} {
		req := newRead(t, "POST llm.example.com"+geminiPath)
		req.Header = http.Header{"User-Agent": {userAgent}}
		_, body := inject.Refusal{Status: http.StatusBadGateway, Message: `a "b"`, Final: true}.Render(req, http.Header{})
		assert.Equal(t, string(body), want+"\n")
	}
}
