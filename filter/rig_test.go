package filter_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	realKey   = "made-up-real-key-0123456789"
	anthropic = "api.anthropic.com"
	openAI    = "api.openai.com"
	responses = "https://api.openai.com/v1/responses"
	messages  = "https://api.anthropic.com/v1/messages"
)

// A rig is a filter on a test network. When its test ends, it checks that every
// record is complete, that all memory was given back, and that the real key is in no
// record or log line.
type rig struct {
	*testnet.Net
	t       *testing.T
	list    allowlist.List
	filter  *filter.Filter
	config  filter.Config
	ca      tls.Certificate
	address string
	served  chan error
	logs    *observer.ObservedLogs
	// Credentials for api.anthropic.com, api.openai.com and api.example.com/v1/*.
	claude, codex, search *inject.Credential

	mu        sync.Mutex
	sessions  map[string]filter.Session
	records   []filter.Record
	recordErr error
	memories  []func() int64
}

func newRig(t *testing.T, edits ...func(*rig, *filter.Config)) *rig {
	r := &rig{Net: testnet.New(t), t: t, ca: testnet.Must(filter.NewCA())(t), sessions: map[string]filter.Session{}}
	source := inject.Source{File: filepath.Join(t.TempDir(), "key")}
	testnet.Check(t, os.WriteFile(source.File, []byte(realKey), 0o600))
	r.claude = testnet.Must(inject.Load(t.Context(), inject.Definition{Name: "claude", Profile: "claude-api-key", Source: source}))(t)
	r.codex = testnet.Must(inject.Load(t.Context(), inject.Definition{Name: "codex", Profile: "codex-api-key", Source: source}))(t)
	r.search = testnet.Must(inject.Load(t.Context(), inject.Definition{
		Name: "search", Host: "api.example.com", Header: "Authorization", Format: "Bearer {}", Routes: []string{"api.example.com/v1/*"}, Source: source,
	}))(t)

	core, logs := observer.New(zap.DebugLevel)
	config := filter.Config{
		Sessions: r, Recorder: r, CA: r.ca, Credentials: []*inject.Credential{r.claude, r.search},
		RootCAs: r.CA.Pool(), Lookup: r.Lookup, Dial: r.Dial, Logger: zap.New(core), SpoolFolder: t.TempDir(),
	}
	for _, edit := range edits {
		edit(r, &config)
	}
	listener := r.Listen()
	r.config = config
	r.filter, r.address, r.logs = testnet.Must(filter.New(config))(t), listener.Addr().String(), logs

	r.served = make(chan error, 1)
	go func() {
		defer close(r.served)
		r.served <- r.filter.Serve(listener)
	}()
	t.Cleanup(func() {
		_ = r.filter.Shutdown(t.Context()) // which has ended, so all is cut at once
		testnet.Check(t, <-r.served)
		r.checkAftermath()
	})
	return r
}

func (r *rig) checkAftermath() {
	for _, used := range r.memories {
		testnet.Eventually(r.t, "a session's memory to be given back", func() bool { return used() == 0 })
	}
	for _, record := range r.all() {
		if record.Open {
			r.t.Errorf("a record was left open: %+v", record)
		}
	}
	if all := fmt.Sprintf("%+v %+v", r.all(), r.logs.All()); strings.Contains(all, realKey) || strings.Contains(all, "panic") {
		r.t.Errorf("the real key or a panic is in a record or the log: %s", all)
	}
}

func (r *rig) Identify(password string) (filter.Session, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s, ok := r.sessions[password]
	return s, ok && s.Rules.Context().Err() == nil
}

func (r *rig) Record(_ context.Context, record *filter.Record) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if record.ID == 0 {
		r.records = append(r.records, filter.Record{Open: true})
		record.ID = int64(len(r.records))
	}
	if !r.records[record.ID-1].Open {
		r.t.Errorf("a complete record was changed to %+v", record)
	}
	r.records[record.ID-1] = *record
	return r.recordErr
}

func (r *rig) all() []filter.Record {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.records)
}

// complete waits until there are count records and all are complete.
func (r *rig) complete(count int) (records []filter.Record) {
	r.t.Helper()
	testnet.Eventually(r.t, fmt.Sprint(count, " complete records"), func() bool {
		records = r.all()
		return len(records) >= count && !slices.ContainsFunc(records, func(r filter.Record) bool { return r.Open })
	})
	if len(records) != count {
		r.t.Fatalf("got %d records, want %d: %+v", len(records), count, records)
	}
	return records
}

// wantRecords checks the whole Network list. Each record is given by its reason,
// or "" for one that was allowed.
func (r *rig) wantRecords(reasons ...filter.Reason) []filter.Record {
	r.t.Helper()
	records := r.complete(len(reasons))
	for i, record := range records {
		if record.Reason != reasons[i] || (record.Outcome == filter.Allowed) != (reasons[i] == "") {
			r.t.Errorf("record %d is %+v, want the reason %q", i, record, reasons[i])
		}
	}
	return records
}

// A sandbox is a session and the clients in it.
type sandbox struct {
	filter.Session
	rig      *rig
	password string
}

// sandbox opens a session that holds nothing. A rule that starts with ! is a deny.
func (r *rig) sandbox(rules ...string) *sandbox { return r.open(0, nil, rules...) }

// sandboxWith opens a session with one credential.
func (r *rig) sandboxWith(credential *inject.Credential, rules ...string) *sandbox {
	return r.open(0, inject.Keyring{{Credential: credential, StandIn: inject.NewStandIn()}}, rules...)
}

func (r *rig) open(hold time.Duration, keys inject.Keyring, rules ...string) *sandbox {
	r.mu.Lock()
	defer r.mu.Unlock()
	name := fmt.Sprint("box", len(r.sessions)+1)
	s := &sandbox{rig: r, password: "password-of-" + name}
	s.Session = filter.Session{Name: name, Keys: keys, Account: new(filter.Account), Rules: r.list.Open(allowlist.SessionOptions{ID: "s_" + name, Hold: hold})}
	r.sessions[s.password] = s.Session
	r.memories = append(r.memories, r.filter.MemoryOf(s.Rules))
	s.add(rules...)
	return s
}

func (s *sandbox) add(rules ...string) {
	for _, text := range rules {
		action := allowlist.Allow
		if strings.HasPrefix(text, "!") {
			action = allowlist.Deny
		}
		s.Rules.Add(action, testnet.Must(allowlist.ParseRule(strings.TrimPrefix(text, "!")))(s.rig.t))
	}
}

func (s *sandbox) makeReadOnly(tools ...string) {
	s.rig.mu.Lock()
	defer s.rig.mu.Unlock()
	s.ReadOnly = &filter.ReadOnly{Tools: tools}
	s.rig.sessions[s.password] = s.Session
}

func (s *sandbox) standIn() string { return string(s.Keys[0].StandIn) }

func (s *sandbox) wantNothingPending() {
	s.rig.t.Helper()
	if pending := s.Rules.Pending(); len(pending) > 0 {
		s.rig.t.Errorf("a person was asked about %+v", pending)
	}
}

func (s *sandbox) tlsConfig(serverName string) *tls.Config {
	return &tls.Config{ServerName: serverName, RootCAs: s.rig.CA.Pool(s.rig.ca.Leaf)}
}

// client returns a real client that trusts the filter's CA and the test network's.
// It speaks h2 where it can, unless told to use HTTP/1 only.
func (s *sandbox) client(http1Only bool) *http.Client {
	transport := &http.Transport{
		Proxy:                 http.ProxyURL(&url.URL{Scheme: "http", Host: s.rig.address, User: url.UserPassword("any", s.password)}),
		DialContext:           s.rig.DialListener,
		TLSClientConfig:       s.tlsConfig(""),
		ForceAttemptHTTP2:     !http1Only,
		DisableCompression:    true,
		DisableKeepAlives:     true, // so that each tunnel's record completes
		ExpectContinueTimeout: testnet.Patience,
	}
	s.rig.t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, Timeout: testnet.Patience}
}

// An answer is a reply that has been read to its end, or the error instead.
type answer struct {
	*http.Response
	body string
	err  error
}

func read(res *http.Response, err error) answer {
	if err != nil {
		return answer{Response: &http.Response{}, err: err}
	}
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	return answer{res, string(body), err}
}

func (a answer) want(t *testing.T, status int, phrases ...string) answer {
	t.Helper()
	if a.err != nil || a.StatusCode != status {
		t.Fatalf("got %d %.300q, %v, want status %d", a.StatusCode, a.body, a.err, status)
	}
	testnet.WantText(t, a.body, phrases...)
	return a
}

// wantRefusal checks an answer of the filter's own.
func (a answer) wantRefusal(t *testing.T, status int, reason filter.Reason, phrases ...string) answer {
	t.Helper()
	a.want(t, status, append(phrases, "Sandstile: ")...)
	testnet.WantText(t, a.Header.Get("Proxy-Status"), "sandstile; error=", fmt.Sprintf("details=%q", reason))
	return a
}

// request makes a request with headers like "Name: value".
func (s *sandbox) request(method, url string, body io.Reader, headers ...string) *http.Request {
	req := testnet.Must(http.NewRequestWithContext(s.rig.t.Context(), method, url, body))(s.rig.t)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		if req.Header.Add(name, value); name == "Host" {
			req.Host = value
		}
	}
	return req
}

func (s *sandbox) do(method, url string, headers ...string) answer {
	return read(s.client(false).Do(s.request(method, url, nil, headers...)))
}

func (s *sandbox) get(url string) answer { return s.do(http.MethodGet, url) }

// A wire is a connection that a test writes bytes to by hand.
type wire struct {
	net.Conn
	reader *bufio.Reader
	t      *testing.T
}

func (w *wire) Read(p []byte) (int, error) { return w.reader.Read(p) }

func (s *sandbox) dial() *wire {
	t := s.rig.t
	conn := testnet.Must(s.rig.DialListener(t.Context(), "tcp", s.rig.address))(t)
	t.Cleanup(func() { _ = conn.Close() })
	testnet.Check(t, conn.SetDeadline(time.Now().Add(testnet.Patience)))
	return &wire{conn, bufio.NewReader(conn), t}
}

// head returns a request's head with the session's password.
func (s *sandbox) head(line string, headers ...string) string {
	authorization := "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte("any:"+s.password))
	return line + " HTTP/1.1\r\n" + strings.Join(append(headers, "Host: ignored.test", authorization), "\r\n") + "\r\n\r\n"
}

func (w *wire) send(text string) *wire {
	w.t.Helper()
	testnet.Must(io.WriteString(w.Conn, text))(w.t)
	return w
}

func (w *wire) answerTo(method string) answer {
	res, err := http.ReadResponse(w.reader, &http.Request{Method: method})
	if err == nil && method == http.MethodConnect && res.StatusCode == http.StatusOK {
		res.Body = http.NoBody
	}
	return read(res, err)
}

func (w *wire) answer() answer { return w.answerTo(http.MethodGet) }

func (w *wire) wantText(want string) {
	w.t.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(w, got); err != nil || string(got) != want {
		w.t.Fatalf("read %q, %v, want %q", got, err, want)
	}
}

// wantClosed waits for the end of the connection, and returns nil if that was clean.
func (w *wire) wantClosed() error {
	w.t.Helper()
	rest, err := io.ReadAll(w)
	if len(rest) > 0 || os.IsTimeout(err) {
		w.t.Fatalf("read %q, %v, want the connection closed", rest, err)
	}
	return err
}

// secure starts TLS on the wire.
func (w *wire) secure(config *tls.Config) (*wire, error) {
	conn := tls.Client(w, config)
	return &wire{conn, bufio.NewReader(conn), w.t}, conn.HandshakeContext(w.t.Context())
}

// ask sends one request line to the proxy on a new connection.
func (s *sandbox) ask(line string, headers ...string) answer {
	method, _, _ := strings.Cut(line, " ")
	return s.dial().send(s.head(line, headers...)).answerTo(method)
}

// connect returns an established CONNECT.
func (s *sandbox) connect(authority string) *wire {
	s.rig.t.Helper()
	w := s.dial().send(s.head("CONNECT " + authority))
	w.answerTo(http.MethodConnect).want(s.rig.t, http.StatusOK)
	return w
}

// connectTLS returns HTTP/1.1 over TLS inside a CONNECT.
func (s *sandbox) connectTLS(host string) *wire {
	s.rig.t.Helper()
	return testnet.Must(s.connect(host + ":443").secure(s.tlsConfig(host)))(s.rig.t)
}

func echo(conn *net.TCPConn) { _, _ = io.Copy(conn, struct{ io.Reader }{conn}) }

// unreached is the handler of a host that no request may get to.
func unreached(t *testing.T) http.HandlerFunc {
	return func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s got %s %s", r.Host, r.Method, r.RequestURI) }
}

func repeat(reason filter.Reason, count int) []filter.Reason {
	return slices.Repeat([]filter.Reason{reason}, count)
}
