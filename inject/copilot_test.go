package inject_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

const copilotHost = "api.business.githubcopilot.com"

var copilot = inject.Definition{Name: "copilot", Profile: "copilot"}

// copilotRequest returns a request such as "GET host/path". In the headers, {} stands for the key's stand-in.
func copilotRequest(t *testing.T, key inject.Key, request string, headers ...string) inject.Request {
	method, rest, _ := strings.Cut(request, " ")
	host, path, _ := strings.Cut(rest, "/")
	target := assert.Must(allowlist.ParseTarget(host, 443))(t)
	return inject.Request{Target: target, Method: method, Path: "/" + path, Header: parseHeaders(key.StandIn, headers...), HasBody: method == http.MethodPost}
}

func TestCopilotSwapsEachFormOfItsStandIn(t *testing.T) {
	key := fileKey(t, copilot, realKey)
	assert.Equal(t, inject.Keyring{key}.Env()["COPILOT_GITHUB_TOKEN"], "gho_"+string(key.StandIn))
	for _, request := range []string{"POST api.githubcopilot.com/responses", "POST " + copilotHost + "/v1/messages", "GET api.github.com/copilot_internal/user"} {
		for _, value := range []string{"Bearer gho_{}", "bearer gho_{}", "token gho_{}", "Bearer {}"} {
			assert.Equal(t, applySwap(t, key, request, "Authorization: "+value).Header.Get("Authorization"), "Bearer "+realKey)
		}
		for _, headers := range [][]string{
			nil, {"Authorization: Bearer gho_"}, {"Authorization: token gho_someoneElses"}, {"Authorization: Bearer ghp_{}"},
			{"Authorization: Bearer gho_gho_{}"}, {bearerHeader, "Request-HMAC: 1.someone-elses"},
		} {
			if _, err := checkRequest(t, inject.Keyring{key}, request, headers...); !errors.Is(err, inject.ErrForeignCredential) {
				t.Errorf("%s with %q: got %v", request, headers, err)
			}
		}
	}
}

func TestCopilotOpensNothingElse(t *testing.T) {
	keyring := inject.Keyring{fileKey(t, copilot, realKey)}
	for _, request := range []string{
		"POST " + copilotHost + "/mcp", "POST " + copilotHost + "/mcp/readonly", "POST " + copilotHost + "/agents/chat",
		"POST " + copilotHost + "/embeddings", "POST " + copilotHost + "/model/fusion", "POST " + copilotHost + "/models/gpt-5/policy",
		"GET api.github.com/user", "POST api.github.com/graphql", "POST api.github.com/gists", "POST api.github.com/copilot_internal/user",
	} {
		_, err := checkRequest(t, keyring, request, bearerHeader)
		if !errors.Is(err, inject.ErrRouteNotListed) {
			t.Errorf("%s: got %v", request, err)
		}
		if _, isSuggested := errors.AsType[*inject.UnlistedRouteError](err); isSuggested && strings.Contains(request, "/mcp") {
			t.Errorf("%s: the error suggests adding the route", request)
		}
	}

	widened := copilot
	widened.Routes = []string{"GET api.github.com/*"}
	keyring = inject.Keyring{fileKey(t, widened, realKey)}
	for _, path := range []string{"/copilot_internal/v2/token", "/Copilot_Internal/v2/%74oken.json"} {
		if _, err := checkRequest(t, keyring, "GET api.github.com"+path, bearerHeader); !errors.Is(err, inject.ErrClosedRoute) {
			t.Errorf("%s: got %v", path, err)
		}
	}
}

func TestCopilotSharesGitHubsAPIWithGitHubRead(t *testing.T) {
	const readToken = "made-up-read-token"
	key := fileKey(t, copilot, realKey)
	reader := fileKey(t, inject.Definition{Name: "github", Profile: "github-read", Repositories: []string{"acme/shop"}}, readToken)
	keyring := inject.Keyring{key, reader}
	assert.Equal(t, keyring.Env()["GH_TOKEN"], string(reader.StandIn))

	issues := copilotRequest(t, key, "GET api.github.com/repos/acme/shop/issues")
	assert.Equal(t, keyring.ClaimsHost(issues.Target.Host) || inject.IsAIHost(issues.Target.Host), false)
	issues.Read = true
	for _, value := range []string{"", "token " + string(reader.StandIn), "token gho_" + string(key.StandIn)} {
		issues.Header.Set("Authorization", value)
		assert.Equal(t, assert.Must(keyring.Check(t.Context(), issues))(t).Credential(), "github")
	}
	_, err := keyring.Check(t.Context(), copilotRequest(t, reader, "GET api.github.com/copilot_internal/user", bearerHeader))
	assert.Equal(t, errors.Is(err, inject.ErrRouteNotListed), true)

	// The rules decide any other request, which then loses the stand-in.
	other := copilotRequest(t, key, "GET api.github.com/repos/github/copilot-cli/releases", "Authorization: token gho_{}")
	assert.Equal(t, keyring.HasRoute(other), false)
	assert.Equal(t, keyring.IsStrayRequest(other), true)
	assert.Equal(t, keyring.IsStrayRequest(copilotRequest(t, reader, "GET api.github.com/user", bearerHeader)), false)
	keyring.RemoveStandIns(other.Target.Host, other.Header)
	assert.Equal(t, len(other.Header), 0)
}

func TestCopilotChecksEveryBody(t *testing.T) {
	key := fileKey(t, copilot, realKey)
	for _, test := range []struct {
		path, body, tool string
		spends           bool
	}{
		{"/chat/completions", `{"web_search_options":{}}`, "web_search", true},
		{"/chat/completions", `{"messages":[{"copilot_references":[{"type":"github.repository"}]}]}`, "connector", true},
		{"/chat/completions", `{"copilot_thread_id":"t"}`, "stored", true},
		{"/responses", `{"tools":[{"type":"code_interpreter"}]}`, "code_execution", true},
		{"/v1/messages", `{"tools":[{"type":"web_fetch_20250910"}]}`, "web_fetch", true},
		{"/auto", `{"prompt":"hi","has_image":false,"multi_turn":{"routing_intent":"anchor"}}`, "", false},
		{"/auto", `{"prompt":"hi","attachments":[{"file_id":"f"}]}`, "stored", false},
		{"/models/session", `{"auto_mode":{"model_hints":["auto"]}}`, "", false},
		{"/models/session/intent", `{"prompt":"hi","tools":[{"type":"new_tool"}]}`, "new_tool", false},
	} {
		req := copilotRequest(t, key, "POST "+copilotHost+test.path, bearerHeader)
		swap := assert.Must(inject.Keyring{key}.Check(t.Context(), req))(t)
		got := assert.Must(swap.ReadModelRequest(t.Context(), strings.NewReader(test.body), req.Header))(t)
		if strings.Join(got.Tools, ",") != test.tool || got.Spends != test.spends {
			t.Errorf("%s with %s: got %+v", test.path, test.body, got)
		}
	}
}

func TestRefusalHasTheStatusThatCopilotCLIShows(t *testing.T) {
	for _, test := range []struct {
		path, userAgent, start string
		final                  bool
		want                   int
	}{
		{"/v1/messages", "copilot/1.0.102 (linux)", `{"type":"error"`, true, http.StatusBadRequest},
		{"/models", "copilot/1.0.102 (linux)", `{"error"`, true, http.StatusBadRequest},
		{"/responses", "copilot/1.0.102 (linux)", `{"error"`, false, http.StatusBadGateway},
		{"/chat/completions", "curl/8", `{"error"`, true, http.StatusBadGateway},
	} {
		req := copilotRequest(t, inject.Key{}, "POST "+copilotHost+test.path, "User-Agent: "+test.userAgent)
		status, body := inject.Refusal{Status: http.StatusBadGateway, Message: "Ask your user.", Final: test.final}.Render(req, http.Header{})
		if status != test.want || !strings.HasPrefix(string(body), test.start) {
			t.Errorf("%+v: got %d with %s", test, status, body)
		}
	}
}

func TestFindSignInReadsCopilotsCommentedFile(t *testing.T) {
	const name, comments = ".copilot/config.json", "// User settings belong in settings.json.\n// This file is managed automatically.\n"
	for content, want := range map[string]string{
		`{"authTokens":{"https://github.com:octo":{"token":"gho_madeUp"}}}`:                              name,
		`{"copilotTokens":{"https://github.com:octo":"gho_madeUp"}}`:                                     name,
		`{"lastLoggedInUser":{"host":"https://github.com","login":"octo"}}`:                              name,
		`{"authTokens":{"https://github.com:octo":{"token":"gho_` + string(inject.NewStandIn()) + `"}}}`: "",
		`{"trustedFolders":["/"]}`: "",
	} {
		assert.Equal(t, assert.Must(inject.FindSignIn(fstest.MapFS{name: {Data: []byte(comments + content)}}))(t), want)
	}
}

func TestCopilotsStandInIsNoCredential(t *testing.T) {
	d := copilot
	d.Source.File = writeTempFile(t, "gho_"+string(inject.NewStandIn()))
	_, err := inject.Load(t.Context(), d)
	assert.ErrorContains(t, err, "holds a stand-in")
}
