package server_test

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"
	"go.uber.org/zap"

	"github.com/sandstile/sandstile/internal/agent/environment"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/sandbox/sidecar"
	"github.com/sandstile/sandstile/internal/server"
	"github.com/sandstile/sandstile/internal/server/config"
	"github.com/sandstile/sandstile/internal/server/state"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	realKey = "made-up-real-key-0123456789"

	claude     = "\n- {name: claude, profile: claude-api-key, file: key}"
	codex      = "\n- {name: codex, profile: codex-api-key, file: key}"
	search     = "\n- {name: search, host: api.example.com, header: X-Key, routes: [api.example.com], stand_in_env: SEARCH_TOKEN, file: key}"
	withClaude = "credentials:" + claude
)

// A rig is serve in the test's own process, on a test network.
type rig struct {
	*testnet.Net
	t       testing.TB
	folder  string // of the configuration; the state folder is in it
	network string // the keys that put serve on the test network

	sidecar bool // with an export in the folder

	daemon *server.Daemon // nil while it is stopped
	token  string
	client *client.Client
}

func newRig(t testing.TB) *rig {
	r := &rig{Net: testnet.New(t), t: t, folder: t.TempDir()}
	r.network = fmt.Sprintf("dns: {servers: ['%s']}\nupstream: {proxy: 'http://%s', ca_file: roots.pem}\n", r.DNSServer(), r.UpstreamProxy("http", nil).Host)
	r.write("roots.pem", "\uFEFF"+string(r.CA.PEM())) // as Notepad saves it
	r.write("key", realKey)
	t.Cleanup(r.stop)
	return r
}

func (r *rig) path(names ...string) string { return filepath.Join(r.folder, filepath.Join(names...)) }

func (r *rig) write(name, content string) {
	testnet.Check(r.t, os.WriteFile(r.path(name), []byte(content), 0o600))
}

// configure writes settings, in which the hold is 0s and there are no credentials
// unless they say otherwise.
func (r *rig) configure(settings string) {
	for _, line := range []string{"hold: 0s", "credentials: []", "listen: 127.0.0.1:0", "admin: 127.0.0.1:0"} {
		if key, _, _ := strings.Cut(line, " "); !strings.Contains("\n"+settings, "\n"+key) {
			settings += "\n" + line
		}
	}
	r.write("config.yaml", r.network+settings)
}

func (r *rig) options(settings string) server.Options {
	r.configure(settings)
	reread := func(c config.Config) (config.Config, error) {
		c, err := c.Reread()
		if c.Sidecar = r.sidecar; err == nil {
			err = c.Finish()
		}
		return c, err
	}
	c := testnet.Must(reread(config.Config{File: r.path("config.yaml")}))(r.t)
	options := server.Options{Config: c, Reread: reread, State: state.Folder(r.path("state")), Logger: zap.NewNop(), Version: "test"}
	if r.sidecar {
		options.Export = sidecar.Export(r.path("export"))
	}
	return options
}

// start starts serve, or restarts it.
func (r *rig) start(settings string) *rig {
	r.t.Helper()
	r.stop()
	options := r.options(settings)
	r.daemon = testnet.Must(server.Start(r.t.Context(), options))(r.t)
	serving := testnet.Must(options.State.Serving())(r.t)
	r.token = testnet.Must(state.ReadToken(serving.TokenFile))(r.t)
	r.client = testnet.Must(client.New(serving.AdminURL, r.token))(r.t)
	return r
}

func (r *rig) stop() {
	if r.daemon != nil {
		testnet.Check(r.t, r.stopWithError())
	}
}

func (r *rig) stopWithError() error {
	r.client.Close()
	defer func() { r.daemon = nil }()
	return r.daemon.Shutdown(r.t.Context())
}

// An answer is a reply that has been read.
type answer struct {
	t      testing.TB
	status int
	header http.Header
	body   string
}

// send makes a request like "GET http://host/path", with headers like "Name:
// value". A later header replaces an earlier one, and an empty one removes it.
func send(t testing.TB, transport *http.Transport, request, body string, headers ...string) answer {
	method, url, _ := strings.Cut(request, " ")
	req, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	if err != nil {
		return answer{t: t, body: err.Error()}
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		if req.Header.Set(name, value); value == "" {
			req.Header.Del(name)
		}
	}
	req.Host, req.Close = cmp.Or(req.Header.Get("Host"), req.Host), true
	res, err := (&http.Client{Transport: transport, Timeout: testnet.Patience}).Do(req)
	if err != nil {
		return answer{t: t, body: err.Error()}
	}
	defer res.Body.Close()
	text, _ := io.ReadAll(res.Body)
	if strings.Contains(fmt.Sprint(res.Header, string(text)), realKey) {
		t.Errorf("the real key is in the answer to %s", request)
	}
	return answer{t, res.StatusCode, res.Header, string(text)}
}

// call makes an admin call like "GET /v1/rules" with the token.
func (r *rig) call(request, body string, headers ...string) answer {
	request = strings.Replace(request, " ", " http://"+r.daemon.Admin, 1)
	return send(r.t, &http.Transport{}, request, body, append([]string{"Authorization: Bearer " + r.token, "Content-Type: application/json"}, headers...)...)
}

func (a answer) want(status int, phrases ...string) answer {
	a.t.Helper()
	if a.status != status {
		a.t.Fatalf("got %d %.500s, want status %d", a.status, a.body, status)
	}
	testnet.WantText(a.t, a.body, phrases...)
	return a
}

func (a answer) wantProblem(status int, phrases ...string) {
	a.t.Helper()
	var problem struct{ Detail string }
	testnet.Check(a.t, json.Unmarshal([]byte(a.want(status, fmt.Sprintf(`"status":%d`, status)).body), &problem))
	testnet.WantText(a.t, problem.Detail, phrases...)
	testnet.WantText(a.t, a.header.Get("Content-Type"), "application/problem+json")
}

func decode[T any](a answer) (value T) {
	a.t.Helper()
	if err := json.Unmarshal([]byte(a.body), &value); err != nil || a.status/100 != 2 {
		a.t.Fatalf("got %d %.500s, %v", a.status, a.body, err)
	}
	return value
}

func list[T any](r *rig, path string) []T {
	r.t.Helper()
	return decode[api.Page[T]](r.call("GET "+path, "")).Items
}

// A sandbox knows only its session's environment.
type sandbox struct {
	environment.Environment
	rig *rig
}

func (r *rig) sandbox(name string) sandbox {
	r.t.Helper()
	return sandbox{testnet.Must(r.client.Environment(r.t.Context(), name, environment.Viewpoint{}))(r.t), r}
}

func (s sandbox) do(request string, headers ...string) answer {
	return s.doWithBody(request, "", headers...)
}

func (s sandbox) doWithBody(request, body string, headers ...string) answer {
	proxy, _ := url.Parse(s.Env["HTTPS_PROXY"])
	proxy.Host = s.rig.daemon.Proxy // which a restart changes
	return send(s.rig.t, &http.Transport{Proxy: http.ProxyURL(proxy), TLSClientConfig: &tls.Config{RootCAs: s.roots()}}, request, body, headers...)
}

func (s sandbox) roots() *x509.CertPool {
	bundle, _ := os.ReadFile(s.Env["SSL_CERT_FILE"])
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(bundle)
	return roots
}

func (s sandbox) askClaude() answer {
	return s.do("POST https://api.anthropic.com/v1/messages", "X-Api-Key: "+s.Env["ANTHROPIC_API_KEY"])
}

// serveClaude is a provider that accepts only the real key.
func (r *rig) serveClaude() {
	r.HTTPS("api.anthropic.com", func(w http.ResponseWriter, req *http.Request) {
		if req.Header.Get("X-Api-Key") != realKey {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
}

// held starts a request, and returns its pending entry and its answer to come.
func (s sandbox) held(request string) (api.Pending, <-chan answer) {
	s.rig.t.Helper()
	before, answered := len(list[api.Pending](s.rig, "/v1/pending")), make(chan answer, 1)
	go func() { answered <- s.do(request) }()
	var entries []api.Pending
	testnet.Eventually(s.rig.t, "a pending entry", func() bool {
		entries = list[api.Pending](s.rig, "/v1/pending")
		return len(entries) > before
	})
	return entries[before], answered
}
