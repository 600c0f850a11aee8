package inject_test

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

const (
	realKey = "made-up/Real+Key_0123456789"

	claudeMessages     = "POST api.anthropic.com/v1/messages"
	codexResponses     = "POST chatgpt.com/backend-api/codex/responses"
	responsesWebSocket = "GET api.openai.com/v1/responses"

	bearerHeader = "Authorization: Bearer {}"
)

var (
	claudeAPIKey = inject.Definition{Name: "claude", Profile: "claude-api-key"}
	claudeOAuth  = inject.Definition{Name: "claude", Profile: "claude-oauth"}
	codexAPIKey  = inject.Definition{Name: "codex", Profile: "codex-api-key"}
	codexChatGPT = inject.Definition{Name: "codex", Profile: "codex-chatgpt"}
	searchAPI    = inject.Definition{
		Name: "search", Host: "api.example.com", Header: "x-token", Format: "key={};", StandInEnv: "SEARCH_TOKEN",
		Routes: []string{"GET,head api.example.com/v1/*", "api.example.com/any"},
	}

	handshakeHeaders = []string{bearerHeader, "Connection: keep-alive, Upgrade", "Upgrade: WebSocket", "Sec-WebSocket-Extensions: permessage-deflate"}

	tomorrow = time.Now().Add(24 * time.Hour).Truncate(time.Second)
)

// TestMain lets the test binary act as a credential command.
func TestMain(m *testing.M) {
	if len(os.Args) == 3 {
		switch command, arg := os.Args[1], os.Args[2]; command {
		case "print":
			fmt.Println(arg)
			os.Exit(0)
		case "fail":
			fmt.Println(arg)
			fmt.Fprintln(os.Stderr, arg)
			os.Exit(3)
		case "touch":
			_ = os.WriteFile(arg, nil, 0o600)
			os.Exit(0)
		}
	}
	os.Exit(m.Run())
}

func writeTempFile(t testing.TB, content string) string {
	path := filepath.Join(t.TempDir(), "key")
	assert.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func newKey(t testing.TB, credential *inject.Credential) inject.Key {
	t.Cleanup(credential.Close)
	return inject.Key{Credential: credential, StandIn: inject.NewStandIn()}
}

func loadKey(t testing.TB, d inject.Definition) inject.Key {
	return newKey(t, assert.Must(inject.Load(t.Context(), d))(t))
}

// fileKey loads d from a new file with the given content.
func fileKey(t testing.TB, d inject.Definition, content string) inject.Key {
	d.Source = inject.Source{File: writeTempFile(t, content)}
	return loadKey(t, d)
}

// writeSource replaces the content of the key's file.
func writeSource(t *testing.T, key inject.Key, content string) {
	assert.NoError(t, os.WriteFile(key.Credential.Source().File, []byte(content), 0o600))
}

func jwt(claims string) string {
	return "e30." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".made-up-signature"
}

func claudeSignIn(token string, expires time.Time) string {
	return fmt.Sprintf("{\n  \"claudeAiOauth\": {\"accessToken\": %q, \"refreshToken\": \"made-up-refresh-token\", \"expiresAt\": %d}\n}", token, expires.UnixMilli())
}

func codexSignIn(token, account string) string {
	id := jwt(`{"email":"user@example.com","https://api.openai.com/auth":{"chatgpt_plan_type":"business"}}`)
	return fmt.Sprintf(`{"OPENAI_API_KEY":null,"tokens":{"id_token":%q,"access_token":%q,"refresh_token":"made-up-refresh-token","account_id":%q}}`, id, token, account)
}

// parseHeaders parses lines such as "Name: value", and replaces {} by the stand-in.
func parseHeaders(standIn inject.StandIn, lines ...string) http.Header {
	header := http.Header{}
	for _, line := range lines {
		name, value, _ := strings.Cut(strings.ReplaceAll(line, "{}", string(standIn)), ": ")
		header.Add(name, value)
	}
	return header
}

// checkRequest calls Check for a request such as "GET host/path". In the headers, {} stands for the
// stand-in of the first key.
func checkRequest(t testing.TB, keyring inject.Keyring, request string, headers ...string) (*inject.Swap, error) {
	method, rest, _ := strings.Cut(request, " ")
	authority, path, _ := strings.Cut(rest, "/")
	target := assert.Must(allowlist.ParseTarget(authority, 443))(t)
	return keyring.Check(t.Context(), inject.Request{Target: target, Method: method, Path: "/" + path, Header: parseHeaders(keyring[0].StandIn, headers...)})
}

// mustSwap returns the swap for a request that must pass.
func mustSwap(t testing.TB, key inject.Key, request string, headers ...string) *inject.Swap {
	t.Helper()
	return assert.Must(checkRequest(t, inject.Keyring{key}, request, headers...))(t)
}

// applySwap returns the outgoing request after Apply. Before Apply, that request points at another
// host and has a key in a trailer.
func applySwap(t testing.TB, key inject.Key, request string, headers ...string) *http.Request {
	out := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "http://elsewhere.test/", nil)
	out.Header, out.Trailer = parseHeaders(key.StandIn, headers...), http.Header{"X-Api-Key": {"late"}}
	mustSwap(t, key, request, headers...).Apply(out)
	return out
}

func newResponse(body io.Reader, headers ...string) *http.Response {
	return &http.Response{StatusCode: http.StatusOK, ContentLength: -1, Header: parseHeaders("", headers...), Body: io.NopCloser(body)}
}
