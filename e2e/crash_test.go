//go:build e2e

package e2e

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/api/client"
	"github.com/sandstile/sandstile/internal/server/state"
	"github.com/sandstile/sandstile/internal/server/store"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

const stateFolder = ".local/state/sandstile"

func (m *machine) stateFile(name string) string { return filepath.Join(m.home, stateFolder, name) }

func (m *machine) adminClient() *client.Client {
	client := assert.Must(client.New("http://127.0.0.1:3129", assert.Must(state.ReadToken(m.stateFile("admin-token")))(m.t)))(m.t)
	m.t.Cleanup(client.Close)
	return client
}

// statusOf returns the status of a GET, or 0 if there is no whole answer.
func statusOf(ctx context.Context, through *http.Transport, address string) int {
	req, _ := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	res, err := through.RoundTrip(req)
	if err != nil {
		return 0
	}
	defer res.Body.Close()
	if _, err := io.Copy(io.Discard, res.Body); err != nil {
		return 0
	}
	return res.StatusCode
}

// A ledger has what serve has acknowledged, by id: true if it must be in force, false if
// it must not. What a kill interrupted may be either, and is not in it.
type ledger struct {
	sessions, rules map[string]bool
	changes         atomic.Int64
}

// change makes one change of each kind, and stops at the first that fails.
func (l *ledger) change(ctx context.Context, client *client.Client, name string) error {
	note := func(book map[string]bool, id string, inForce bool, err error) error {
		if delete(book, id); err == nil {
			book[id] = inForce
			l.changes.Add(1)
		}
		return err
	}
	opened, err := client.OpenSession(ctx, api.SessionSpec{Name: name})
	if err := note(l.sessions, opened.ID, true, err); err != nil {
		return err
	}
	always := api.Decision{Action: allowlist.Allow, Scope: api.ScopeAlways}
	rule, err := client.AddRule(ctx, api.RuleSpec{Rule: name + ".example.org", Decision: always})
	if err := note(l.rules, rule.ID, true, err); err != nil {
		return err
	}

	proxy, _ := url.Parse(opened.ProxyURL)
	statusOf(ctx, &http.Transport{Proxy: http.ProxyURL(proxy), DisableKeepAlives: true}, "http://"+name+".example.net/")
	entries, err := client.Pending(ctx)
	if err != nil || len(entries) != 1 {
		return fmt.Errorf("got the pending entries %v, %w", entries, err)
	}
	decided, err := client.Decide(ctx, entries[0].ID, api.Decision{Action: allowlist.Deny, Scope: api.ScopeAlways})
	if err := note(l.rules, decided.ID, true, asError(decided.Warning, err)); err != nil || rand.N(8) == 0 {
		return err
	}
	if err := note(l.rules, rule.ID, false, asError(client.RemoveRule(ctx, rule.ID))); err != nil {
		return err
	}
	return note(l.sessions, opened.ID, false, asError(client.EndSession(ctx, name)))
}

// asError takes a change that is not stored yet for one that was not acknowledged.
func asError(warning string, err error) error {
	if warning != "" {
		return errors.New(warning)
	}
	return err
}

func (l *ledger) check(t *testing.T, client *client.Client) {
	open, rules := map[string]bool{}, map[string]bool{}
	for _, s := range assert.Must(client.Sessions(t.Context()))(t) {
		open[s.ID] = s.State == api.StateOpen
	}
	for _, rule := range assert.Must(client.Rules(t.Context()))(t) {
		rules[rule.ID] = true
	}
	for id, want := range l.sessions {
		if got, found := open[id]; got != want || !found {
			t.Fatalf("session %s: found %t and open %t, want it found and open %t", id, found, got, want)
		}
	}
	for id, want := range l.rules {
		if rules[id] != want {
			t.Fatalf("rule %s: in force %t, want %t", id, rules[id], want)
		}
	}
}

// A passage is a request that has left. Serve let it out between the two times.
type passage struct{ sent, arrived time.Time }

// passages are by path.
type passages struct {
	mu   sync.Mutex
	seen map[string]passage
}

func (p *passages) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	sent, _ := time.Parse(time.RFC3339Nano, r.URL.Query().Get("sent"))
	p.mu.Lock()
	p.seen[r.URL.Path] = passage{sent, time.Now()}
	p.mu.Unlock()
	if strings.HasSuffix(r.URL.Path, "/endless") {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}
}

// lostBesides returns how many of a round's requests have no record, and how long serve
// certainly went on letting requests out after the first of those.
func (p *passages) lostBesides(recorded map[string]api.Record, round string) (count int, span time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var lastSent, firstLost time.Time
	for path, request := range p.seen {
		if !strings.HasPrefix(path, round) {
			continue
		}
		if request.sent.After(lastSent) {
			lastSent = request.sent
		}
		if _, ok := recorded[path]; !ok {
			if count++; firstLost.IsZero() || request.arrived.Before(firstLost) {
				firstLost = request.arrived
			}
		}
	}
	clear(p.seen)
	if count == 0 {
		return 0, 0
	}
	return count, lastSent.Sub(firstLost)
}

func TestAKillUnderLoadLosesNothingThatWasAcknowledged(t *testing.T) {
	m := newStoppedMachine(t)
	m.write(".config/sandstile/config.yaml", "hold: 0s\nallow: [origin.example.com]\n")
	origin := &passages{seen: map[string]passage{}}
	m.serve("origin.example.com", "http", &http.Server{Handler: origin})
	m.start()
	client, sandbox := m.adminClient(), m.transportIn("default")
	book := &ledger{sessions: map[string]bool{}, rules: map[string]bool{}}
	var (
		lastID         int64
		kept, mostLost int
		longestLost    time.Duration
	)

	rounds := sized(5, 200)
	for round := range rounds {
		prefix := fmt.Sprintf("/%d/", round)
		get := func(name string) int {
			return statusOf(t.Context(), sandbox, "http://origin.example.com"+prefix+name+"?sent="+time.Now().UTC().Format(time.RFC3339Nano))
		}
		records := func() map[string]api.Record {
			byPath := map[string]api.Record{}
			for record, err := range client.Records(t.Context(), "default", api.Selection{}, lastID) {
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
		before := book.changes.Load()
		load.Go(func() {
			for n := 0; !killed.Load(); n++ {
				if err := book.change(t.Context(), client, fmt.Sprintf("r%d-%d", round, n)); err != nil && !killed.Load() {
					t.Errorf("a change failed before the kill: %v", err)
					return
				}
			}
		})
		assert.Eventually(t, "some changes", func() bool { return book.changes.Load() >= before+3 })
		time.Sleep(rand.N(200 * time.Millisecond))
		if round%20 == 0 { // long enough for more than a second to go missing
			time.Sleep(1500 * time.Millisecond)
		}
		killed.Store(true)
		m.kill()
		load.Wait()
		client.Close()
		sandbox.CloseIdleConnections()

		m.start()
		book.check(t, client)
		recorded := records()
		for _, record := range recorded {
			if lastID = max(lastID, record.ID); record.Open {
				t.Errorf("got %+v, want no open record after a start", record)
			}
		}
		if cut := recorded[prefix+"endless"]; cut.Outcome != filter.Failed || cut.Reason != filter.Cut {
			t.Errorf("got %+v, want the open request cut", cut)
		}
		lost, span := origin.lostBesides(recorded, prefix)
		if span > time.Second {
			t.Errorf("%d records are missing, and requests left for %s after the first of them", lost, span)
		}
		if kept, mostLost, longestLost = kept+len(recorded), max(mostLost, lost), max(longestLost, span); t.Failed() {
			t.Fatalf("in round %d", round)
		}
		// No start repairs anything, so the damage of any round is there at the next check.
		if round%20 == 19 || round == rounds-1 {
			assert.NoError(t, store.Check(t.Context(), m.stateFile("sandstile.db")))
		}
	}

	var stored, tallied int
	db := assert.Must(sql.Open("sqlite", "file:"+m.stateFile("sandstile.db")+"?mode=ro"))(t)
	defer db.Close()
	assert.NoError(t, db.QueryRowContext(t.Context(), "SELECT count(*), (SELECT sum(records) FROM tallies) FROM records").Scan(&stored, &tallied))
	if stored != tallied || stored < kept {
		t.Errorf("%d records are stored, but %d were counted for the daily limit and %d were seen", stored, tallied, kept)
	}
	t.Logf("%d kills: %d changes and %d records kept; at most %d records lost in one, over %s", rounds, book.changes.Load(), kept, mostLost, longestLost)
}

func TestAKillDuringTheFirstStartLeavesAFolderThatStarts(t *testing.T) {
	m := newStoppedMachine(t)
	m.host("origin.example.com", func(http.ResponseWriter, *http.Request) {})
	// A start makes these in this order. The log comes with the migration.
	steps := []string{"lock", "sandstile.db", "sandstile.db-wal", "admin-token", "ca-key.pem", "bundle.pem"}
	early, rounds := 0, sized(len(steps), 10*len(steps))
	for round := range rounds {
		assert.NoError(t, os.RemoveAll(m.stateFile("")))
		m.server = m.command("exec sandstile serve")
		assert.NoError(t, m.server.Start())
		step := steps[round%len(steps)]
		for deadline := time.Now().Add(assert.Timeout); !exists(m.stateFile(step)); time.Sleep(50 * time.Microsecond) {
			if time.Now().After(deadline) {
				t.Fatalf("gave up waiting for %s", step)
			}
		}
		time.Sleep(time.Duration(round/len(steps)) * 300 * time.Microsecond)
		m.kill()
		if !exists(m.stateFile("serving.json")) {
			early++
		}

		m.start()
		m.run("sandstile session new inspected --inspect --allow origin.example.com")
		m.run(in("inspected", "curl -sS -w '%{http_code}' https://origin.example.com/"), "200")
		m.stop()
		m.stop = func() {}
		assert.NoError(t, store.Check(t.Context(), m.stateFile("sandstile.db")))
	}
	t.Logf("%d of %d kills came before the start was over", early, rounds)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
