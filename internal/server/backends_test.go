package server_test

import (
	"net/http"
	"testing"

	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestRulesForABackendOutliveItHarmlessly(t *testing.T) {
	ts := newTestServer(t)
	withoutBackend := ts.network
	ts.SetAddrs("nexus.corp.test", "10.213.7.1")
	ts.HTTPS("nexus.corp.test", testnet.TextHandler("a package"))
	ts.withUpstream("backends: [{host: npm.corp.internal, url: 'https://nexus.corp.test/npm'}]").start("")

	ts.callAPI("POST /v1/rules", `{"rule":"TUNNEL npm.corp.internal","action":"allow","scope":"always"}`).want(http.StatusUnprocessableEntity, "always inspected")
	ts.callAPI("POST /v1/rules", `{"rule":"git.corp.internal","action":"allow","scope":"always"}`).want(http.StatusUnprocessableEntity, "upstream.backends")
	ts.callAPI("POST /v1/sessions", `{"name":"build","allow":["READ npm.corp.internal"]}`).want(http.StatusCreated)
	ts.callAPI("GET /v1/sessions/build/explanation?url=https://npm.corp.internal/a", "").want(http.StatusOK, `"allowed"`, `"backend":"https://nexus.corp.test/npm"`)
	ts.sandbox("build").request("GET https://npm.corp.internal/a").want(http.StatusOK, "a package")
	ts.sandbox("build").request("GET http://sandstile.invalid/").want(http.StatusOK, "READ npm.corp.internal")

	ts.network = withoutBackend
	ts.start("")
	ts.callAPI("GET /v1/sessions/build/requests", "").want(http.StatusOK, `"backend":"https://nexus.corp.test/npm"`)
	ts.callAPI("GET /v1/sessions/build/suggestion", "").want(http.StatusOK, "READ npm.corp.internal")
	ts.sandbox("build").request("GET http://npm.corp.internal/a").want(http.StatusForbidden, "upstream.backends")
	assert.Equal(t, len(ts.Dials()), 1)
}
