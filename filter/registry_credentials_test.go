package filter_test

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// These tests are about credentials that are for no AI provider, such as a git server's.

const gitHost = "git.example.com"

// newGitFixture returns a fixture with a credential that reads one repository on gitHost. That
// host answers with the password that it got, or with "anonymous".
func newGitFixture(t *testing.T) (*fixture, *inject.Credential) {
	var git *inject.Credential
	f := newFixture(t, func(f *fixture, config *filter.Config) {
		git = assert.Must(inject.Load(t.Context(), inject.Definition{
			Name: "git", Host: gitHost, BasicUser: "oauth2", Routes: []string{"READ " + gitHost + "/acme/shop.git/*"}, Source: f.claude.Source(),
		}))(t)
		config.Credentials = append(config.Credentials, git)
	})
	f.HTTPS(gitHost, func(w http.ResponseWriter, req *http.Request) {
		_, _ = io.Copy(io.Discard, req.Body)
		switch user, password, _ := req.BasicAuth(); {
		case user == "oauth2" && password == realKey:
			fmt.Fprint(w, "signed in with ", req.Header.Get("Authorization"))
		case req.Header.Get("Authorization") == "":
			fmt.Fprint(w, "anonymous")
		default:
			fmt.Fprint(w, "stranger ", password)
		}
	})
	return f, git
}

func basicHeader(user, password string) string {
	return "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))
}

func TestListedRouteGetsCredentialWithOrWithoutStandIn(t *testing.T) {
	f, git := newGitFixture(t)
	s := f.newCredentialSandbox(git)
	const url = "https://" + gitHost + "/acme/shop.git/info/refs?service=git-upload-pack"
	masked := "Basic " + strings.Repeat("*", base64.StdEncoding.EncodedLen(len("oauth2:"+realKey)))

	accepted := [][]string{
		{}, {basicHeader("x-access-token", s.standIn())}, {basicHeader(s.standIn(), "")},
		{"Authorization: Bearer " + s.standIn()}, {"Authorization: token " + s.standIn()}, {"Authorization: " + masked},
	}
	for _, headers := range accepted {
		s.do(http.MethodGet, url, headers...).wantStatus(t, http.StatusOK, "signed in with "+masked)
	}
	for _, record := range f.wantRecords(repeatReason(allowed, len(accepted))...) {
		assert.Equal(t, record.Credential, "git")
	}

	other := f.newCredentialSandbox(git)
	for _, header := range []string{basicHeader("oauth2", "someone-elses"), basicHeader("oauth2", other.standIn()), "Authorization: Bearer someone-elses"} {
		s.do(http.MethodGet, url, header).wantRefusal(t, http.StatusForbidden, filter.ForeignCredential)
	}
}

func TestReadRouteGivesCredentialToNoWrite(t *testing.T) {
	f, git := newGitFixture(t)
	s := f.newCredentialSandbox(git)
	const repo = "https://" + gitHost + "/acme/shop.git"
	standIn := basicHeader("oauth2", s.standIn())
	post := func(path, mediaType, body string) response {
		return s.upload(repo+path, strings.NewReader(body), "Content-Type: "+mediaType, standIn)
	}
	lfs := func(operation string) response {
		return post("/info/lfs/objects/batch", "application/vnd.git-lfs+json", `{"operation":"`+operation+`","objects":[]}`)
	}
	post("/git-upload-pack", "application/x-git-upload-pack-request", "0000").wantStatus(t, http.StatusOK, "signed in")
	lfs("download").wantStatus(t, http.StatusOK, "signed in")

	writes := []func() response{
		func() response { return s.do(http.MethodGet, repo+"/info/refs?service=git-receive-pack", standIn) },
		func() response { return post("/git-receive-pack", "application/x-git-receive-pack-request", "0000") },
		func() response { return lfs("upload") },
		func() response {
			return s.do(http.MethodGet, repo+"/info/refs", standIn, "X-HTTP-Method-Override: DELETE")
		},
		func() response { return s.do(http.MethodGet, repo+"/../other.git/info/refs", standIn) },
	}
	for _, write := range writes {
		write().wantRefusal(t, http.StatusForbidden, filter.NotAllowed, "without that credential")
	}
	s.addRules(gitHost)
	for _, write := range writes {
		write().wantStatus(t, http.StatusOK, "anonymous")
	}
}

func TestOtherRoutesOfCredentialHostGoByRules(t *testing.T) {
	f, git := newGitFixture(t)
	f.HTTP(gitHost, func(w http.ResponseWriter, req *http.Request) {
		fmt.Fprintf(w, "cleartext %q", req.Header.Get("Authorization"))
	})
	const otherRepo = "https://" + gitHost + "/public/lib.git/info/refs"
	s := f.newCredentialSandbox(git)
	standIn := basicHeader("oauth2", s.standIn())
	s.get(otherRepo).wantRefusal(t, http.StatusForbidden, filter.NotAllowed)
	s.wantPending(gitHost + ": GET /public/lib.git/info/refs")
	s.get("http://"+gitHost+"/").wantRefusal(t, http.StatusForbidden, filter.NotAllowed, "only over HTTPS")
	f.newInspectingSandbox().get(otherRepo).wantRefusal(t, http.StatusForbidden, filter.NotAllowed, "--credential NAME")

	s.addRules("READ *.example.com")
	s.do(http.MethodGet, otherRepo, standIn).wantStatus(t, http.StatusOK, "anonymous")
	s.do(http.MethodGet, otherRepo, basicHeader("ann", "her-own")).wantStatus(t, http.StatusOK, "stranger her-own")
	s.do(http.MethodGet, "http://"+gitHost+"/acme/shop.git/info/refs", standIn).wantStatus(t, http.StatusOK, `cleartext ""`)
	for _, record := range f.wantRecords(filter.NotAllowed, filter.NotAllowed, filter.NotAllowed, allowed, allowed, allowed) {
		assert.Equal(t, record.Credential, "")
	}

	// A session without the credential does not notice that another has it.
	for _, rule := range []string{"*", "TUNNEL " + gitHost} {
		f.newInspectingSandbox(rule).get("https://"+gitHost+"/acme/shop.git/info/refs").wantStatus(t, http.StatusOK, "anonymous")
	}
	f.newCredentialSandbox(git, "!"+gitHost).get("https://"+gitHost+"/acme/shop.git/info/refs").wantRefusal(t, http.StatusForbidden, filter.Denied)
}

func TestTraceNeverGetsACredential(t *testing.T) {
	f := newFixture(t)
	f.HTTPS("api.example.com", func(w http.ResponseWriter, req *http.Request) { fmt.Fprintf(w, "%q", req.Header.Get("Authorization")) })
	s := f.newCredentialSandbox(f.search, "api.example.com")
	s.do(http.MethodTrace, "https://api.example.com/v1/x", "Authorization: Bearer "+s.standIn()).wantStatus(t, http.StatusOK, `""`)
}

func TestGatewayCredentialIsAsStrictAsAProviders(t *testing.T) {
	const url = "https://llm.example.com/anthropic/v1/messages"
	var gateway *inject.Credential
	f := newFixture(t, func(f *fixture, config *filter.Config) {
		gateway = assert.Must(inject.Load(t.Context(), inject.Definition{
			Name: "gateway", Host: "llm.example.com", Header: "X-Api-Key", Routes: []string{"POST " + url}, Source: f.claude.Source(),
		}))(t)
		config.Credentials = append(config.Credentials, gateway)
	})
	s := f.newCredentialSandbox(gateway, "llm.example.com")
	s.do(http.MethodPost, url).wantRefusal(t, http.StatusForbidden, filter.ForeignCredential)
	s.do(http.MethodPost, url, basicHeader("x", s.standIn())).wantRefusal(t, http.StatusForbidden, filter.ForeignCredential)
	s.do(http.MethodPost, "https://llm.example.com/v1/files", "X-Api-Key: "+s.standIn()).wantRefusal(t, http.StatusForbidden, filter.RouteNotListed)
	f.newSandbox("*").do(http.MethodPost, url, "X-Api-Key: theirs").wantRefusal(t, http.StatusForbidden, filter.NotAllowed)
	f.AssertNoTraffic()
}
