package inject_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testcloud"
)

const (
	vertexModels = "POST us-east5-aiplatform.googleapis.com/v1/projects/shop/locations/us-east5/publishers/anthropic/models/"
	vertexStream = vertexModels + "claude-m@1:streamRawPredict"
)

var claudeVertex = inject.Definition{Name: "vertex", Profile: "claude-vertex", Project: "shop", Region: "us-east5"}

func TestVertexOpensOnlyClaudeInItsProjectAndRegion(t *testing.T) {
	key := fileKey(t, claudeVertex, realKey)
	for request, want := range map[string]error{
		vertexStream: nil,
		strings.Replace(vertexStream, "shop", "other", 1):           inject.ErrRouteNotListed,
		strings.Replace(vertexStream, "ns/us-east5", "ns/other", 1): inject.ErrRouteNotListed,
		strings.Replace(vertexStream, "anthropic", "google", 1):     inject.ErrRouteNotListed,
		vertexModels + "claude-m:predictLongRunning":                inject.ErrRouteNotListed,
		vertexStream + "?$httpMethod=DELETE":                        inject.ErrRouteNotListed,
		vertexStream + "?$userProject=other":                        inject.ErrRouteNotListed,
		vertexStream + "?access_token=other":                        inject.ErrForeignCredential,
		vertexStream + "?key=other":                                 inject.ErrForeignCredential,
	} {
		if _, err := checkPost(t, key, request); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", request, err, want)
		}
	}
	assert.Equal(t, applySwap(t, key, vertexStream, bearerHeader, "X-Goog-User-Project: other").Header.Get("X-Goog-User-Project"), "")

	for request, want := range map[string]string{
		vertexModels + "claude-m%401:rawPredict": "[claude-m@1 in-body] [web_search] true",
		vertexModels + "count-tokens:rawPredict": "[in-body] [web_search] false",
	} {
		got := assert.Must(readPost(t, key, request, `{"model":"in-body",`+searchRequest[1:]))(t)
		assert.Equal(t, fmt.Sprint(got.Models, got.Tools, got.Spends), want)
	}
	for region, host := range map[string]string{"global": "aiplatform.googleapis.com", "eu": "aiplatform.eu.rep.googleapis.com"} {
		d := claudeVertex
		d.Region = region
		assert.Equal(t, fileKey(t, d, realKey).Credential.BaseURL(), "https://"+host+"/v1")
	}
}

func TestClaudeCodeGetsAStatusThatItDoesNotRetryAtEachCloud(t *testing.T) {
	for request, want := range map[string]string{
		bedrockStream: `451 {"message":"no"}`,
		vertexStream:  `451 {"error":{"code":451,"message":"no","status":"PERMISSION_DENIED"}}`,
	} {
		req := newRead(t, request)
		req.Header = http.Header{"User-Agent": {"claude-cli/2"}}
		status, body := inject.Refusal{Status: http.StatusForbidden, Message: "no", Final: true}.Render(req, http.Header{})
		assert.Equal(t, fmt.Sprintf("%d %s", status, body), want+"\n")
	}
}

// keyWithTokens loads a Google key, whose requests for tokens go to handler. It needs no real network,
// so it works with a fake clock.
func keyWithTokens(t *testing.T, content string, handler http.HandlerFunc) inject.Key {
	key := fileKey(t, claudeVertex, content)
	transport := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return nil, errors.ErrUnsupported }}
	transport.RegisterProtocol("https", handlerTransport(handler))
	key.Credential.SetTransport(transport)
	return key
}

type handlerTransport http.HandlerFunc

func (handler handlerTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	handler(recorder, r)
	return recorder.Result(), r.Context().Err()
}

func TestGoogleTokensAreFetchedAndRenewed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var fetches atomic.Int32
		var isDown atomic.Bool
		token := func(n int32) string { return fmt.Sprint("Token", n, strings.Repeat(fmt.Sprint("Q", n), 12)) }
		key := keyWithTokens(t, testcloud.ServiceAccountKey(), func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(time.Second)
			if isDown.Load() {
				w.WriteHeader(http.StatusServiceUnavailable)
				return
			}
			testcloud.ServeToken(w, r, token(fetches.Add(1)), time.Hour)
		})
		wantToken := func(n int32) {
			var requests sync.WaitGroup
			for range 3 {
				requests.Go(func() {
					assert.Equal(t, applySwap(t, key, vertexStream, bearerHeader).Header.Get("Authorization"), "Bearer "+token(n))
				})
			}
			requests.Wait()
		}
		reject := func(echo string) string {
			res := newResponse(strings.NewReader(echo))
			defer res.Body.Close()
			res.StatusCode = http.StatusUnauthorized
			assert.NoError(t, mustSwap(t, key, vertexStream, bearerHeader).MaskReply(res))
			return string(assert.Must(io.ReadAll(res.Body))(t))
		}
		health := func() inject.Health { return key.Credential.Status(t.Context()).Health }

		wantToken(1)
		time.Sleep(54 * time.Minute)
		wantToken(1)
		time.Sleep(2 * time.Minute)
		wantToken(2)

		lines := strings.Split(testcloud.PrivateKeyPEM(), "\n")
		for _, secret := range []string{token(1), token(2), lines[20]} {
			assert.Equal(t, key.Credential.IsIn(t.Context(), []byte(secret)), true)
		}
		assert.Equal(t, key.Credential.IsIn(t.Context(), []byte(strings.Join(lines[:7], "\n"))), false) // That is the public key.
		assert.Equal(t, strings.Trim(reject(token(2)+lines[20]), "*"), "")
		wantToken(3)
		reject("")
		wantToken(3) // A provider that refuses every token cannot have one fetched for each request.
		assert.Equal(t, health(), inject.Rejected)
		time.Sleep(2 * time.Second)
		wantToken(4)

		isDown.Store(true)
		time.Sleep(56 * time.Minute)
		wantToken(4)
		assert.Equal(t, health(), inject.Stale)
		time.Sleep(4 * time.Minute)
		assert.Equal(t, health(), inject.Failed)
		isDown.Store(false)
		time.Sleep(2 * time.Second)
		wantToken(5)

		assert.NoError(t, os.Remove(key.Credential.Source().File))
		assert.Equal(t, health(), inject.Failed)
	})
}

func TestGoogleKeyIsNeverSentWhileNoTokenComes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		key := keyWithTokens(t, testcloud.ServiceAccountKey(), func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		assert.Equal(t, key.Credential.Status(ctx).Detail, "it is being renewed")
		_, err := checkPost(t, key, vertexStream)
		assert.ErrorContains(t, err, "`sandstile credentials`")
	})
}

func TestGoogleUserCredentials(t *testing.T) {
	const user = `{"type":"authorized_user","client_id":"id","client_secret":"public","refresh_token":%q}`
	key := keyWithTokens(t, fmt.Sprintf(user, realKey), func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Host != testcloud.TokenHost || r.PostFormValue("refresh_token") != realKey {
			testcloud.ServeToken(w, r, "", 0)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"access_token":"made-up-access","expires_in":3599}`)
	})
	assert.Equal(t, applySwap(t, key, vertexStream, bearerHeader).Header.Get("Authorization"), "Bearer made-up-access")
	assert.Equal(t, key.Credential.IsIn(t.Context(), []byte(realKey)), true)

	writeSource(t, key, fmt.Sprintf(user, "made-up-revoked"))
	status := key.Credential.Status(t.Context())
	assert.Equal(t, status.Health, inject.Failed)
	assert.Contains(t, status.Detail, `answered 400 "invalid_grant"; run `+"`gcloud auth application-default login`")
}

func TestGoogleFileOfAnotherKindIsExplained(t *testing.T) {
	for content, want := range map[string]string{
		`{"type":"external_account"}`: "application-default, print-access-token]",
		`{"type":"service_account"}`:  "download a new JSON key",
		`{"type":"authorized_user"}`:  "has no refresh_token",
		`{"type":"service_acc`:        "broken or not complete",
		strings.Replace(testcloud.ServiceAccountKey(), "https:", "http:", 1): "does not start with https://",
	} {
		d := claudeVertex
		d.Source.File = writeTempFile(t, content)
		_, err := inject.Load(t.Context(), d)
		assert.ErrorContains(t, err, want)
	}
}
