package filter_test

import (
	"crypto/tls"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// Much of the filter's behaviour must be the same however a request passes through it. A test of
// such behaviour runs once for each variant:
//
//	forVariants(t, allVariants, func(t *testing.T, serve serveFunc) {
//		sc := serve(describeRequest)
//		readResponse(sc.startGet("/"), nil).wantStatus(t, http.StatusOK, "got GET /v1/")
//	})

// A proxyMode is how the filter passes a request on.
type proxyMode int

const (
	modePlainHTTP  proxyMode = iota // forwarded in cleartext
	modeTunnel                      // inside TLS that the filter relays unread
	modeCredential                  // intercepted, because the host has a credential
	modeInspect                     // intercepted, because the session has Inspect set
)

// A variant is a proxy mode together with the HTTP version on each side of the filter.
type variant struct {
	name               string
	mode               proxyMode
	h2Client, h2Origin bool
}

var variants = []variant{
	{name: "plain", mode: modePlainHTTP},
	{name: "tunnelled h1", mode: modeTunnel},
	{name: "tunnelled h2", mode: modeTunnel, h2Client: true, h2Origin: true},
	{name: "credential h1 to h1", mode: modeCredential},
	{name: "credential h2 to h1", mode: modeCredential, h2Client: true},
	{name: "credential h2 to h2", mode: modeCredential, h2Client: true, h2Origin: true},
	{name: "inspected h1 to h1", mode: modeInspect},
	{name: "inspected h2 to h1", mode: modeInspect, h2Client: true},
	{name: "inspected h2 to h2", mode: modeInspect, h2Client: true, h2Origin: true},
}

// isParsed reports whether the filter reads each request, and so gives each its own record.
func (v variant) isParsed() bool { return v.mode != modeTunnel }

// These functions select the variants that a test applies to.
func allVariants(variant) bool             { return true }
func http1Client(v variant) bool           { return !v.h2Client }
func http1Origin(v variant) bool           { return !v.h2Origin }
func http2Origin(v variant) bool           { return v.h2Origin }
func http1BothSides(v variant) bool        { return !v.h2Client && !v.h2Origin }
func parsedWithHTTP1Origin(v variant) bool { return v.isParsed() && !v.h2Origin }

// A serveFunc starts a filter and an origin with that handler, as the current variant needs them.
type serveFunc func(handler http.HandlerFunc) scenario

// forVariants runs test over real sockets, as a subtest for each variant that applies.
func forVariants(t *testing.T, applies func(variant) bool, test func(*testing.T, serveFunc)) {
	runVariants(t, applies, func(t *testing.T, v variant) {
		test(t, func(handler http.HandlerFunc) scenario { return v.setUp(newFixture(t), handler) })
	})
}

// forVariantsOnFakeClock is like forVariants, but uses in-memory connections inside synctest.Test.
// Time then passes only while every goroutine is blocked.
func forVariantsOnFakeClock(t *testing.T, applies func(variant) bool, test func(*testing.T, serveFunc)) {
	runVariants(t, applies, func(t *testing.T, v variant) {
		synctest.Test(t, func(t *testing.T) {
			test(t, func(handler http.HandlerFunc) scenario {
				sc := v.setUp(newFixture(t, inMemory), handler)
				sc.client.Timeout = 24 * time.Hour
				return sc
			})
		})
	})
}

func runVariants(t *testing.T, applies func(variant) bool, test func(*testing.T, variant)) {
	for _, v := range variants {
		if applies(v) {
			t.Run(v.name, func(t *testing.T) { test(t, v) })
		}
	}
}

// A scenario is a sandbox, a client and an origin that have been set up for one variant.
type scenario struct {
	*sandbox
	variant
	client  *http.Client
	host    string   // the origin's name
	baseURL string   // the prefix of every request's URL
	headers []string // added to every request
}

// setUp opens a session on f, and starts an origin with that handler.
func (v variant) setUp(f *fixture, handler http.HandlerFunc) scenario {
	sc := scenario{variant: v, sandbox: f.newCredentialSandbox(f.search, "example.com"), host: "example.com"}
	sc.headers = []string{"Authorization: Bearer " + sc.standIn()}

	var requests atomic.Int32
	checkingVersion := func(w http.ResponseWriter, req *http.Request) {
		// Only the first requests are checked, because under load some fall back to HTTP/1.
		if requests.Add(1) < 10 && (req.ProtoMajor == 2) != v.h2Origin {
			f.t.Errorf("the origin got a request over %s", req.Proto)
		}
		handler(w, req)
	}

	switch v.mode {
	case modePlainHTTP:
		f.HTTP(sc.host, checkingVersion)
		sc.client = sc.newHTTP1Client()
		sc.baseURL = "http://example.com/v1"
		return sc
	case modeCredential:
		sc.host = "api.example.com"
	case modeInspect:
		keys := sc.Keys
		sc.sandbox = f.newInspectingSandbox("example.com")
		sc.Keys = keys // This only keeps standIn working. The filter's copy of the session has no keys.
	case modeTunnel:
	}

	config := &tls.Config{Certificates: []tls.Certificate{f.CA.Issue(sc.host)}, NextProtos: []string{"http/1.1"}}
	// With an HTTP/1 client the origin offers HTTP/2 too, to check that the filter does not choose it.
	if v.h2Origin || !v.h2Client {
		config.NextProtos = []string{"h2", "http/1.1"}
	}
	f.TLS(sc.host, config, checkingVersion)
	sc.client = sc.newClientFor(!v.h2Client)
	sc.baseURL = "https://" + sc.host + "/v1"
	return sc
}

// newRequest returns a request for a path below the base URL.
func (sc scenario) newRequest(method, subpath string, body io.Reader, headers ...string) *http.Request {
	return sc.sandbox.newRequest(method, sc.baseURL+subpath, body, append(headers, sc.headers...)...)
}

// startGet sends a GET, and returns as soon as the response's headers have arrived.
func (sc scenario) startGet(subpath string) *http.Response {
	sc.fixture.t.Helper()
	return assert.Must(sc.client.Do(sc.newRequest(http.MethodGet, subpath, nil)))(sc.fixture.t)
}

// dialHTTP1 returns a connection on which the results of formatRequest can be sent.
func (sc scenario) dialHTTP1() *rawConn {
	if sc.mode == modePlainHTTP {
		return sc.dial()
	}
	return sc.connectTLS(sc.host)
}

// formatRequest returns the request line and the headers of an HTTP/1.1 request to the origin.
func (sc scenario) formatRequest(method, subpath string, headers ...string) string {
	return sc.formatRequestTo(sc.host, method, subpath, headers...)
}

// formatRequestTo is like formatRequest, but names any host.
func (sc scenario) formatRequestTo(host, method, subpath string, headers ...string) string {
	headers = append(headers, sc.headers...)
	if sc.mode == modePlainHTTP {
		return sc.sandbox.formatRequest(method+" http://"+host+"/v1"+subpath, headers...)
	}
	return method + " /v1" + subpath + " HTTP/1.1\r\nHost: " + host + "\r\n" + strings.Join(headers, "\r\n") + "\r\n\r\n"
}
