package inject_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestCheckAcceptsOnlyTheStandInOnListedRoutes(t *testing.T) {
	const ownHeader = "X-Api-Key: {}"
	keys := map[string]inject.Key{"claude": fileKey(t, claudeAPIKey, realKey), "codex": fileKey(t, codexAPIKey, realKey), "search": fileKey(t, searchAPI, realKey)}
	for _, test := range []struct {
		key, request string
		headers      []string
		want         error
	}{
		{"claude", claudeMessages, []string{ownHeader}, nil},
		{"claude", claudeMessages, []string{ownHeader, "Authorization: Bearer {}", "Api-Key: "}, nil},
		{"claude", "GET api.anthropic.com/api/web/domain_info", nil, nil},
		{"codex", "GET chatgpt.com/backend-api/codex/models", []string{"Authorization: bearer {}"}, nil},
		{"search", "HEAD api.example.com/v1/a%2Fb/..x/100%25", []string{"X-Token: key={};"}, nil},
		{"search", "DELETE api.example.com/any", []string{"X-Token: key={};"}, nil},

		{"claude", claudeMessages, nil, inject.ErrForeignCredential},
		{"claude", claudeMessages, []string{"X-Api-Key: sk-other"}, inject.ErrForeignCredential},
		{"claude", claudeMessages, []string{"X-Api-Key: " + string(inject.NewStandIn())}, inject.ErrForeignCredential},
		{"claude", claudeMessages, []string{"X-Api-Key: {}, sk-other"}, inject.ErrForeignCredential},
		{"claude", claudeMessages, []string{ownHeader, ownHeader}, inject.ErrForeignCredential},
		{"claude", claudeMessages, []string{ownHeader, "Authorization: Bearer sk-other"}, inject.ErrForeignCredential},
		{"claude", claudeMessages, []string{ownHeader, "Api-Key: sk-other"}, inject.ErrForeignCredential},
		{"claude", claudeMessages, []string{ownHeader, "X_api_key: sk-other"}, inject.ErrForeignCredential},
		{"claude", "GET api.anthropic.com/api/web/domain_info", []string{"X-Api-Key: sk-other"}, inject.ErrForeignCredential},
		{"codex", responsesWebSocket, append(handshakeHeaders, "Sec-WebSocket-Protocol: realtime, openai-insecure-api-key.sk-other"), inject.ErrForeignCredential},
		{"search", "GET api.example.com/v1/x", []string{"X-Token: key=other;"}, inject.ErrForeignCredential},

		{"claude", "GET api.anthropic.com/v1/messages", []string{ownHeader}, inject.ErrRouteNotListed},
		{"claude", "post api.anthropic.com/v1/messages", []string{ownHeader}, inject.ErrRouteNotListed},
		{"claude", "POST api.anthropic.com/v1/messages/batches", []string{ownHeader}, inject.ErrRouteNotListed},
		{"claude", "POST api.anthropic.com:8443/v1/messages", nil, inject.ErrRouteNotListed},
		{"claude", "POST api.anthropic.com/api/oauth/claude_cli/create_api_key", []string{ownHeader}, inject.ErrClosedRoute},
		{"claude", "GET api.anthropic.com/", nil, inject.ErrRouteNotListed},
		{"claude", claudeMessages, []string{ownHeader, "X-HTTP-Method-Override: DELETE"}, inject.ErrRouteNotListed},
		{"codex", "GET api.openai.com/v1/models", []string{"Authorization: Bearer {}", "Upgrade: websocket"}, inject.ErrRouteNotListed},
		{"search", "GET api.example.com/v1", []string{"X-Token: key={};"}, inject.ErrRouteNotListed},
		{"search", "TRACE api.example.com/any", []string{"X-Token: key={};"}, inject.ErrRouteNotListed},
		{"search", "trace api.example.com/any", []string{"X-Token: key={};"}, inject.ErrRouteNotListed},
	} {
		if _, err := checkRequest(t, inject.Keyring{keys[test.key]}, test.request, test.headers...); !errors.Is(err, test.want) {
			t.Errorf("%s with %q: got %v, want %v", test.request, test.headers, err, test.want)
		}
	}
}

func TestCheckRefusesPathTraversal(t *testing.T) {
	keyring := inject.Keyring{fileKey(t, searchAPI, realKey)}
	for path := range strings.FieldsSeq(`../admin ./x %2e%2e/admin .%2E%2fadmin %252e%252e/admin %25252525252e ..;/admin ..%20/admin ..\admin %5c x%00 .. x#y`) {
		if _, err := checkRequest(t, keyring, "GET api.example.com/v1/"+path, "X-Token: key={};"); !errors.Is(err, allowlist.ErrAmbiguous) {
			t.Errorf("/v1/%s: got %v, want it ambiguous", path, err)
		}
	}
}

func TestSuggestedRouteAllowsOnlyTheRefusedRequest(t *testing.T) {
	for _, test := range []struct {
		request, want string
		headers       []string
	}{
		{"PUT api.openai.com/v2/a%2Fb:c", "PUT api.openai.com/v2/a%2Fb:c", []string{bearerHeader}},
		{"GET api.openai.com/v1/realtime", "WEBSOCKET api.openai.com/v1/realtime", handshakeHeaders},
		{"GET api.openai.com/v1/*", "", []string{bearerHeader}},
		{`GET api.openai.com/x","api.openai.com`, "", []string{bearerHeader}},
		{"GET,POST api.openai.com/v1/files", "", []string{bearerHeader}},
		{"TRACE api.openai.com/v1/files", "", []string{bearerHeader}},
		{"GET api.openai.com/" + strings.Repeat("x", 300), "", []string{bearerHeader}},
	} {
		_, err := checkRequest(t, inject.Keyring{fileKey(t, codexAPIKey, realKey)}, test.request, test.headers...)
		unlisted, ok := errors.AsType[*inject.UnlistedRouteError](err)
		if !ok || unlisted.Route != test.want || unlisted.Credential != "codex" {
			t.Fatalf("%s: got %#v, want the route %q", test.request, err, test.want)
		}
		if test.want != "" {
			wider := codexAPIKey
			wider.Routes = []string{test.want}
			mustSwap(t, fileKey(t, wider, realKey), test.request, test.headers...)
			mustSwap(t, fileKey(t, wider, realKey), "GET api.openai.com/v1/models", bearerHeader)
		}
	}
}

func TestWildcardRouteDoesNotOpenAClosedRoute(t *testing.T) {
	wide := codexChatGPT
	wide.Routes = []string{"chatgpt.com/*"}
	keyring := inject.Keyring{fileKey(t, wide, realKey)}
	assert.Must(checkRequest(t, keyring, "POST chatgpt.com/backend-api/accounts/other", bearerHeader))(t)
	for path := range strings.FieldsSeq("accounts/switch-workspace-token /accounts//Switch-Workspace-Token/ accounts%2Fswitch%252Dworkspace-token accounts;v=1/switch-workspace-token") {
		if _, err := checkRequest(t, keyring, "POST chatgpt.com/backend-api/"+path, bearerHeader); !errors.Is(err, inject.ErrClosedRoute) {
			t.Errorf("%s: got %v", path, err)
		}
	}
}

func TestStandInSelectsTheCredential(t *testing.T) {
	first, second := fileKey(t, claudeAPIKey, realKey), fileKey(t, inject.Definition{Name: "work", Profile: "claude-api-key"}, "made-up-work-key")
	missing := inject.Key{Credential: inject.Missing("old", first.Credential.Targets()), StandIn: inject.NewStandIn()}
	keyring := inject.Keyring{first, second, missing}

	if got := assert.Must(checkRequest(t, keyring, claudeMessages, "X-Api-Key: "+string(second.StandIn)))(t).Credential(); got != "work" {
		t.Errorf("chose %q, want work", got)
	}
	if _, err := checkRequest(t, keyring, claudeMessages, "X-Api-Key: {}", "Authorization: Bearer "+string(second.StandIn)); !errors.Is(err, inject.ErrForeignCredential) {
		t.Errorf("with two stand-ins: got %v, want a foreign credential", err)
	}
	for _, keyring := range []inject.Keyring{keyring, {missing}} {
		if _, err := checkRequest(t, keyring, claudeMessages, "X-Api-Key: "+string(missing.StandIn)); !errors.Is(err, inject.ErrMissingCredential) {
			t.Errorf("with a missing credential's stand-in: got %v", err)
		}
	}
}

func TestWebSocketNeedsAWebSocketRoute(t *testing.T) {
	keyring := inject.Keyring{fileKey(t, codexAPIKey, realKey)}
	for _, test := range []struct {
		request string
		headers []string
	}{
		{"GET api.openai.com/v1/models", handshakeHeaders},
		{"POST api.openai.com/v1/responses", handshakeHeaders},
		{responsesWebSocket, []string{bearerHeader}},
		{responsesWebSocket, []string{bearerHeader, "Upgrade: websocket"}}, // This would be forwarded as an ordinary GET.
		{responsesWebSocket, []string{bearerHeader, "Connection: Upgrade", "Upgrade: websocket, h2c"}},
		{responsesWebSocket, []string{bearerHeader, "Connection: Upgrade", "Upgrade: websocket", "Upgrade: h2c"}},
		{"WEBSOCKET api.openai.com/v1/responses", []string{bearerHeader}},
	} {
		if _, err := checkRequest(t, keyring, test.request, test.headers...); !errors.Is(err, inject.ErrRouteNotListed) {
			t.Errorf("%s with %q: got %v", test.request, test.headers, err)
		}
	}
}

func TestRefusedRequestDoesNotRunTheCommand(t *testing.T) {
	marker := filepath.Join(t.TempDir(), "ran")
	d := claudeOAuth
	d.Source.Command = []string{os.Args[0], "touch", marker}
	keyring := inject.Keyring{newKey(t, assert.Must(inject.Open(d))(t))}
	for request, header := range map[string]string{"POST api.anthropic.com/v1/files": bearerHeader, claudeMessages: "Authorization: Bearer other"} {
		if _, err := checkRequest(t, keyring, request, header); err == nil {
			t.Errorf("%s passed", request)
		}
	}
	if _, err := os.Stat(marker); err == nil {
		t.Error("the command ran")
	}

	_, _ = checkRequest(t, keyring, claudeMessages, bearerHeader)
	assert.Must(os.Stat(marker))(t)
}
