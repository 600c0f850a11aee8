package inject_test

import (
	"encoding/base64"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

const (
	sentAsBearer = "Bearer " + realKey
	sentNothing  = ""
	noRoute      = "no route"
)

var sentAsBasic = "Basic " + base64.StdEncoding.EncodeToString([]byte("x-access-token:"+realKey))

func gitHubRead(baseURL string) inject.Definition {
	return inject.Definition{Name: "github", Profile: "github-read", Repositories: []string{"Acme/shop", "acme/lib-*"}, BaseURL: baseURL}
}

// newRead returns a request such as "GET host/path" that is known to only fetch.
func newRead(t *testing.T, request string) inject.Request {
	method, rest, _ := strings.Cut(request, " ")
	authority, path, _ := strings.Cut(rest, "/")
	return inject.Request{Target: assert.Must(allowlist.ParseTarget(authority, 443))(t), Method: method, Path: "/" + path, Read: true}
}

// wantAuthorizations checks the Authorization header with which each read leaves.
func wantAuthorizations(t *testing.T, keyring inject.Keyring, want map[string]string) {
	t.Helper()
	for request, authorization := range want {
		got, read := noRoute, newRead(t, request)
		if keyring.HasRoute(read) {
			out := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil)
			assert.Must(keyring.Check(t.Context(), read))(t).Apply(out)
			got = out.Header.Get("Authorization")
		}
		if got != authorization {
			t.Errorf("%s: got %q, want %q", request, got, authorization)
		}
		if read.Read = false; keyring.HasRoute(read) {
			t.Errorf("%s has a route although it may write", request)
		}
	}
}

func TestGitHubReadCoversOnlyItsRepositories(t *testing.T) {
	keyring := inject.Keyring{fileKey(t, gitHubRead(""), realKey)}
	wantAuthorizations(t, keyring, map[string]string{
		"GET github.com/acme/shop/info/refs":                    sentAsBasic,
		"POST github.com/ACME/Shop.git/git-upload-pack":         sentAsBasic,
		"POST github.com/acme/lib-a.git/info/lfs/objects/batch": sentAsBasic,
		"GET github.com/acme/shop/archive/refs/tags/v1.tar.gz":  sentAsBearer,
		"GET api.github.com/repos/acme/shop":                    sentAsBearer,
		"GET api.github.com/repos/acme/lib-a/pulls/1/files":     sentAsBearer,
		"GET raw.githubusercontent.com/acme/shop/main/go.mod":   sentAsBearer,
		"GET codeload.github.com/acme/lib-a/tar.gz/main":        sentAsBearer,

		"GET release-assets.githubusercontent.com/github-production-release-asset/1/2": sentNothing,

		"GET github.com/acme/shopping/info/refs":                    noRoute,
		"GET github.com/acme/shop.wiki.git/info/refs":               noRoute,
		"GET github.com/other/shop/info/refs":                       noRoute,
		"GET github.com/OWNER/REPO/info/refs":                       noRoute,
		"GET github.com/acme/lib-%2f..%2fsecret/info/refs":          noRoute,
		"GET raw.githubusercontent.com/acme/shop/../secret/main/x":  noRoute,
		"GET github.com/acme/shop/settings":                         noRoute,
		"GET api.github.com/user":                                   noRoute,
		"POST api.github.com/graphql":                               noRoute,
		"GET api.github.com/repos/acme/lib-a/hooks":                 noRoute,
		"GET api.github.com/repos/acme/shop/actions/variables":      noRoute,
		"GET api.github.com/repos/acme/shop/secret-scanning/alerts": noRoute,
	})
	assert.Equal(t, keyring.Env(), map[string]string{"GH_TOKEN": string(keyring[0].StandIn)})
	if gitHub := assert.Must(allowlist.ParseHost("github.com"))(t); keyring.ClaimsHost(gitHub) || inject.IsAIHost(gitHub) {
		t.Error("the credential takes over github.com")
	}

	everything := gitHubRead("")
	everything.Repositories = []string{"acme/*"}
	wantAuthorizations(t, inject.Keyring{fileKey(t, everything, realKey)}, map[string]string{
		"GET raw.githubusercontent.com/acme/any/main/x":      sentAsBearer,
		"GET raw.githubusercontent.com/acme/../other/secret": noRoute,
	})
}

func TestGitHubReadServesEnterprise(t *testing.T) {
	server := inject.Keyring{fileKey(t, gitHubRead("https://ghe.example.com:8443/api/v3/"), realKey)}
	wantAuthorizations(t, server, map[string]string{
		"GET ghe.example.com:8443/acme/shop.git/info/refs":       sentAsBasic,
		"GET ghe.example.com:8443/api/v3/repos/acme/shop/issues": sentAsBearer,
		"GET ghe.example.com:8443/raw/acme/shop/main/go.mod":     sentAsBearer,
		"GET raw.ghe.example.com:8443/acme/shop/main/go.mod":     sentAsBearer,
		"GET ghe.example.com:8443/api/v3/user":                   noRoute,
		"GET github.com/acme/shop/info/refs":                     noRoute,
	})
	assert.Equal(t, server.Env(), map[string]string{"GH_ENTERPRISE_TOKEN": string(server[0].StandIn), "GH_HOST": "ghe.example.com:8443"})

	wantAuthorizations(t, inject.Keyring{fileKey(t, gitHubRead("https://acme.ghe.com"), realKey)}, map[string]string{
		"GET acme.ghe.com/acme/shop/info/refs": sentAsBasic,
		"GET api.acme.ghe.com/repos/acme/shop": sentAsBearer,
	})
}

func TestGitHubLinksToFurtherPagesStayOnARoute(t *testing.T) {
	keyring := inject.Keyring{fileKey(t, gitHubRead(""), realKey)}
	res := newResponse(http.NoBody, `Link: <https://api.github.com/repositories/42/issues?page=2>; rel="next"`)
	defer res.Body.Close()
	swap := assert.Must(keyring.Check(t.Context(), newRead(t, "GET api.github.com/repos/acme/shop/issues")))(t)
	assert.NoError(t, swap.MaskReply(res))
	assert.Equal(t, res.Header.Get("Link"), `<https://api.github.com/repos/acme/shop/issues?page=2>; rel="next"`)
}

func TestGitHubReadExplainsBadDefinitions(t *testing.T) {
	for want, edit := range map[string]func(*inject.Definition){
		"needs repositories":      func(d *inject.Definition) { d.Repositories = nil },
		"item 2 as OWNER/NAME":    func(d *inject.Definition) { d.Repositories[1] = "https://github.com/acme/shop" },
		"only the name may have":  func(d *inject.Definition) { d.Repositories[0] = "*/shop" },
		"the site's https URL":    func(d *inject.Definition) { d.BaseURL = "http://ghe.example.com" },
		"base_url: localhost":     func(d *inject.Definition) { d.BaseURL = "https://localhost" },
		"never writes":            func(d *inject.Definition) { d.Routes = []string{"READ,POST api.github.com/graphql"} },
		"only for these profiles": func(d *inject.Definition) { d.Profile = "claude-oauth" },
	} {
		d := gitHubRead("")
		d.Source.Env, d.Routes = "TEST_KEY", []string{"READ api.github.com/rate_limit"}
		assert.NoError(t, d.Validate())
		edit(&d)
		assert.ErrorContains(t, d.Validate(), want)
	}
}
