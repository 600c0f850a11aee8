// The tests in this folder use the filter as a sandbox would. They send it requests, and check the
// responses, the records and what reached the origin. A typical test looks like this:
//
//	f := newFixture(t)                              // a running filter on a simulated network
//	f.HTTPS("example.com", describeRequest)         // an origin on that network
//	s := f.newSandbox("example.com", "!ads.test")   // a session with an allow rule and a deny rule
//	s.get("https://example.com/").wantStatus(t, http.StatusOK, "got GET /")
//	s.get("http://ads.test/").wantRefusal(t, http.StatusForbidden, filter.Denied)
//	f.wantRecords(allowed, filter.Denied)           // the whole Network list, in order
//
// No test can reach a real host: a dial to an address that the test has not set up fails the test.
//
// A test that depends on time runs inside synctest.Test with newFixture(t, inMemory), so that
// time.Sleep costs nothing. synctest.Wait then waits until the filter has nothing left to do.
//
// The shared helpers are in these files:
//
//	helpers_test.go            the fixture, its options, and assertions about records
//	helpers_sandbox_test.go    sessions, real HTTP clients, and assertions about responses
//	helpers_rawconn_test.go    HTTP/1, SOCKS5 and TLS written by hand
//	helpers_http2_test.go      HTTP/2 frames written by hand, as the client or as the origin
//	helpers_origin_test.go     handlers for origins
//	helpers_variants_test.go   running one test in every proxy mode and HTTP version
//	helpers_model_test.go      fake AI providers, over HTTP and WebSocket

package filter_test

import (
	"context"
	"crypto/tls"
	"fmt"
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
	"github.com/sandstile/sandstile/internal/testutil/assert"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	// realKey is the secret of every credential. No sandbox, record or log line may ever contain it.
	realKey = "made-up-real-key-0123456789"

	anthropicHost = "api.anthropic.com"
	openAIHost    = "api.openai.com"
	messagesURL   = "https://api.anthropic.com/v1/messages"
	responsesURL  = "https://api.openai.com/v1/responses"
)

// maskedKey is what a sandbox sees where an origin has sent realKey.
var maskedKey = strings.Repeat("*", len(realKey))

// allowed is the reason in the record of a request that was allowed and completed.
const allowed filter.Reason = ""

// A fixture is a running filter on a simulated network. It is also that filter's [filter.Sessions]
// and [filter.Recorder].
type fixture struct {
	*testnet.Net
	t           *testing.T
	filter      *filter.Filter
	config      filter.Config
	globalRules allowlist.List
	ca          tls.Certificate // the filter's CA; Net.CA signs the origins' certificates
	address     string          // the listener that sandboxes connect to
	serveErr    chan error      // the result of Filter.Serve
	logs        *observer.ObservedLogs

	claude *inject.Credential // for anthropicHost
	codex  *inject.Credential // for openAIHost
	search *inject.Credential // for api.example.com/v1/*

	mu             sync.Mutex
	sessions       map[string]filter.Session // by proxy password
	records        []filter.Record
	recordErr      error          // the error that Record returns
	memoryCounters []func() int64 // each must be back at zero when the test ends
}

// A fixtureOption changes a fixture or its configuration before the filter is made.
type fixtureOption func(*fixture, *filter.Config)

// newFixture starts a filter. When the test ends, it stops the filter and calls checkInvariants.
func newFixture(t *testing.T, options ...fixtureOption) *fixture {
	f := &fixture{Net: testnet.New(t), t: t, ca: assert.Must(filter.NewCA())(t), sessions: map[string]filter.Session{}}
	f.loadCredentials()

	core, logs := observer.New(zap.DebugLevel)
	f.logs = logs
	config := filter.Config{
		Sessions:    f,
		Recorder:    f,
		CA:          f.ca,
		Credentials: []*inject.Credential{f.claude, f.search},
		RootCAs:     f.CA.Pool(),
		Lookup:      f.Lookup,
		Dial:        f.Dial,
		Logger:      zap.New(core),
		SpoolFolder: t.TempDir(),
	}
	for _, option := range options {
		option(f, &config)
	}
	f.config = config

	listener := f.Listen()
	f.address = listener.Addr().String()
	f.filter = assert.Must(filter.New(config))(t)
	f.serveErr = make(chan error, 1)
	go func() {
		defer close(f.serveErr)
		f.serveErr <- f.filter.Serve(listener)
	}()
	t.Cleanup(func() {
		_ = f.filter.Shutdown(t.Context()) // The context has already ended, so everything is cut at once.
		assert.NoError(t, <-f.serveErr)
		f.checkInvariants()
	})
	return f
}

func (f *fixture) loadCredentials() {
	source := inject.Source{File: filepath.Join(f.t.TempDir(), "key")}
	assert.NoError(f.t, os.WriteFile(source.File, []byte(realKey), 0o600))
	load := func(definition inject.Definition) *inject.Credential {
		definition.Source = source
		return assert.Must(inject.Load(f.t.Context(), definition))(f.t)
	}
	f.claude = load(inject.Definition{Name: "claude", Profile: "claude-api-key"})
	f.codex = load(inject.Definition{Name: "codex", Profile: "codex-api-key"})
	f.search = load(inject.Definition{
		Name: "search", Host: "api.example.com", Header: "Authorization", Format: "Bearer {}", Routes: []string{"api.example.com/v1/*"},
	})
}

// checkInvariants checks what must hold after every test: all memory has been released, every
// record is complete, and neither the real key nor a panic is in a record or in the log.
func (f *fixture) checkInvariants() {
	for _, used := range f.memoryCounters {
		assert.Eventually(f.t, "a session's memory to be released", func() bool { return used() == 0 })
	}
	for _, record := range f.allRecords() {
		if record.Open {
			f.t.Errorf("a record was left open: %+v", record)
		}
	}
	output := fmt.Sprintf("%+v %+v", f.allRecords(), f.logs.All())
	if strings.Contains(output, realKey) || strings.Contains(output, "panic") {
		f.t.Errorf("the real key or a panic is in a record or the log: %s", output)
	}
}

// inMemory replaces sockets with in-memory connections, which a test on synctest's fake clock needs.
func inMemory(f *fixture, _ *filter.Config) { f.InMemory() }

// withMemory sets the memory limit of each session.
func withMemory(size int64) fixtureOption {
	return func(_ *fixture, c *filter.Config) { c.Limits.Memory = size }
}

// Identify implements [filter.Sessions].
func (f *fixture) Identify(password string) (filter.Session, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	session, ok := f.sessions[password]
	return session, ok && session.Rules.Context().Err() == nil
}

// Record implements [filter.Recorder]. It fails the test if a complete record is saved again.
func (f *fixture) Record(_ context.Context, record *filter.Record) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if record.ID == 0 {
		f.records = append(f.records, filter.Record{Open: true})
		record.ID = int64(len(f.records))
	}
	if !f.records[record.ID-1].Open {
		f.t.Errorf("a complete record was changed to %+v", record)
	}
	f.records[record.ID-1] = *record
	return f.recordErr
}

// allRecords returns the records of all sessions as they are now, oldest first.
func (f *fixture) allRecords() []filter.Record {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.records)
}

func isOpen(record filter.Record) bool { return record.Open }

// waitForRecords waits until there are count records and all are complete. It ends the test if
// there are more.
func (f *fixture) waitForRecords(count int) []filter.Record {
	f.t.Helper()
	var records []filter.Record
	assert.Eventually(f.t, fmt.Sprint(count, " complete records"), func() bool {
		records = f.allRecords()
		return len(records) >= count && !slices.ContainsFunc(records, isOpen)
	})
	if len(records) != count {
		f.t.Fatalf("got %d records, want %d: %+v", len(records), count, records)
	}
	return records
}

// wantRecords waits for one complete record for each reason, checks their reasons, and returns them.
func (f *fixture) wantRecords(reasons ...filter.Reason) []filter.Record {
	f.t.Helper()
	records := f.waitForRecords(len(reasons))
	for i, record := range records {
		if record.Reason != reasons[i] || (record.Outcome == filter.Allowed) != (reasons[i] == allowed) {
			f.t.Errorf("record %d is %+v, want the reason %q", i, record, reasons[i])
		}
	}
	return records
}

func repeatReason(reason filter.Reason, count int) []filter.Reason {
	return slices.Repeat([]filter.Reason{reason}, count)
}

func isPrintableASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
}

// wantElapsedAtMost checks how far the fake clock has moved since start.
func wantElapsedAtMost(t *testing.T, what string, start time.Time, limit time.Duration) {
	t.Helper()
	if elapsed := time.Since(start); elapsed > limit {
		t.Errorf("%s took %s on the fake clock, want at most %s", what, elapsed, limit)
	}
}
