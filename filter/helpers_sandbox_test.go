package filter_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// A sandbox is an open session, with methods that send requests as its programs would.
// The sessions of a fixture are named box1, box2 and so on.
type sandbox struct {
	filter.Session
	fixture  *fixture
	password string
}

// newSandbox opens a session that refuses an undecided request at once, instead of holding it.
// The rules are written as for addRules.
func (f *fixture) newSandbox(rules ...string) *sandbox { return f.openSession(0, nil, rules...) }

// newHoldingSandbox is like newSandbox, but an undecided request is held for an hour.
func (f *fixture) newHoldingSandbox(rules ...string) *sandbox {
	return f.openSession(time.Hour, nil, rules...)
}

// newCredentialSandbox is like newSandbox, but the session has a credential.
func (f *fixture) newCredentialSandbox(credential *inject.Credential, rules ...string) *sandbox {
	return f.openSession(0, newKeyring(credential), rules...)
}

// newInspectingSandbox is like newSandbox, but the filter intercepts all of the session's TLS.
func (f *fixture) newInspectingSandbox(rules ...string) *sandbox {
	s := f.newSandbox(rules...)
	s.editSession(func(session *filter.Session) { session.Inspect = true })
	return s
}

// sandboxKinds is for a test that must pass both with and without inspection.
var sandboxKinds = map[string]func(f *fixture, rules ...string) *sandbox{
	"ordinary":  (*fixture).newSandbox,
	"inspected": (*fixture).newInspectingSandbox,
}

// openSession opens a session that holds an undecided request for the given time.
func (f *fixture) openSession(hold time.Duration, keys inject.Keyring, rules ...string) *sandbox {
	f.mu.Lock()
	defer f.mu.Unlock()
	name := fmt.Sprint("box", len(f.sessions)+1)
	s := &sandbox{fixture: f, password: "password-of-" + name}
	s.Session = filter.Session{
		Name:    name,
		Keys:    keys,
		Account: new(filter.Account),
		Rules:   f.globalRules.Open(allowlist.SessionOptions{ID: "s_" + name, Hold: hold}),
	}
	f.sessions[s.password] = s.Session
	f.memoryCounters = append(f.memoryCounters, f.filter.MemoryOf(s.Rules))
	s.addRules(rules...)
	return s
}

// newKeyring gives each credential a new stand-in.
func newKeyring(credentials ...*inject.Credential) inject.Keyring {
	var keys inject.Keyring
	for _, credential := range credentials {
		keys = append(keys, inject.Key{Credential: credential, StandIn: inject.NewStandIn()})
	}
	return keys
}

// editSession changes the session that the filter finds for the sandbox's next request.
func (s *sandbox) editSession(edit func(*filter.Session)) {
	s.fixture.mu.Lock()
	defer s.fixture.mu.Unlock()
	edit(&s.Session)
	s.fixture.sessions[s.password] = s.Session
}

// addRules adds a deny rule for each text that starts with "!", and an allow rule for each other.
func (s *sandbox) addRules(rules ...string) {
	for _, text := range rules {
		action := allowlist.Allow
		text, deny := strings.CutPrefix(text, "!")
		if deny {
			action = allowlist.Deny
		}
		s.Rules.Add(action, assert.Must(allowlist.ParseRule(text))(s.fixture.t))
	}
}

func (s *sandbox) removeAllowRule(text string) {
	s.Rules.Remove(allowlist.Allow, assert.Must(allowlist.ParseRule(text))(s.fixture.t))
}

// standIn returns the stand-in of the session's first credential.
func (s *sandbox) standIn() string { return string(s.Keys[0].StandIn) }

func (s *sandbox) wantNothingPending() {
	s.fixture.t.Helper()
	if pending := s.Rules.Pending(); len(pending) > 0 {
		s.fixture.t.Errorf("a person was asked about %+v", pending)
	}
}

// waitForPending waits until the session has exactly count pending entries.
func (s *sandbox) waitForPending(count int) {
	s.fixture.t.Helper()
	assert.Eventually(s.fixture.t, fmt.Sprint(count, " pending entries"), func() bool { return len(s.Rules.Pending()) == count })
}

// wantPending waits until the session has exactly these pending entries. Each is written as its
// rule and its first request, as in "READ example.com: GET /a".
func (s *sandbox) wantPending(want ...string) {
	t := s.fixture.t
	t.Helper()
	var got []string
	defer func() { // This also runs when Eventually gives up and ends the test.
		if !slices.Equal(got, want) {
			t.Errorf("pending: %q", got)
		}
	}()
	assert.Eventually(t, fmt.Sprintf("the pending entries %q", want), func() bool {
		got = nil
		for _, entry := range s.Rules.Pending() {
			got = append(got, strings.TrimSpace(fmt.Sprintf("%s: %s %s", entry.Rule, entry.Method, entry.Path)))
		}
		return slices.Equal(got, want)
	})
}

// tlsConfig returns a client's configuration that trusts both the filter's CA and the origins' CA.
func (s *sandbox) tlsConfig(serverName string) *tls.Config {
	return &tls.Config{ServerName: serverName, RootCAs: s.fixture.CA.Pool(s.fixture.ca.Leaf)}
}

// newClient returns a client that uses the filter as its proxy, and speaks HTTP/2 where it can.
// It opens a connection for each request, unless it is passed to enableKeepAlive.
func (s *sandbox) newClient() *http.Client { return s.newClientFor(false) }

// newHTTP1Client is like newClient, but never speaks HTTP/2.
func (s *sandbox) newHTTP1Client() *http.Client { return s.newClientFor(true) }

// newClientFor is for tests that try both newClient and newHTTP1Client.
func (s *sandbox) newClientFor(http1Only bool) *http.Client {
	transport := &http.Transport{
		Proxy:                 http.ProxyURL(s.proxyURL("http")),
		DialContext:           s.fixture.DialListener,
		TLSClientConfig:       s.tlsConfig(""),
		ForceAttemptHTTP2:     !http1Only,
		DisableCompression:    true,
		DisableKeepAlives:     true, // A tunnel's record is complete only once its connection is closed.
		ExpectContinueTimeout: assert.Timeout,
	}
	s.fixture.t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, Timeout: assert.Timeout}
}

func (s *sandbox) proxyURL(scheme string) *url.URL {
	return &url.URL{Scheme: scheme, Host: s.fixture.address, User: url.UserPassword("any", s.password)}
}

func transportOf(client *http.Client) *http.Transport { return client.Transport.(*http.Transport) }

// enableKeepAlive makes client reuse its connections.
func enableKeepAlive(client *http.Client) { transportOf(client).DisableKeepAlives = false }

// newRequest returns a request. Each header is written as "Name: value".
func (s *sandbox) newRequest(method, url string, body io.Reader, headers ...string) *http.Request {
	req := assert.Must(http.NewRequestWithContext(s.fixture.t.Context(), method, url, body))(s.fixture.t)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		req.Header.Add(name, value)
		if name == "Host" {
			req.Host = value
		}
	}
	return req
}

// do sends a request without a body, with a new client.
func (s *sandbox) do(method, url string, headers ...string) response {
	return readResponse(s.newClient().Do(s.newRequest(method, url, nil, headers...)))
}

func (s *sandbox) get(url string) response { return s.do(http.MethodGet, url) }

// upload sends a POST, with a new client.
func (s *sandbox) upload(url string, body io.Reader, headers ...string) response {
	return readResponse(s.newClient().Do(s.newRequest(http.MethodPost, url, body, headers...)))
}

// A response is an HTTP response whose body has been read, or the error that prevented that.
type response struct {
	*http.Response // never nil
	body           string
	err            error
}

// readResponse takes the results of [http.Client.Do], and reads and closes the body.
func readResponse(res *http.Response, err error) response {
	if err != nil {
		return response{Response: &http.Response{}, err: err}
	}
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	return response{res, string(body), err}
}

// wantStatus checks the status, and that the body is complete and contains every phrase.
func (r response) wantStatus(t *testing.T, status int, phrases ...string) response {
	t.Helper()
	if r.err != nil || r.StatusCode != status {
		t.Fatalf("got %d %.300q, %v, want status %d", r.StatusCode, r.body, r.err, status)
	}
	assert.Contains(t, r.body, phrases...)
	return r
}

// wantRefusal is like wantStatus, and also checks that the filter wrote the response for that reason.
func (r response) wantRefusal(t *testing.T, status int, reason filter.Reason, phrases ...string) response {
	t.Helper()
	r.wantStatus(t, status, append(phrases, "Sandstile: ")...)
	assert.Contains(t, r.Header.Get("Proxy-Status"), "sandstile; error=", fmt.Sprintf("details=%q", reason))
	return r
}

// wantNext checks the next bytes of a body or a connection.
func wantNext(t *testing.T, r io.Reader, want string) {
	t.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(r, got); err != nil || string(got) != want {
		t.Fatalf("read %q, %v, want %q", got, err, want)
	}
}
