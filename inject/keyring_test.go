package inject_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// headerOf reads lines like "Name: value", in which {} is a stand-in.
func headerOf(standIn inject.StandIn, lines ...string) http.Header {
	header := http.Header{}
	for _, line := range lines {
		name, value, _ := strings.Cut(strings.ReplaceAll(line, "{}", string(standIn)), ": ")
		header.Add(name, value)
	}
	return header
}

// check judges a request like "GET host/path". In its headers, {} is the first
// key's stand-in.
func check(t testing.TB, ring inject.Keyring, request string, headers ...string) (*inject.Swap, error) {
	method, rest, _ := strings.Cut(request, " ")
	authority, path, _ := strings.Cut(rest, "/")
	target := testnet.Must(allowlist.ParseTarget(authority, 443))(t)
	return ring.Check(t.Context(), inject.Request{Target: target, Method: method, Path: "/" + path, Header: headerOf(ring[0].StandIn, headers...)})
}

// sent returns a request that was aimed at another host, as the swap leaves it.
func sent(t testing.TB, key inject.Key, request string, headers ...string) *http.Request {
	out := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "http://elsewhere.test/", nil)
	out.Header, out.Trailer = headerOf(key.StandIn, headers...), http.Header{"X-Api-Key": {"late"}}
	testnet.Must(check(t, inject.Keyring{key}, request, headers...))(t).Apply(out)
	return out
}

func TestCheck(t *testing.T) {
	const messages, own = "POST api.anthropic.com/v1/messages", "X-Api-Key: {}"
	keys := map[string]inject.Key{"claude": load(t, claude, realKey), "codex": load(t, codex, realKey), "search": load(t, search, realKey)}
	for _, c := range []struct {
		key, request string
		headers      []string
		want         error
	}{
		{"claude", messages, []string{own}, nil},
		{"claude", messages, []string{own, "Authorization: Bearer {}", "Api-Key: "}, nil},
		{"claude", "GET api.anthropic.com/api/web/domain_info", nil, nil},
		{"codex", "GET chatgpt.com/backend-api/codex/models", []string{"Authorization: bearer {}"}, nil},
		{"search", "HEAD api.example.com/v1/a%2Fb/..x/100%25", []string{"X-Token: key={};"}, nil},
		{"search", "DELETE api.example.com/any", []string{"X-Token: key={};"}, nil},

		{"claude", messages, nil, inject.ErrForeignCredential},
		{"claude", messages, []string{"X-Api-Key: sk-other"}, inject.ErrForeignCredential},
		{"claude", messages, []string{"X-Api-Key: " + string(inject.NewStandIn())}, inject.ErrForeignCredential},
		{"claude", messages, []string{"X-Api-Key: {}, sk-other"}, inject.ErrForeignCredential},
		{"claude", messages, []string{own, own}, inject.ErrForeignCredential},
		{"claude", messages, []string{own, "Authorization: Bearer sk-other"}, inject.ErrForeignCredential},
		{"claude", messages, []string{own, "Api-Key: sk-other"}, inject.ErrForeignCredential},
		{"claude", messages, []string{own, "X_api_key: sk-other"}, inject.ErrForeignCredential},
		{"claude", "GET api.anthropic.com/api/web/domain_info", []string{"X-Api-Key: sk-other"}, inject.ErrForeignCredential},
		{"codex", responsesSocket, append(handshake, "Sec-WebSocket-Protocol: realtime, openai-insecure-api-key.sk-other"), inject.ErrForeignCredential},
		{"search", "GET api.example.com/v1/x", []string{"X-Token: key=other;"}, inject.ErrForeignCredential},

		{"claude", "GET api.anthropic.com/v1/messages", []string{own}, inject.ErrRouteNotListed},
		{"claude", "post api.anthropic.com/v1/messages", []string{own}, inject.ErrRouteNotListed},
		{"claude", "POST api.anthropic.com/v1/messages/batches", []string{own}, inject.ErrRouteNotListed},
		{"claude", "POST api.anthropic.com:8443/v1/messages", nil, inject.ErrRouteNotListed},
		{"claude", "POST api.anthropic.com/api/oauth/claude_cli/create_api_key", []string{own}, inject.ErrClosedRoute},
		{"claude", "GET api.anthropic.com/", nil, inject.ErrRouteNotListed},
		{"claude", messages, []string{own, "X-HTTP-Method-Override: DELETE"}, inject.ErrRouteNotListed},
		{"codex", "GET api.openai.com/v1/models", []string{"Authorization: Bearer {}", "Upgrade: websocket"}, inject.ErrRouteNotListed},
		{"search", "GET api.example.com/v1", []string{"X-Token: key={};"}, inject.ErrRouteNotListed},
		{"search", "TRACE api.example.com/any", []string{"X-Token: key={};"}, inject.ErrRouteNotListed},
		{"search", "trace api.example.com/any", []string{"X-Token: key={};"}, inject.ErrRouteNotListed},
	} {
		if _, err := check(t, inject.Keyring{keys[c.key]}, c.request, c.headers...); !errors.Is(err, c.want) {
			t.Errorf("%s with %q: got %v, want %v", c.request, c.headers, err, c.want)
		}
	}
}

func TestAPathCannotClimbOutOfItsRoute(t *testing.T) {
	ring := inject.Keyring{load(t, search, realKey)}
	for path := range strings.FieldsSeq(`../admin ./x %2e%2e/admin .%2E%2fadmin %252e%252e/admin %25252525252e ..;/admin ..%20/admin ..\admin %5c x%00 .. x#y`) {
		if _, err := check(t, ring, "GET api.example.com/v1/"+path, "X-Token: key={};"); !errors.Is(err, allowlist.ErrAmbiguous) {
			t.Errorf("/v1/%s: got %v, want it ambiguous", path, err)
		}
	}
}

func TestTheRouteThatARefusalNamesOpensJustThatRequest(t *testing.T) {
	for _, c := range []struct {
		request, want string
		headers       []string
	}{
		{"PUT api.openai.com/v2/a%2Fb:c", "PUT api.openai.com/v2/a%2Fb:c", []string{bearer}},
		{"GET api.openai.com/v1/realtime", "WEBSOCKET api.openai.com/v1/realtime", handshake},
		{"GET api.openai.com/v1/*", "", []string{bearer}},
		{`GET api.openai.com/x","api.openai.com`, "", []string{bearer}},
		{"GET,POST api.openai.com/v1/files", "", []string{bearer}},
		{"TRACE api.openai.com/v1/files", "", []string{bearer}},
		{"GET api.openai.com/" + strings.Repeat("x", 300), "", []string{bearer}},
	} {
		_, err := check(t, inject.Keyring{load(t, codex, realKey)}, c.request, c.headers...)
		unlisted, ok := errors.AsType[*inject.UnlistedRouteError](err)
		if !ok || unlisted.Route != c.want || unlisted.Credential != "codex" {
			t.Fatalf("%s: got %#v, want the route %q", c.request, err, c.want)
		}
		if c.want != "" {
			wider := codex
			wider.Routes = []string{c.want}
			testnet.Must(check(t, inject.Keyring{load(t, wider, realKey)}, c.request, c.headers...))(t)
			testnet.Must(check(t, inject.Keyring{load(t, wider, realKey)}, "GET api.openai.com/v1/models", bearer))(t)
		}
	}
}

func TestNoRouteOpensOneThatHandsOutACredential(t *testing.T) {
	wide := chatGPT
	wide.Routes = []string{"chatgpt.com/*"}
	ring := inject.Keyring{load(t, wide, realKey)}
	testnet.Must(check(t, ring, "POST chatgpt.com/backend-api/accounts/other", bearer))(t)
	for path := range strings.FieldsSeq("accounts/switch-workspace-token /accounts//Switch-Workspace-Token/ accounts%2Fswitch%252Dworkspace-token accounts;v=1/switch-workspace-token") {
		if _, err := check(t, ring, "POST chatgpt.com/backend-api/"+path, bearer); !errors.Is(err, inject.ErrClosedRoute) {
			t.Errorf("%s: got %v", path, err)
		}
	}
}

func TestTheStandInSelectsTheCredential(t *testing.T) {
	const messages = "POST api.anthropic.com/v1/messages"
	first, second := load(t, claude, realKey), load(t, inject.Definition{Name: "work", Profile: "claude-api-key"}, "made-up-work-key")
	gone := inject.Key{Credential: inject.Missing("old", first.Credential.Targets()), StandIn: inject.NewStandIn()}
	ring := inject.Keyring{first, second, gone}

	if got := testnet.Must(check(t, ring, messages, "X-Api-Key: "+string(second.StandIn)))(t).Credential(); got != "work" {
		t.Errorf("chose %q, want work", got)
	}
	if _, err := check(t, ring, messages, "X-Api-Key: {}", "Authorization: Bearer "+string(second.StandIn)); !errors.Is(err, inject.ErrForeignCredential) {
		t.Errorf("with two stand-ins: got %v, want a foreign credential", err)
	}
	for _, ring := range []inject.Keyring{ring, {gone}} {
		if _, err := check(t, ring, messages, "X-Api-Key: "+string(gone.StandIn)); !errors.Is(err, inject.ErrMissingCredential) {
			t.Errorf("with a missing credential's stand-in: got %v", err)
		}
	}
}

func TestApply(t *testing.T) {
	out := sent(t, load(t, codex, realKey), "GET chatgpt.com/backend-api/codex/models",
		"Authorization: Bearer {}", "X-Api-Key: {}", "X-Other: kept", "Accept-Encoding: br",
		"Cookie: session=theirs; __cf_bm=1; __cflb=2,session=theirs", "Cookie: _cfuvid=3")
	want := headerOf("", "Authorization: Bearer "+realKey, "X-Other: kept", "Accept-Encoding: identity", "Cookie: __cf_bm=1; _cfuvid=3")
	if diff := cmp.Diff(want, out.Header); diff != "" {
		t.Errorf("headers (-want +got):\n%s", diff)
	}
	if out.URL.String() != "https://chatgpt.com:443/" || out.Host != "chatgpt.com" || out.Trailer != nil {
		t.Errorf("goes to %s with Host %s and trailers %v, want the credential's own host over TLS and none", out.URL, out.Host, out.Trailer)
	}

	open := sent(t, load(t, claude, realKey), "GET api.anthropic.com/api/web/domain_info", "X-Api-Key: {}", "Cookie: a=b")
	if len(open.Header) != 0 {
		t.Errorf("a route that passes without a credential got %v", open.Header)
	}
}
