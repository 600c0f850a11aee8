package allowlist_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"pgregory.net/rapid"

	"github.com/sandstile/sandstile/allowlist"
)

// request reads one like "GET example.com/path".
func request(t testing.TB, text string) allowlist.Query {
	method, rest, _ := strings.Cut(text, " ")
	authority, path, _ := strings.Cut(rest, "/")
	return allowlist.Query{Target: target(t, authority), Method: method, Path: "/" + path}
}

func allowing(t testing.TB, rules ...string) *allowlist.Session {
	s := new(allowlist.List).Open(allowlist.SessionOptions{Hold: hold})
	for _, text := range rules {
		s.Add(allowlist.Allow, rule(t, text))
	}
	return s
}

func TestDecideByPath(t *testing.T) {
	s := allowing(t, "GET,HEAD a.test/pub/*", "a.test/pub/open", "POST *.b.test/in*", "wide.b.test", "GET a.test:8443/*")
	for text, want := range map[string]string{
		"GET a.test/pub/x":            "allow GET,HEAD a.test/pub/*",
		"HEAD a.test:80/pub/":         "allow GET,HEAD a.test/pub/*",
		"GET a.test/pub/open":         "allow a.test/pub/open",
		"POST x.y.b.test/inbox":       "allow POST *.b.test/in*",
		"PUT wide.b.test/../x":        "allow wide.b.test",
		"GET a.test:8443/x":           "allow GET a.test:8443/*",
		"GET a.test/pub":              " GET a.test/pub",
		"GET a.test/PUB/x":            " GET a.test/PUB/x",
		"POST a.test/pub/x":           " POST a.test/pub/x",
		"WEBSOCKET a.test/pub/x":      " WEBSOCKET a.test/pub/x",
		"GET a.test/":                 " GET a.test/",
		"GET a.test/it's":             " GET a.test/it%27s",
		"GET a.test/*":                " GET a.test/%2A",
		"PUT a.test:8443/x":           " PUT a.test:8443/x",
		"GET x.b.test/in":             " GET x.b.test/in",
		"GET a.test:8080/pub/x":       " a.test:8080",
		"POST b.test/in":              " b.test",
		"GET a.test/pub/../admin":     " ",
		"GET a.test/pub/%2e%2e/x":     " ",
		`GET a.test/pub/..\admin`:     " ",
		"GET a.test/pub/..%0a/x":      " ",
		"GET a.test/pub/%c0%ae%c0%ae": " ",
		"GET a.test/pub/%25u002e":     " ",
		"get a.test/pub/open":         " ",
		" a.test/pub/open":            " ",
	} {
		if got := s.Decide(request(t, text)); fmt.Sprint(got.Action, " ", got.Rule) != want {
			t.Errorf("%s: got %+v, want %q", text, got, want)
		}
	}

	exact := request(t, "POST x.b.test/in")
	exact.Need = allowlist.ExactRule
	if s.Add(allowlist.Deny, rule(t, "a.test")); s.Decide(request(t, "GET a.test/pub/x")).Action != allowlist.Deny || s.Decide(exact).Decided() {
		t.Error("a path rule beat a deny, or a wildcard covered a host that needs an exact rule")
	}
}

func TestAPathRuleAllowsOnlyAConnectionThatIsParsed(t *testing.T) {
	s := allowing(t, "GET a.test/pub/*", "a.test")
	tunnel, release := s.WhileAllowed(t.Context(), allowlist.Query{Target: target(t, "a.test")})
	defer release(nil)
	parsed, release := s.WhileAllowed(t.Context(), allowlist.Query{Target: target(t, "a.test"), Parsed: true})
	defer release(nil)

	if s.Remove(allowlist.Allow, rule(t, "a.test")); tunnel.Err() == nil || parsed.Err() != nil {
		t.Errorf("with only the path rule left, the tunnel has %v and the parsed connection %v", tunnel.Err(), parsed.Err())
	}
	if s.Remove(allowlist.Allow, rule(t, "GET a.test/pub/*")); parsed.Err() == nil {
		t.Error("the parsed connection outlived its last rule")
	}
}

func TestPathRulesAgreeWithANaiveMatcherAndOfferARuleThatWorks(t *testing.T) {
	rules := rapid.SliceOfN(rapid.StringMatching(`(GET|PUT|GET,PUT) a\.test/[ab/]{0,3}\*?`), 1, 6)
	rapid.Check(t, func(r *rapid.T) {
		texts, removed := rules.Draw(r, "rules"), rules.Draw(r, "removed")
		method, path := rapid.SampledFrom([]string{"GET", "PUT"}).Draw(r, "method"), rapid.StringMatching(`/[ab/*'é]{0,4}`).Draw(r, "path")
		s := allowing(t, slices.Concat(texts, removed)...)
		for _, text := range removed {
			s.Remove(allowlist.Allow, rule(t, text))
		}
		want := slices.ContainsFunc(texts, func(text string) bool {
			methods, pattern, _ := strings.Cut(text, " a.test")
			prefix, open := strings.CutSuffix(pattern, "*")
			return strings.Contains(methods, method) && (path == pattern || open && strings.HasPrefix(path, prefix))
		})
		q := request(t, method+" a.test"+path)
		got := s.Decide(q)
		if got.Decided() != want || !want && strings.HasSuffix(got.Rule.String(), "*") || !got.Rule.CoversRequest(method, path) || !allowing(t, got.Rule.String()).Decide(q).Decided() {
			r.Fatalf("got %+v, want it allowed: %t", got, want)
		}
	})
}

func TestARequestMovesToAPathEntryWhenItsHostGetsPathRules(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := allowing(t)
		covered, other := awaitQuery(t.Context(), s, request(t, "GET a.test/pub/x")), awaitQuery(t.Context(), s, request(t, "PUT a.test/x"))
		dotted := awaitQuery(t.Context(), s, request(t, "GET a.test/pub/../x"))
		if got := s.Pending(); len(got) != 1 || got[0].Rule.String() != "a.test" {
			t.Errorf("pending: %+v", got)
		}

		s.Add(allowlist.Allow, rule(t, "GET a.test/pub/*"))
		covered.want(t, allowlist.Allow, nil)
		dotted.want(t, undecided, allowlist.ErrAmbiguous)
		other.wantHeld(t)
		if got := s.Pending(); len(got) != 1 || got[0].Rule.String() != "PUT a.test/x" {
			t.Errorf("pending: %+v", got)
		}

		s.Add(allowlist.Allow, rule(t, "a.test"))
		other.want(t, allowlist.Allow, nil)
		gone, leave := context.WithCancel(t.Context())
		leave()
		if verdict, err := s.Await(gone, request(t, "GET b.test/")); !errors.Is(err, context.Canceled) || verdict.Rule.String() != "b.test" || len(s.Pending()) != 1 {
			t.Errorf("got %+v, %v, with %+v pending", verdict, err, s.Pending())
		}
	})
}
