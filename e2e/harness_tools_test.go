//go:build e2e

package e2e

import (
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

const (
	originHost  = "origin.example.com"
	toolSession = "tools"
	readRule    = "READ " + originHost
)

// The proxy can tunnel a tool's requests, intercept them, or forward them as plain HTTP.
var (
	tlsKinds = []filter.Kind{filter.KindTunnel, filter.KindIntercepted}
	allKinds = []filter.Kind{filter.KindTunnel, filter.KindIntercepted, filter.KindHTTP}
)

// A toolFixture is a machine with a session for everyday tools, and one origin server that the
// session may reach. The origin serves the home's folder "site", and the routes that a test adds
// to mux.
type toolFixture struct {
	*machine
	kind       filter.Kind
	originURL  string
	mux        *http.ServeMux
	envFlags   string // flags for `sandstile env`
	shellSetup string // a script that runs before `sandstile env`
	password   string // the session's proxy password

	mu          sync.Mutex
	connections int      // the number that the origin accepted
	requests    []string // the origin's requests, like "GET /path"
}

// forEachKind runs test as a subtest for each kind of traffic, with the whole origin allowed.
func forEachKind(t *testing.T, kinds []filter.Kind, test func(*testing.T, *toolFixture)) {
	for _, kind := range kinds {
		t.Run(string(kind), func(t *testing.T) { test(t, newToolFixture(t, kind)) })
	}
}

// forEachKindReadOnly is like forEachKind, for a tool that only downloads. The session has a READ
// rule, except for a tunnel, in which the proxy cannot tell reads from writes.
func forEachKindReadOnly(t *testing.T, kinds []filter.Kind, test func(*testing.T, *toolFixture)) {
	for _, kind := range kinds {
		rule := readRule
		if kind == filter.KindTunnel {
			rule = originHost
		}
		t.Run(string(kind), func(t *testing.T) { test(t, newToolFixtureWithRule(t, kind, rule)) })
	}
}

func newToolFixture(t testing.TB, kind filter.Kind) *toolFixture {
	return newToolFixtureWithRule(t, kind, originHost)
}

func newToolFixtureWithRule(t testing.TB, kind filter.Kind, rule string) *toolFixture {
	f := &toolFixture{machine: newMachine(t), kind: kind, mux: http.NewServeMux()}
	scheme := "https"
	if kind == filter.KindHTTP {
		scheme = "http"
	}
	f.originURL = scheme + "://" + originHost
	f.mux.Handle("/", http.FileServer(http.Dir(f.home+"/site")))
	f.serveHost(originHost, scheme, &http.Server{Handler: f, ConnState: f.countConnection})

	f.run(fmt.Sprintf("sandstile session new %s --allow '%s' --hold 0s --inspect=%t", toolSession, rule, kind == filter.KindIntercepted))
	proxy := assert.Must(url.Parse(f.sessionVariable(toolSession, "HTTPS_PROXY")))(t)
	f.password, _ = proxy.User.Password()
	return f
}

// ServeHTTP is the origin's handler. It logs each request, and checks that the proxy's password
// did not come with it.
func (f *toolFixture) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// The proxy cannot remove the header inside a tunnel, and Python's requests 2.28 sends it there.
	if f.kind != filter.KindTunnel && r.Header.Get("Proxy-Authorization") != "" {
		f.t.Errorf("%s %s brought the session's password to the origin", r.Method, r.URL)
	}
	path, _, _ := strings.Cut(r.RequestURI, "?")
	f.mu.Lock()
	f.requests = append(f.requests, r.Method+" "+path)
	f.mu.Unlock()
	f.mux.ServeHTTP(w, r)
}

func (f *toolFixture) countConnection(_ net.Conn, state http.ConnState) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if state == http.StateNew {
		f.connections++
	}
}

// runTool runs a script in the session, with the origin's URL in $ORIGIN. The script must succeed
// and print every phrase, and must not print the session's password.
func (f *toolFixture) runTool(script string, phrases ...string) {
	f.t.Helper()
	out := f.run(f.shellSetup+"\n"+inSession(toolSession+" "+f.envFlags, fmt.Sprintf("export ORIGIN=%s && set -e && {\n%s\n}", f.originURL, script)), phrases...)
	if strings.Contains(out, f.password) {
		f.t.Errorf("%s printed the session's password:\n%s", script, out)
	}
}

// assertRecorded checks that the Network list has requests like "GET /path 200", or the tunnels
// that carried them. In the test network a tool could reach the origin without the proxy, so the
// list must also account for everything that the origin saw.
func (f *toolFixture) assertRecorded(requests ...string) {
	f.t.Helper()
	var listed, recorded []string // the recorded requests, with and without their statuses
	records := f.finishedRecords()
	for _, r := range records {
		if r.Method == http.MethodConnect && r.Port == 80 {
			continue // The requests inside this CONNECT have records of their own.
		}
		if r.Kind != f.kind || r.Host != originHost || r.Outcome != filter.Allowed {
			f.t.Errorf("got %+v, want an allowed record of kind %s for the origin", r, f.kind)
		}
		listed = append(listed, fmt.Sprint(r.Method, " ", r.Path, " ", r.Status))
		recorded = append(recorded, r.Method+" "+r.Path)
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	if f.kind == filter.KindTunnel {
		if len(records) == 0 || len(records) < f.connections {
			f.t.Errorf("got %d tunnels, and the origin %d connections", len(records), f.connections)
		}
		return
	}
	for _, request := range requests {
		if !slices.Contains(listed, request) {
			f.t.Errorf("the Network list has %q, want %q in it", listed, request)
		}
	}
	slices.Sort(recorded)
	slices.Sort(f.requests)
	if !slices.Equal(recorded, f.requests) {
		f.t.Errorf("the Network list has %q, but the origin got %q", recorded, f.requests)
	}
}

// finishedRecords waits until none of the session's records is open, and returns them.
func (f *toolFixture) finishedRecords() (records []api.Record) {
	f.t.Helper()
	f.records() // This call waits for the write queue, which all sessions share.
	assert.Eventually(f.t, "every request to finish", func() bool {
		records = f.parseRecords(f.run("sandstile log --json " + toolSession + " 2>/dev/null"))
		return !slices.ContainsFunc(records, func(r api.Record) bool { return r.Open })
	})
	return records
}

// received reports whether the origin has received a request like "PUT /path".
func (f *toolFixture) received(request string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Contains(f.requests, request)
}
