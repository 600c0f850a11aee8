package server_test

import (
	"encoding/json"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestEveryDescribedCallNeedsTheTokenButTheProbes(t *testing.T) {
	r := newRig(t).start("")
	description := decode[struct {
		Paths map[string]map[string]json.RawMessage
	}](r.call("GET /openapi.json", "", "Authorization: "))
	password := r.sandbox("default").ProxyURL
	password = password[strings.Index(password, "default:")+8 : strings.Index(password, "@")]

	calls := 0
	for path, methods := range description.Paths {
		for method := range methods {
			calls++
			request := strings.ToUpper(method) + " " + strings.NewReplacer("{session}", "default", "{id}", "x").Replace(path)
			for _, authorization := range []string{"", "Bearer", "Bearer " + password, "Bearer " + r.token + "x", "Basic " + r.token} {
				switch header := "Authorization: " + authorization; path {
				case "/healthz", "/readyz":
					r.call(request, "", header).want(http.StatusOK)
				case "/v1/page/tokens":
					r.call(request, `{"code":""}`, header).wantProblem(http.StatusUnauthorized)
				default:
					r.call(request, "", header).wantProblem(http.StatusUnauthorized)
				}
			}
		}
	}
	if calls != 45 {
		t.Errorf("%d calls are described, want 45", calls)
	}
}

func TestTheTokenCanComeFromAFile(t *testing.T) {
	r := newRig(t)
	r.write("token", "made-up-admin-token\n")
	r.start("admin_token_file: token").call("GET /v1/rules", "", "Authorization: Bearer made-up-admin-token").want(http.StatusOK)
}

func TestTheProxyDoesNotLeadToTheAdminPort(t *testing.T) {
	r := newRig(t).start("allow: ['*:*']\nadmin_hosts: [proxy.corp.example]")
	r.Answer("proxy.corp.example", "127.0.0.1")
	_, port, _ := net.SplitHostPort(r.daemon.Admin)
	s := r.sandbox("default")
	for _, host := range []string{"127.0.0.1", "localhost", "0.0.0.0", "2130706433", "[::ffff:127.0.0.1]", "proxy.corp.example"} {
		a := s.do("GET http://"+host+":"+port+"/v1/sessions", "Authorization: Bearer "+r.token).want(http.StatusForbidden)
		testnet.WantText(t, a.header.Get("Proxy-Status"), "reserved_address")
		s.do("GET https://"+host+":"+port+"/v1/sessions").want(0, "Forbidden") // the CONNECT
	}
	if len(r.Dials()) > 0 {
		t.Errorf("dialled %v", r.Dials())
	}
}

func TestAnotherSiteCannotDecide(t *testing.T) {
	r := newRig(t).start("admin_hosts: [proxy.corp.example]")
	r.sandbox("default").do("GET http://a.test/").want(http.StatusForbidden)
	path := "/v1/pending/" + list[api.Pending](r, "/v1/pending")[0].ID + "/decision"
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
		r.call("POST "+path, decision, header).wantProblem(status)
	}
	r.call("GET "+path+"?action=allow&scope=always", decision).wantProblem(http.StatusMethodNotAllowed)
	r.call("GET /healthz", "", "Host: evil.test").wantProblem(http.StatusForbidden)
	if rules := list[api.Rule](r, "/v1/rules"); len(rules) > 0 {
		t.Fatalf("made %+v", rules)
	}

	r.call("GET /v1/rules", "", "Host: localhost:1").want(http.StatusOK)
	r.call("POST "+path, decision, "Host: PROXY.corp.example", "Origin: https://proxy.corp.example", "Sec-Fetch-Site: same-origin").want(http.StatusOK)
}
