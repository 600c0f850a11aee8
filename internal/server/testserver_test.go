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
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	realKey = "made-up-real-key-0123456789"

	// These are items of the key credentials.
	claude     = "\n- {name: claude, profile: claude-api-key, file: key}"
	codex      = "\n- {name: codex, profile: codex-api-key, file: key}"
	search     = "\n- {name: search, host: api.example.com, header: X-Key, routes: [api.example.com], stand_in_env: SEARCH_TOKEN, file: key}"
	gateway    = "\n- {name: gateway, host: api.example.com, header: X-Key, routes: [POST api.example.com/v1/messages], file: key}"
	withClaude = "credentials:" + claude
)

// A testServer runs the server in the test's own process, on a test network.
type testServer struct {
	*testnet.Net
	t       testing.TB
	folder  string // holds the configuration and the state folder
	network string // the configuration keys that put the server on the test network

	sidecar bool // whether to run as a sidecar, with an export in the folder

	server *server.Server // nil while it is stopped
	token  string
	client *client.Client
}

func newTestServer(t testing.TB) *testServer {
	ts := &testServer{Net: testnet.New(t), t: t, folder: t.TempDir()}
	ts.network = fmt.Sprintf("dns: {servers: ['%s']}\nupstream: {proxy: 'http://%s', ca_file: roots.pem}\n", ts.DNSServer(), ts.UpstreamProxy("http", nil).Host)
	ts.writeFile("roots.pem", "\uFEFF"+string(ts.CA.PEM())) // Notepad writes that byte order mark.
	ts.writeFile("key", realKey)
	t.Cleanup(ts.stop)
	return ts
}

// withUpstream adds keys, written as between braces, under upstream.
func (ts *testServer) withUpstream(keys string) *testServer {
	ts.network = strings.Replace(ts.network, "upstream: {", "upstream: {"+keys+", ", 1)
	return ts
}

func (ts *testServer) path(names ...string) string {
	return filepath.Join(ts.folder, filepath.Join(names...))
}

func (ts *testServer) writeFile(name, content string) {
	assert.NoError(ts.t, os.WriteFile(ts.path(name), []byte(content), 0o600))
}

// writeConfig writes the configuration file. Unless settings say otherwise, the hold is 0s and there are
// no credentials.
func (ts *testServer) writeConfig(settings string) {
	for _, line := range []string{"hold: 0s", "credentials: []", "listen: 127.0.0.1:0", "admin: 127.0.0.1:0"} {
		if key, _, _ := strings.Cut(line, " "); !strings.Contains("\n"+settings, "\n"+key) {
			settings += "\n" + line
		}
	}
	ts.writeFile("config.yaml", ts.network+settings)
}

func (ts *testServer) options(settings string) server.Options {
	ts.writeConfig(settings)
	reread := func(c config.Config) (config.Config, error) {
		c, err := c.Reread()
		c.Sidecar = ts.sidecar
		if err == nil {
			err = c.Finalize()
		}
		return c, err
	}
	c := assert.Must(reread(config.Config{File: ts.path("config.yaml")}))(ts.t)
	options := server.Options{Config: c, Reread: reread, State: state.Folder(ts.path("state")), Logger: zap.NewNop(), Version: "test"}
	if ts.sidecar {
		options.Export = sidecar.Export(ts.path("export"))
	}
	return options
}

// start starts the server, or restarts it.
func (ts *testServer) start(settings string) *testServer {
	ts.t.Helper()
	ts.stop()
	options := ts.options(settings)
	ts.server = assert.Must(server.Start(ts.t.Context(), options))(ts.t)
	serving := assert.Must(options.State.RunningServer())(ts.t)
	ts.token = assert.Must(state.ReadToken(serving.TokenFile))(ts.t)
	ts.client = assert.Must(client.New(serving.AdminURL, ts.token))(ts.t)
	return ts
}

func (ts *testServer) stop() {
	if ts.server != nil {
		assert.NoError(ts.t, ts.stopWithError())
	}
}

func (ts *testServer) stopWithError() error {
	ts.client.Close()
	defer func() { ts.server = nil }()
	return ts.server.Shutdown(ts.t.Context())
}

// A response is an HTTP response whose body has been read. If the request failed, the status is 0 and
// the body is the error.
type response struct {
	t      testing.TB
	status int
	header http.Header
	body   string
}

// send makes a request like "GET http://host/path", with headers like "Name:
// value". A later header replaces an earlier one, and an empty one removes it.
func send(t testing.TB, transport *http.Transport, request, body string, headers ...string) response {
	method, url, _ := strings.Cut(request, " ")
	req, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	if err != nil {
		return response{t: t, body: err.Error()}
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		req.Header.Set(name, value)
		if value == "" {
			req.Header.Del(name)
		}
	}
	req.Host, req.Close = cmp.Or(req.Header.Get("Host"), req.Host), true
	res, err := (&http.Client{Transport: transport, Timeout: assert.Timeout}).Do(req)
	if err != nil {
		return response{t: t, body: err.Error()}
	}
	defer res.Body.Close()
	text, _ := io.ReadAll(res.Body)
	if strings.Contains(fmt.Sprint(res.Header, string(text)), realKey) {
		t.Errorf("the real key is in the response to %s", request)
	}
	return response{t, res.StatusCode, res.Header, string(text)}
}

// callAPI makes an admin call like "GET /v1/rules" with the token.
func (ts *testServer) callAPI(request, body string, headers ...string) response {
	request = strings.Replace(request, " ", " http://"+ts.server.Admin, 1)
	return send(ts.t, &http.Transport{}, request, body, append([]string{"Authorization: Bearer " + ts.token, "Content-Type: application/json"}, headers...)...)
}

// want checks the status, and that the body has each phrase.
func (res response) want(status int, phrases ...string) response {
	res.t.Helper()
	if res.status != status {
		res.t.Fatalf("got %d %.500s, want status %d", res.status, res.body, status)
	}
	assert.Contains(res.t, res.body, phrases...)
	return res
}

// wantProblem checks for an error of the admin API whose detail has each phrase.
func (res response) wantProblem(status int, phrases ...string) {
	res.t.Helper()
	var problem struct{ Detail string }
	assert.NoError(res.t, json.Unmarshal([]byte(res.want(status, fmt.Sprintf(`"status":%d`, status)).body), &problem))
	assert.Contains(res.t, problem.Detail, phrases...)
	assert.Contains(res.t, res.header.Get("Content-Type"), "application/problem+json")
}

func decode[T any](res response) (value T) {
	res.t.Helper()
	if err := json.Unmarshal([]byte(res.body), &value); err != nil || res.status/100 != 2 {
		res.t.Fatalf("got %d %.500s, %v", res.status, res.body, err)
	}
	return value
}

func listItems[T any](ts *testServer, path string) []T {
	ts.t.Helper()
	return decode[api.Page[T]](ts.callAPI("GET "+path, "")).Items
}

// A sandbox is a client that sends requests through the proxy, using only its session's environment.
type sandbox struct {
	environment.Environment
	ts *testServer
}

func (ts *testServer) sandbox(name string) sandbox {
	ts.t.Helper()
	return sandbox{assert.Must(ts.client.Environment(ts.t.Context(), name, environment.SandboxView{}))(ts.t), ts}
}

func (s sandbox) request(request string, headers ...string) response {
	return s.requestWithBody(request, "", headers...)
}

func (s sandbox) requestWithBody(request, body string, headers ...string) response {
	proxy, _ := url.Parse(s.Env["HTTPS_PROXY"])
	proxy.Host = s.ts.server.Proxy // A restart changes the address.
	return send(s.ts.t, &http.Transport{Proxy: http.ProxyURL(proxy), TLSClientConfig: &tls.Config{RootCAs: s.roots()}}, request, body, headers...)
}

func (s sandbox) roots() *x509.CertPool {
	bundle, _ := os.ReadFile(s.Env["SSL_CERT_FILE"])
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(bundle)
	return roots
}

func (s sandbox) callClaude() response {
	return s.request("POST https://api.anthropic.com/v1/messages", "X-Api-Key: "+s.Env["ANTHROPIC_API_KEY"])
}

// mockClaude starts a provider that accepts only the real key.
func (ts *testServer) mockClaude() {
	ts.HTTPS("api.anthropic.com", func(w http.ResponseWriter, req *http.Request) {
		if req.Header.Get("X-Api-Key") != realKey {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
}

// startHeldRequest starts a request and waits until it is held. It returns the pending entry, and a
// channel that will receive the response.
func (s sandbox) startHeldRequest(request string) (api.Pending, <-chan response) {
	s.ts.t.Helper()
	before, responseCh := len(listItems[api.Pending](s.ts, "/v1/pending")), make(chan response, 1)
	go func() { responseCh <- s.request(request) }()
	var entries []api.Pending
	assert.Eventually(s.ts.t, "a pending entry", func() bool {
		entries = listItems[api.Pending](s.ts, "/v1/pending")
		return len(entries) > before
	})
	return entries[before], responseCh
}
