//go:build e2e

package e2e

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/server/store/sqlite"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestAKillUnderLoadLosesNoAcknowledgedChange(t *testing.T) {
	m := newStoppedMachine(t)
	m.writeFile(configFile, "hold: 0s\nallow: [origin.example.com]\n")
	origin := &recordingOrigin{byPath: map[string]forwardedRequest{}}
	m.serveHost("origin.example.com", "http", &http.Server{Handler: origin})
	m.startServe()
	admin := m.adminClient()
	transport := m.sessionTransport("default")
	acknowledged := &acknowledgedChanges{sessions: map[string]bool{}, rules: map[string]bool{}}
	var (
		lastID                 int64
		totalRecords, mostLost int
		longestLost            time.Duration
	)

	rounds := shortOrFull(5, 200)
	for round := range rounds {
		prefix := fmt.Sprintf("/%d/", round)
		get := func(name string) int {
			return getStatus(t.Context(), transport, "http://origin.example.com"+prefix+name+"?sent="+time.Now().UTC().Format(time.RFC3339Nano))
		}
		records := func() map[string]api.Record {
			byPath := map[string]api.Record{}
			for record, err := range admin.Records(t.Context(), "default", api.RecordFilter{}, lastID) {
				assert.NoError(t, err)
				byPath[record.Path] = record
			}
			return byPath
		}

		var (
			load   sync.WaitGroup
			killed atomic.Bool
		)
		load.Go(func() { get("endless") })
		assert.Eventually(t, "an open record", func() bool { return records()[prefix+"endless"].Open })
		for worker := range 4 {
			load.Go(func() {
				for n := 0; !killed.Load(); n++ {
					if status := get(fmt.Sprint(worker, "-", n)); status != http.StatusOK && !killed.Load() {
						t.Errorf("a request got %d before the kill", status)
						return
					}
				}
			})
		}
		before := acknowledged.count.Load()
		load.Go(func() {
			for n := 0; !killed.Load(); n++ {
				if err := acknowledged.makeChanges(t.Context(), admin, fmt.Sprintf("r%d-%d", round, n)); err != nil && !killed.Load() {
					t.Errorf("a change failed before the kill: %v", err)
					return
				}
			}
		})
		assert.Eventually(t, "some changes", func() bool { return acknowledged.count.Load() >= before+3 })
		time.Sleep(rand.N(200 * time.Millisecond))
		if round%20 == 0 { // Some rounds last long enough that more than a second of records could be lost.
			time.Sleep(1500 * time.Millisecond)
		}
		killed.Store(true)
		m.killServe()
		load.Wait()
		admin.Close()
		transport.CloseIdleConnections()

		m.startServe()
		acknowledged.assertInForce(t, admin)
		recorded := records()
		for _, record := range recorded {
			lastID = max(lastID, record.ID)
			if record.Open {
				t.Errorf("got %+v, want no open record after a start", record)
			}
		}
		if cut := recorded[prefix+"endless"]; cut.Outcome != filter.Failed || cut.Reason != filter.Cut {
			t.Errorf("got %+v, want the open request cut", cut)
		}
		lost, span := origin.lostRecords(recorded, prefix)
		if span > time.Second {
			t.Errorf("%d records are missing, and requests were forwarded for %s after the first of them", lost, span)
		}
		totalRecords += len(recorded)
		mostLost = max(mostLost, lost)
		longestLost = max(longestLost, span)
		if t.Failed() {
			t.Fatalf("in round %d", round)
		}
		// A start repairs nothing, so damage from any round is still there at the next check.
		if round%20 == 19 || round == rounds-1 {
			assert.NoError(t, sqlite.Check(t.Context(), m.stateFile("sandstile.db")))
		}
	}

	var stored, tallied int
	db := assert.Must(sql.Open("sqlite", "file:"+m.stateFile("sandstile.db")+"?mode=ro"))(t)
	defer db.Close()
	assert.NoError(t, db.QueryRowContext(t.Context(), "SELECT count(*), (SELECT sum(records) FROM tallies) FROM records").Scan(&stored, &tallied))
	if stored != tallied || stored < totalRecords {
		t.Errorf("%d records are stored, but %d were counted for the daily limit and %d were seen", stored, tallied, totalRecords)
	}
	t.Logf("%d kills: %d changes and %d records kept; at most %d records lost in one, over %s", rounds, acknowledged.count.Load(), totalRecords, mostLost, longestLost)
}

func TestAKillDuringFirstStartLeavesUsableState(t *testing.T) {
	m := newStoppedMachine(t)
	m.serveHTTPS("origin.example.com", func(http.ResponseWriter, *http.Request) {})
	// The first start creates these files in this order. The write-ahead log appears with the migration.
	files := []string{"lock", "sandstile.db", "sandstile.db-wal", "admin-token", "ca-key.pem", "bundle.pem"}
	rounds := shortOrFull(len(files), 10*len(files))
	var early int // the number of kills before the start had finished
	for round := range rounds {
		assert.NoError(t, os.RemoveAll(m.stateFile("")))
		m.serveCmd = m.command("exec sandstile serve")
		assert.NoError(t, m.serveCmd.Start())
		file := files[round%len(files)]
		for deadline := time.Now().Add(assert.Timeout); !fileExists(m.stateFile(file)); time.Sleep(50 * time.Microsecond) {
			if time.Now().After(deadline) {
				t.Fatalf("gave up waiting for %s", file)
			}
		}
		time.Sleep(time.Duration(round/len(files)) * 300 * time.Microsecond)
		m.killServe()
		if !fileExists(m.stateFile("serving.json")) {
			early++
		}

		m.startServe()
		m.run("sandstile session new inspected --inspect --allow origin.example.com")
		m.run(inSession("inspected", "curl -sS -w '%{http_code}' https://origin.example.com/"), "200")
		m.stopServe()
		assert.NoError(t, sqlite.Check(t.Context(), m.stateFile("sandstile.db")))
	}
	t.Logf("%d of %d kills came before the start was over", early, rounds)
}

func fileExists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// acknowledgedChanges tracks the changes that serve has acknowledged. Each map has true for an ID
// that must be in force, and false for one that must not. A change that a kill interrupted may have
// either result, so its ID is absent.
type acknowledgedChanges struct {
	sessions, rules map[string]bool
	count           atomic.Int64
}

// makeChanges opens a session, adds a rule and decides a pending entry. It then usually removes the
// rule and ends the session again. It stops at the first error.
func (a *acknowledgedChanges) makeChanges(ctx context.Context, admin *client.Client, name string) error {
	track := func(states map[string]bool, id string, inForce bool, err error) error {
		delete(states, id)
		if err == nil {
			states[id] = inForce
			a.count.Add(1)
		}
		return err
	}
	session, err := admin.OpenSession(ctx, api.SessionSpec{Name: name})
	if err := track(a.sessions, session.ID, true, err); err != nil {
		return err
	}
	always := api.Decision{Action: allowlist.Allow, Scope: api.ScopeAlways}
	rule, err := admin.AddRule(ctx, api.RuleSpec{Rule: name + ".example.org", Decision: always})
	if err := track(a.rules, rule.ID, true, err); err != nil {
		return err
	}

	proxy, _ := url.Parse(session.ProxyURL)
	getStatus(ctx, &http.Transport{Proxy: http.ProxyURL(proxy), DisableKeepAlives: true}, "http://"+name+".example.net/")
	entries, err := admin.Pending(ctx)
	if err != nil || len(entries) != 1 {
		return fmt.Errorf("got the pending entries %v, %w", entries, err)
	}
	decided, err := admin.Decide(ctx, entries[0].ID, api.Decision{Action: allowlist.Deny, Scope: api.ScopeAlways})
	if err := track(a.rules, decided.ID, true, warningAsError(decided.Warning, err)); err != nil {
		return err
	}
	if rand.N(8) == 0 { // Some sessions and rules stay, so that there is state to lose.
		return nil
	}
	if err := track(a.rules, rule.ID, false, warningAsError(admin.RemoveRule(ctx, rule.ID))); err != nil {
		return err
	}
	return track(a.sessions, session.ID, false, warningAsError(admin.EndSession(ctx, name)))
}

// warningAsError turns the warning that a change is not yet stored into an error, because such a
// change does not count as acknowledged.
func warningAsError(warning string, err error) error {
	if warning != "" {
		return errors.New(warning)
	}
	return err
}

// assertInForce checks serve's sessions and rules against the acknowledged changes.
func (a *acknowledgedChanges) assertInForce(t *testing.T, admin *client.Client) {
	open, rules := map[string]bool{}, map[string]bool{}
	for _, s := range assert.Must(admin.Sessions(t.Context()))(t) {
		open[s.ID] = s.State == api.StateOpen
	}
	for _, rule := range assert.Must(admin.Rules(t.Context()))(t) {
		rules[rule.ID] = true
	}
	for id, want := range a.sessions {
		if got, found := open[id]; got != want || !found {
			t.Fatalf("session %s: found %t and open %t, want it found and open %t", id, found, got, want)
		}
	}
	for id, want := range a.rules {
		if rules[id] != want {
			t.Fatalf("rule %s: in force %t, want %t", id, rules[id], want)
		}
	}
}

// A forwardedRequest is a request that reached the origin. Serve forwarded it between the two times.
type forwardedRequest struct{ sent, arrived time.Time }

// A recordingOrigin is a handler that remembers the requests that reach it.
type recordingOrigin struct {
	mu     sync.Mutex
	byPath map[string]forwardedRequest
}

func (o *recordingOrigin) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	sent, _ := time.Parse(time.RFC3339Nano, r.URL.Query().Get("sent"))
	o.mu.Lock()
	o.byPath[r.URL.Path] = forwardedRequest{sent, time.Now()}
	o.mu.Unlock()
	if strings.HasSuffix(r.URL.Path, "/endless") {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}
}

// lostRecords returns how many requests with the path prefix have no record. It also returns for how
// long, at least, serve kept forwarding requests after the first of those. It then forgets all requests.
func (o *recordingOrigin) lostRecords(recorded map[string]api.Record, prefix string) (count int, span time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	var lastSent, firstLost time.Time
	for path, request := range o.byPath {
		if !strings.HasPrefix(path, prefix) {
			continue
		}
		if request.sent.After(lastSent) {
			lastSent = request.sent
		}
		if _, ok := recorded[path]; !ok {
			count++
			if firstLost.IsZero() || request.arrived.Before(firstLost) {
				firstLost = request.arrived
			}
		}
	}
	clear(o.byPath)
	if count == 0 {
		return 0, 0
	}
	return count, lastSent.Sub(firstLost)
}
