package server_test

import (
	"encoding/json"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestEveryDescribedCallNeedsTheTokenButTheProbes(t *testing.T) {
	ts := newTestServer(t).start("")
	description := decode[struct {
		Paths map[string]map[string]json.RawMessage
	}](ts.callAPI("GET /openapi.json", "", "Authorization: "))
	password := ts.sandbox("default").ProxyURL
	password = password[strings.Index(password, "default:")+8 : strings.Index(password, "@")]

	calls := 0
	for path, methods := range description.Paths {
		for method := range methods {
			calls++
			request := strings.ToUpper(method) + " " + strings.NewReplacer("{session}", "default", "{id}", "x").Replace(path)
			for _, authorization := range []string{"", "Bearer", "Bearer " + password, "Bearer " + ts.token + "x", "Basic " + ts.token} {
				switch header := "Authorization: " + authorization; path {
				case "/healthz", "/readyz":
					ts.callAPI(request, "", header).want(http.StatusOK)
				case "/v1/page/tokens":
					ts.callAPI(request, `{"code":""}`, header).wantProblem(http.StatusUnauthorized)
				default:
					ts.callAPI(request, "", header).wantProblem(http.StatusUnauthorized)
				}
			}
		}
	}
	if calls != 46 {
		t.Errorf("%d calls are described, want 46", calls)
	}
}

func TestAdminTokenCanComeFromAFile(t *testing.T) {
	ts := newTestServer(t)
	ts.writeFile("token", "made-up-admin-token\n")
	ts.start("admin_token_file: token").callAPI("GET /v1/rules", "", "Authorization: Bearer made-up-admin-token").want(http.StatusOK)
}

func TestTheProxyDoesNotLeadToTheAdminPort(t *testing.T) {
	ts := newTestServer(t).start("allow: ['*:*']\nadmin_hosts: [proxy.corp.example]")
	ts.SetAddrs("proxy.corp.example", "127.0.0.1")
	_, port, _ := net.SplitHostPort(ts.server.Admin)
	s := ts.sandbox("default")
	for _, host := range []string{"127.0.0.1", "localhost", "0.0.0.0", "2130706433", "[::ffff:127.0.0.1]", "proxy.corp.example"} {
		res := s.request("GET http://"+host+":"+port+"/v1/sessions", "Authorization: Bearer "+ts.token).want(http.StatusForbidden)
		assert.Contains(t, res.header.Get("Proxy-Status"), "reserved_address")
		s.request("GET https://"+host+":"+port+"/v1/sessions").want(0, "Forbidden") // The CONNECT itself is refused.
	}
	if len(ts.Dials()) > 0 {
		t.Errorf("dialled %v", ts.Dials())
	}
}

func TestCrossSiteRequestsCannotDecide(t *testing.T) {
	ts := newTestServer(t).start("admin_hosts: [proxy.corp.example]")
	ts.sandbox("default").request("GET http://a.test/").want(http.StatusForbidden)
	path := "/v1/pending/" + listItems[api.Pending](ts, "/v1/pending")[0].ID + "/decision"
	const decision = `{"action":"allow","scope":"always"}`

	for header, status := range map[string]int{
		"Host: evil.test":                                 http.StatusForbidden,
		"Host: localhost.evil.test":                       http.StatusForbidden,
		"Origin: http://evil.test":                        http.StatusForbidden,
		"Origin: http://127.0.0.1:1":                      http.StatusForbidden,
		"Origin: null":                                    http.StatusForbidden,
		"Sec-Fetch-Site: cross-site":                      http.StatusForbidden,
		"Content-Type: text/plain":                        http.StatusUnsupportedMediaType,
		"Content-Type: application/x-www-form-urlencoded": http.StatusUnsupportedMediaType,
	} {
		ts.callAPI("POST "+path, decision, header).wantProblem(status)
	}
	ts.callAPI("GET "+path+"?action=allow&scope=always", decision).wantProblem(http.StatusMethodNotAllowed)
	ts.callAPI("GET /healthz", "", "Host: evil.test").wantProblem(http.StatusForbidden)
	if rules := listItems[api.Rule](ts, "/v1/rules"); len(rules) > 0 {
		t.Fatalf("made %+v", rules)
	}

	ts.callAPI("GET /v1/rules", "", "Host: localhost:1").want(http.StatusOK)
	ts.callAPI("POST "+path, decision, "Host: PROXY.corp.example", "Origin: https://proxy.corp.example", "Sec-Fetch-Site: same-origin").want(http.StatusOK)
}
