package allowlist_test

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/sandstile/sandstile/allowlist"
)

// inspectedQuery is like requestQuery for a session that inspects. Every GET counts as a read.
func inspectedQuery(t testing.TB, text string) allowlist.Query {
	q := requestQuery(t, text)
	q.Inspected, q.Read = true, q.Method == "GET"
	return q
}

func describePending(s *allowlist.Session) (texts []string) {
	for _, p := range s.Pending() {
		texts = append(texts, fmt.Sprintf("%s (%s %s)", p.Rule, p.Method, p.Path))
	}
	slices.Sort(texts)
	return texts
}

func TestReadRuleCoversOnlyReads(t *testing.T) {
	s := sessionAllowing(t, "READ a.test", "READ *.b.test", "READ c.test/pub/*", "READ,PUT d.test/x")
	for text, want := range map[string]string{
		"GET a.test/x":          "allow READ a.test",
		"GET a.test:80/a/../b":  "allow READ a.test",
		"GET x.b.test/":         "allow READ *.b.test",
		"GET c.test/pub/x":      "allow READ c.test/pub/*",
		"PUT d.test/x":          "allow PUT,READ d.test/x",
		"GET d.test/x":          "allow PUT,READ d.test/x",
		"POST a.test/x":         " a.test",
		"WEBSOCKET a.test/x":    " a.test",
		"READ a.test/x":         " a.test",
		" a.test/x":             " a.test",
		"PUT x.b.test/":         " x.b.test",
		"GET a.test:8443/":      " READ a.test:8443",
		"GET new.test/x":        " READ new.test",
		"PUT new.test/x":        " new.test",
		"GET c.test/x":          " READ c.test/x",
		"PUT c.test/pub/x":      " PUT c.test/pub/x",
		"GET c.test/pub/../x":   " ",
		"READ c.test/pub/x":     " ",
		"TUNNEL c.test/pub/any": " ",
	} {
		if got := s.Decide(inspectedQuery(t, text)); fmt.Sprint(got.Action, " ", got.Rule) != want {
			t.Errorf("%s: got %+v, want %q", text, got, want)
		}
	}
	if got := s.Decide(allowlist.Query{Target: mustTarget(t, "a.test")}); got.Decided() {
		t.Errorf("a tunnel got %+v", got)
	}
	uninspected := inspectedQuery(t, "GET new.test/x")
	uninspected.Inspected = false
	if s.Decide(uninspected).Rule != mustRule(t, "new.test") {
		t.Errorf("a session that does not inspect is offered %s", s.Decide(uninspected).Rule)
	}
}

func TestReadsAndWritesGetSeparatePendingEntries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sessionAllowing(t)
		read, other := startAwait(t.Context(), s, inspectedQuery(t, "GET a.test/it's")), startAwait(t.Context(), s, inspectedQuery(t, "GET a.test/b"))
		write := startAwait(t.Context(), s, inspectedQuery(t, "PUT a.test/c"))
		if got := describePending(s); !slices.Equal(got, []string{"READ a.test (GET /it%27s)", "a.test (PUT /c)"}) {
			t.Errorf("pending: %q", got)
		}
		before := s.Pending()

		s.Add(allowlist.Allow, mustRule(t, "READ a.test"))
		read.want(t, allowlist.Allow, nil)
		other.want(t, allowlist.Allow, nil)
		write.wantHeld(t)
		if left := s.Pending(); len(left) != 1 || !slices.Contains(before, left[0]) {
			t.Errorf("pending: %+v, want the write's entry as it was", left)
		}
		s.Add(allowlist.Allow, mustRule(t, "a.test"))
		write.want(t, allowlist.Allow, nil)
	})
}

func TestOnlyATunnelRuleAllowsAnUninspectedConnection(t *testing.T) {
	s := sessionAllowing(t, "a.test", "*")
	q := allowlist.Query{Target: mustTarget(t, "a.test"), Uninspected: true}
	offered, ok := s.Ask(q)
	if pending := s.Pending(); !ok || offered != mustRule(t, "TUNNEL a.test") || len(pending) != 1 || pending[0].HeldUntil != pending[0].FirstSeen {
		t.Fatalf("offered %s, with %+v pending", offered, pending)
	}
	s.Add(allowlist.Allow, offered)
	tunnel, release := s.WhileAllowed(t.Context(), q)
	defer release(nil)
	if got := s.Decide(allowlist.Query{Target: q.Target, Parsed: true}); !got.Rule.IsTunnel() || tunnel.Err() != nil || len(s.Pending()) != 0 {
		t.Errorf("got %+v and %v, with %+v pending", got, tunnel.Err(), s.Pending())
	}

	for _, need := range []allowlist.Need{allowlist.NoRule, allowlist.ExactRule} {
		q.Need = need
		if _, asked := s.Ask(q); asked || s.Decide(q).Decided() || s.Decide(allowlist.Query{Target: q.Target, Need: q.Need}).Rule.IsTunnel() {
			t.Errorf("a credential's host is tunnelled or pending with Need %d", q.Need)
		}
	}
	s.Remove(allowlist.Allow, offered)
	if tunnel.Err() == nil {
		t.Error("a tunnel outlived its rule")
	}
}
