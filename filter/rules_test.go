package filter_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/filter"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func TestAnEmptyAllowlistAllowsNothingAndLooksNothingUp(t *testing.T) {
	f := newFixture(t)
	s := f.newSandbox("!denied.other.test")
	for _, line := range []string{"CONNECT secret.other.test:443", "GET http://secret.other.test/", "GET https://secret.other.test/"} {
		s.doRaw(line).wantRefusal(t, http.StatusForbidden, filter.NotAllowed, "`sandstile allow secret.other.test --session box1`")
	}
	s.doRaw("CONNECT denied.other.test:443").wantRefusal(t, http.StatusForbidden, filter.Denied, "denied by the rule denied.other.test")

	f.AssertNoTraffic()
	for _, record := range f.wantRecords(filter.NotAllowed, filter.NotAllowed, filter.NotAllowed, filter.Denied) {
		if record.Outcome != filter.Blocked || record.Status != http.StatusForbidden {
			t.Errorf("got %+v, want it blocked with 403", record)
		}
	}
	if pending := s.Rules.Pending(); len(pending) != 1 || pending[0].Count != 3 {
		t.Errorf("pending: %+v, want one entry that counts three requests", pending)
	}
}

func TestDenyRuleMatchesEverySpellingOfHost(t *testing.T) {
	f := newFixture(t)
	s := f.newSandbox("*.example.com", "!bad.example.com")
	for _, host := range []string{"BAD.example.com", "bad.example.com."} {
		s.doRaw("CONNECT "+host+":443").wantRefusal(t, http.StatusForbidden, filter.Denied)
		s.doRaw("GET http://"+host+"/").wantRefusal(t, http.StatusForbidden, filter.Denied)
	}
	s.doRaw("CONNECT [bad.example.com]:443").wantRefusal(t, http.StatusBadRequest, filter.Malformed)
	s.doRaw("GET http://[bad.example.com]/").wantRefusal(t, http.StatusBadRequest, filter.Malformed)
	f.AssertNoTraffic()
}

func TestAllowRuleDoesNotMatchSimilarHostOrOtherPort(t *testing.T) {
	f := newFixture(t)
	s := f.newSandbox("example.com")
	var asked []string
	for _, authority := range []string{"notexample.com:443", "example.com.other.test:443", "example.com:9999"} {
		s.doRaw("CONNECT "+authority).wantRefusal(t, http.StatusForbidden, filter.NotAllowed)
	}
	for _, entry := range s.Rules.Pending() {
		asked = append(asked, entry.Rule.String())
	}
	if want := []string{"notexample.com", "example.com.other.test", "example.com:9999"}; !slices.Equal(asked, want) {
		t.Errorf("pending: %q, want %q", asked, want)
	}
	f.AssertNoTraffic()
}

func TestRedirectIsReturnedToClientAndCheckedAgain(t *testing.T) {
	f := newFixture(t)
	f.HTTP("example.com", http.RedirectHandler("http://other.test/next", http.StatusFound).ServeHTTP)
	s := f.newSandbox("example.com")
	s.get("http://example.com/").wantRefusal(t, http.StatusForbidden, filter.NotAllowed, "other.test")
	records := f.wantRecords(allowed, filter.NotAllowed)
	if records[0].Status != http.StatusFound || !slices.Equal(f.Lookups(), []string{"example.com"}) {
		t.Errorf("recorded %+v and looked up %q", records, f.Lookups())
	}
}

func TestRevokingAccessCutsOpenConnections(t *testing.T) {
	everyPort := assert.Must(allowlist.ParseRule("example.com:*"))(t)
	for name, revoke := range map[string]func(*sandbox){
		"rule removed":  func(s *sandbox) { s.Rules.Remove(allowlist.Allow, everyPort) },
		"deny added":    func(s *sandbox) { s.fixture.globalRules.Add(allowlist.Deny, everyPort) },
		"session ended": func(s *sandbox) { s.Rules.End() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.TCP("example.com", 7, echo)
			f.TCP("other.test", 7, echo)
			// The response is endless, so it blocks on a client that never reads.
			f.HTTP("example.com", func(w http.ResponseWriter, _ *http.Request) {
				var err error
				for err == nil {
					_, err = w.Write(make([]byte, 1<<20))
				}
			})
			s := f.newSandbox("example.com:*")
			tunnel := s.connect("example.com:7")
			idle := s.connect("example.com:80")
			s.dial().send(s.formatRequest("GET http://example.com/")).wantBytes("HTTP/1.1 200 OK")
			unrelated := f.newSandbox("other.test:7").connect("other.test:7")

			revoke(s)
			assert.ErrorContains(t, tunnel.wantClosed())
			_ = idle.wantClosed()
			unrelated.send("still here").wantBytes("still here")
			assert.NoError(t, unrelated.Close())
			f.wantRecords(filter.Cut, allowed, filter.Cut, allowed)
		})
	}
}

// An allowTracker tells whether a host may have been allowed at some moment. Its counter is odd
// from just before a change that allows the host until just after one that forbids it.
type allowTracker struct {
	host    string
	changes atomic.Int64
}

// Each request carries the counter of its host at the time it was sent. If that value is even and
// unchanged when the request reaches the origin, the host was forbidden all along.
func TestConcurrentRuleChangesLetNoForbiddenRequestOut(t *testing.T) {
	const workers, rounds = 6, 80
	f := newFixture(t)
	trackers := []*allowTracker{{host: "a.test"}, {host: "b.test"}, {host: "c.test"}}
	var arrived, refused atomic.Int64
	for _, tracker := range trackers {
		check := func(_ http.ResponseWriter, req *http.Request) {
			arrived.Add(1)
			if began, _ := strconv.ParseInt(req.URL.RawQuery, 10, 64); began%2 == 0 && began == tracker.changes.Load() {
				t.Errorf("a request got to %s, which was forbidden all along", tracker.host)
			}
		}
		f.HTTP(tracker.host, check)
		f.HTTPS(tracker.host, check)
	}
	s := f.openSession(2*time.Millisecond, nil)

	var requesting, deciding sync.WaitGroup
	var done atomic.Bool
	for i, tracker := range trackers {
		random := rand.New(rand.NewPCG(uint64(i), 1))
		deciding.Go(func() {
			for !done.Load() {
				s.allowBriefly(tracker, random)
			}
		})
	}
	for seed := range uint64(workers) {
		random := rand.New(rand.NewPCG(seed, 0))
		client := s.newHTTP1Client()
		enableKeepAlive(client) // Some connections must outlive their rule.
		requesting.Go(func() {
			// The workers go on until enough requests have been both forwarded and refused.
			for i := 0; (i < rounds || arrived.Load() < rounds || refused.Load() < rounds) && !t.Failed(); i++ {
				tracker := trackers[random.IntN(len(trackers))]
				scheme := []string{"http", "https"}[random.IntN(2)]
				url := fmt.Sprintf("%s://%s/?%d", scheme, tracker.host, tracker.changes.Load())
				if readResponse(client.Do(s.newRequest(http.MethodGet, url, nil))).StatusCode != http.StatusOK {
					refused.Add(1)
				}
			}
		})
	}
	requesting.Wait()
	done.Store(true)
	deciding.Wait()
}

// allowBriefly allows a host with a random kind of rule. It then forbids the host again, either by
// removing that rule or by adding a deny rule.
func (s *sandbox) allowBriefly(tracker *allowTracker, random *rand.Rand) {
	pause := func() { time.Sleep(time.Duration(random.IntN(8000)) * time.Microsecond) }
	texts := []string{tracker.host, tracker.host + ":*", "GET " + tracker.host + "/*"}
	rule := assert.Must(allowlist.ParseRule(texts[random.IntN(len(texts))]))(s.fixture.t)
	add, remove := s.Rules.Add, s.Rules.Remove
	if random.IntN(2) == 0 {
		add = s.fixture.globalRules.Add
		remove = s.fixture.globalRules.Remove
	}

	tracker.changes.Add(1)
	add(allowlist.Allow, rule)
	pause()
	if random.IntN(2) == 0 {
		remove(allowlist.Allow, rule)
		tracker.changes.Add(1)
	} else {
		s.Rules.Add(allowlist.Deny, rule.HostWide())
		tracker.changes.Add(1)
		pause()
		remove(allowlist.Allow, rule)
		s.Rules.Remove(allowlist.Deny, rule.HostWide())
	}
	pause()
	for _, entry := range s.Rules.Pending() {
		s.Rules.Dismiss(entry.ID)
	}
}
