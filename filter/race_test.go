package filter_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/testutil/testnet"
)

// A ledger knows when a host may have been allowed. Its count is odd from before a change
// that allows the host until after one that forbids it.
type ledger struct {
	host  string
	count atomic.Int64
}

// A request that began while its host was forbidden must not arrive before that may have changed.
func TestDecisionsThatRaceRequestsLetNoForbiddenOneOut(t *testing.T) {
	const workers, rounds = 6, 80
	r := newRig(t)
	ledgers := []*ledger{{host: "a.test"}, {host: "b.test"}, {host: "c.test"}}
	var arrived, refused atomic.Int64
	for _, l := range ledgers {
		check := func(_ http.ResponseWriter, req *http.Request) {
			arrived.Add(1)
			if began, _ := strconv.ParseInt(req.URL.RawQuery, 10, 64); began%2 == 0 && began == l.count.Load() {
				t.Errorf("a request got to %s, which was forbidden all along", l.host)
			}
		}
		r.HTTP(l.host, check)
		r.HTTPS(l.host, check)
	}
	s := r.open(2*time.Millisecond, nil)

	var requesting, deciding sync.WaitGroup
	var done atomic.Bool
	for i, l := range ledgers {
		random := rand.New(rand.NewPCG(uint64(i), 1))
		deciding.Go(func() {
			for !done.Load() {
				s.allowForAMoment(l, random)
			}
		})
	}
	for seed := range uint64(workers) {
		random, client := rand.New(rand.NewPCG(seed, 0)), s.client(true)
		client.Transport.(*http.Transport).DisableKeepAlives = false // so that a connection outlives its rule
		requesting.Go(func() {
			for i := 0; (i < rounds || arrived.Load() < rounds || refused.Load() < rounds) && !t.Failed(); i++ {
				l := ledgers[random.IntN(len(ledgers))]
				url := fmt.Sprintf("%s://%s/?%d", []string{"http", "https"}[random.IntN(2)], l.host, l.count.Load())
				if read(client.Do(s.request(http.MethodGet, url, nil))).StatusCode != http.StatusOK {
					refused.Add(1)
				}
			}
		})
	}
	requesting.Wait()
	done.Store(true)
	deciding.Wait()
}

// allowForAMoment allows a host by one of several kinds of rule, and forbids it again in one of two ways.
func (s *sandbox) allowForAMoment(l *ledger, random *rand.Rand) {
	pause := func() { time.Sleep(time.Duration(random.IntN(8000)) * time.Microsecond) }
	rule := testnet.Must(allowlist.ParseRule(fmt.Sprintf([]string{"%s", "%s:*", "GET %s/*"}[random.IntN(3)], l.host)))(s.rig.t)
	add, remove := s.Rules.Add, s.Rules.Remove
	if random.IntN(2) == 0 {
		add, remove = s.rig.list.Add, s.rig.list.Remove
	}

	l.count.Add(1)
	add(allowlist.Allow, rule)
	pause()
	if random.IntN(2) == 0 {
		remove(allowlist.Allow, rule)
		l.count.Add(1)
	} else {
		s.Rules.Add(allowlist.Deny, rule.HostWide())
		l.count.Add(1)
		pause()
		remove(allowlist.Allow, rule)
		s.Rules.Remove(allowlist.Deny, rule.HostWide())
	}
	pause()
	for _, entry := range s.Rules.Pending() {
		s.Rules.Dismiss(entry.ID)
	}
}
