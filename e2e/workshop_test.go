//go:build e2e

package e2e

import (
	"encoding/json"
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

// The ways in which the filter can carry a tool's requests.
var (
	overTLS  = []filter.Kind{filter.KindTunnel, filter.KindIntercepted}
	everyWay = []filter.Kind{filter.KindTunnel, filter.KindIntercepted, filter.KindHTTP}
)

// A workshop is a machine with a session for everyday tools, and one origin that
// they may reach. The origin serves the folder site, unless mux says otherwise.
type workshop struct {
	*machine
	way      filter.Kind
	origin   string // its URL
	mux      *http.ServeMux
	envFlags string
	shell    string // what the user's shell has run before `sandstile env`
	password string

	mu          sync.Mutex
	connections int      // that the origin accepted
	requests    []string // that it got, like "GET /path"
}

func inWays(t *testing.T, ways []filter.Kind, test func(*testing.T, *workshop)) {
	for _, way := range ways {
		t.Run(string(way), func(t *testing.T) { test(t, newWorkshop(t, way)) })
	}
}

// downloading is inWays for a tool that only reads. It gets a READ rule, except in a tunnel.
func downloading(t *testing.T, ways []filter.Kind, test func(*testing.T, *workshop)) {
	for _, way := range ways {
		rule := readRule
		if way == filter.KindTunnel {
			rule = originHost
		}
		t.Run(string(way), func(t *testing.T) { test(t, newWorkshopWith(t, way, rule)) })
	}
}

func newWorkshop(t testing.TB, way filter.Kind) *workshop { return newWorkshopWith(t, way, originHost) }

func newWorkshopWith(t testing.TB, way filter.Kind, rule string) *workshop {
	w := &workshop{machine: newMachine(t), way: way, mux: http.NewServeMux()}
	scheme := "https"
	if way == filter.KindHTTP {
		scheme = "http"
	}
	w.origin = scheme + "://" + originHost
	w.mux.Handle("/", http.FileServer(http.Dir(w.home+"/site")))
	w.serve(originHost, scheme, &http.Server{Handler: w, ConnState: w.countConnection})

	w.run(fmt.Sprintf("sandstile session new %s --allow '%s' --hold 0s --inspect=%t", toolSession, rule, way == filter.KindIntercepted))
	proxy := assert.Must(url.Parse(w.run(in(toolSession, `printf %s "$HTTPS_PROXY"`))))(t)
	w.password, _ = proxy.User.Password()
	return w
}

func (w *workshop) ServeHTTP(reply http.ResponseWriter, r *http.Request) {
	// In a tunnel nothing can keep a client from sending it, as requests 2.28 does.
	if w.way != filter.KindTunnel && r.Header.Get("Proxy-Authorization") != "" {
		w.t.Errorf("%s %s brought the session's password to the origin", r.Method, r.URL)
	}
	path, _, _ := strings.Cut(r.RequestURI, "?")
	w.mu.Lock()
	w.requests = append(w.requests, r.Method+" "+path)
	w.mu.Unlock()
	w.mux.ServeHTTP(reply, r)
}

func (w *workshop) countConnection(_ net.Conn, state http.ConnState) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if state == http.StateNew {
		w.connections++
	}
}

// use is run in the session, with the origin's URL in $ORIGIN. The script must not
// print the session's password.
func (w *workshop) use(script string, phrases ...string) {
	w.t.Helper()
	out := w.run(w.shell+"\n"+in(toolSession+" "+w.envFlags, fmt.Sprintf("export ORIGIN=%s && set -e && {\n%s\n}", w.origin, script)), phrases...)
	if strings.Contains(out, w.password) {
		w.t.Errorf("%s printed the session's password:\n%s", script, out)
	}
}

// wantListed checks the Network list for requests like "GET /path 200", or for the
// tunnels that hid them. A tool could reach the origin without the proxy here, so
// the list must also account for all that the origin saw.
func (w *workshop) wantListed(requests ...string) {
	w.t.Helper()
	var listed, asked []string
	records := w.finishedRecords()
	for _, r := range records {
		if r.Method == http.MethodConnect && r.Port == 80 {
			continue // the requests inside have records of their own
		}
		if r.Kind != w.way || r.Host != originHost || r.Outcome != filter.Allowed {
			w.t.Errorf("got %+v, want an allowed record of kind %s for the origin", r, w.way)
		}
		listed = append(listed, fmt.Sprint(r.Method, " ", r.Path, " ", r.Status))
		asked = append(asked, r.Method+" "+r.Path)
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	if w.way == filter.KindTunnel {
		if len(records) == 0 || len(records) < w.connections {
			w.t.Errorf("got %d tunnels, and the origin %d connections", len(records), w.connections)
		}
		return
	}
	for _, request := range requests {
		if !slices.Contains(listed, request) {
			w.t.Errorf("the Network list has %q, want %q in it", listed, request)
		}
	}
	slices.Sort(asked)
	if slices.Sort(w.requests); !slices.Equal(asked, w.requests) {
		w.t.Errorf("the Network list has %q, but the origin got %q", asked, w.requests)
	}
}

// finishedRecords returns the session's records, once none is open.
func (w *workshop) finishedRecords() (records []api.Record) {
	w.t.Helper()
	w.records() // waits for the queue, which all sessions share
	assert.Eventually(w.t, "every request to finish", func() bool {
		records = nil
		for line := range strings.Lines(w.run("sandstile log --json " + toolSession + " 2>/dev/null")) {
			var record api.Record
			assert.NoError(w.t, json.Unmarshal([]byte(line), &record))
			records = append(records, record)
		}
		return !slices.ContainsFunc(records, func(r api.Record) bool { return r.Open })
	})
	return records
}
