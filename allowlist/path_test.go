package allowlist_test

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"pgregory.net/rapid"

	"github.com/sandstile/sandstile/allowlist"
)

// requestQuery returns the query for a request such as "GET example.com/path".
func requestQuery(t testing.TB, text string) allowlist.Query {
	method, rest, _ := strings.Cut(text, " ")
	authority, path, _ := strings.Cut(rest, "/")
	return allowlist.Query{Target: mustTarget(t, authority), Method: method, Path: "/" + path}
}

func sessionAllowing(t testing.TB, rules ...string) *allowlist.Session {
	s := new(allowlist.List).Open(allowlist.SessionOptions{Hold: testHold})
	for _, text := range rules {
		s.Add(allowlist.Allow, mustRule(t, text))
	}
	return s
}

func TestDecideByPathRules(t *testing.T) {
	s := sessionAllowing(t, "GET,HEAD a.test/pub/*", "a.test/pub/open", "GET a.test/pub/*.tgz", "GET a.test/*/x.tgz", "POST *.b.test/in*", "wide.b.test", "GET a.test:8443/*")
	// Each result is the action, which is empty if there is no decision, and the deciding or offered rule.
	for text, want := range map[string]string{
		"GET a.test/pub/x":            "allow GET,HEAD a.test/pub/*",
		"HEAD a.test:80/pub/":         "allow GET,HEAD a.test/pub/*",
		"GET a.test/pub/open":         "allow a.test/pub/open",
		"POST x.y.b.test/inbox":       "allow POST *.b.test/in*",
		"PUT wide.b.test/../x":        "allow wide.b.test",
		"GET a.test:8443/x":           "allow GET a.test:8443/*",
		"GET a.test/pub/x.tgz":        "allow GET a.test/pub/*.tgz",
		"GET a.test/v/x.tgz":          "allow GET a.test/*/x.tgz",
		"GET a.test/*/y.tgz":          " GET a.test/%2A/y.tgz",
		"GET a.test/@acme%2fhi":       " GET a.test/@acme%2Fhi",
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
		if got := s.Decide(requestQuery(t, text)); fmt.Sprint(got.Action, " ", got.Rule) != want {
			t.Errorf("%s: got %+v, want %q", text, got, want)
		}
	}

	exact := requestQuery(t, "POST x.b.test/in")
	exact.Need = allowlist.ExactRule
	s.Add(allowlist.Deny, mustRule(t, "a.test"))
	if s.Decide(requestQuery(t, "GET a.test/pub/x")).Action != allowlist.Deny || s.Decide(exact).Decided() {
		t.Error("a path rule beat a deny, or a wildcard covered a host that needs an exact rule")
	}
}

func TestPathRuleAllowsOnlyParsedConnections(t *testing.T) {
	s := sessionAllowing(t, "GET a.test/pub/*", "a.test")
	tunnel, release := s.WhileAllowed(t.Context(), allowlist.Query{Target: mustTarget(t, "a.test")})
	defer release(nil)
	parsed, release := s.WhileAllowed(t.Context(), allowlist.Query{Target: mustTarget(t, "a.test"), Parsed: true})
	defer release(nil)

	s.Remove(allowlist.Allow, mustRule(t, "a.test"))
	if tunnel.Err() == nil || parsed.Err() != nil {
		t.Errorf("with only the path rule left, the tunnel has %v and the parsed connection %v", tunnel.Err(), parsed.Err())
	}
	s.Remove(allowlist.Allow, mustRule(t, "GET a.test/pub/*"))
	if parsed.Err() == nil {
		t.Error("the parsed connection outlived its last rule")
	}
}

// naivePattern translates a rule's path, which must have no special characters but stars.
func naivePattern(path string) *regexp.Regexp {
	path, isPrefix := strings.CutSuffix(path, "*")
	segments := strings.Split(path, "/")
	for i, segment := range segments {
		segments[i] = strings.ReplaceAll(segment, "*", "[^/;]*")
		if segment == "*" {
			segments[i] = "[^/;]+"
		}
	}
	if isPrefix {
		return regexp.MustCompile("^" + strings.Join(segments, "/"))
	}
	return regexp.MustCompile("^" + strings.Join(segments, "/") + "$")
}

func TestPathRulesAgreeWithANaiveMatcherAndOfferARuleThatWorks(t *testing.T) {
	rules := rapid.SliceOfN(rapid.StringMatching(`(GET|PUT|GET,PUT) a\.test/(\*?[ab/]){0,3}\*?`), 1, 6)
	rapid.Check(t, func(r *rapid.T) {
		texts, removed := rules.Draw(r, "rules"), rules.Draw(r, "removed")
		method, path := rapid.SampledFrom([]string{"GET", "PUT"}).Draw(r, "method"), rapid.StringMatching(`/[aabb/*'é;]{0,6}`).Draw(r, "path")
		s := sessionAllowing(t, slices.Concat(texts, removed)...)
		for _, text := range removed {
			s.Remove(allowlist.Allow, mustRule(t, text))
		}
		want := false
		for _, text := range texts {
			methods, pattern, _ := strings.Cut(text, " a.test")
			matches := strings.Contains(methods, method) && naivePattern(pattern).MatchString(path)
			if mustRule(t, text).CoversRequest(method, path) != matches {
				r.Fatalf("%s covers the request: %t", text, !matches)
			}
			want = want || matches
		}
		q := requestQuery(t, method+" a.test"+path)
		got := s.Decide(q)
		if got.Decided() != want {
			r.Fatalf("got %+v, want it allowed: %t", got, want)
		}
		if !want && strings.Contains(got.Rule.String(), "*") {
			r.Fatalf("the offered rule %s covers more than the request", got.Rule)
		}
		slices.Reverse(texts)
		if again := sessionAllowing(t, texts...).Decide(q); again != got {
			r.Fatalf("got %+v, but %+v with the rules in another order", got, again)
		}
		if !got.Rule.CoversRequest(method, path) || !sessionAllowing(t, got.Rule.String()).Decide(q).Decided() {
			r.Fatalf("the rule %s does not allow the request", got.Rule)
		}
	})
}

func TestHeldRequestMovesToAPathEntryWhenItsHostGetsPathRules(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sessionAllowing(t)
		covered, other := startAwait(t.Context(), s, requestQuery(t, "GET a.test/pub/x")), startAwait(t.Context(), s, requestQuery(t, "PUT a.test/x"))
		ambiguous := startAwait(t.Context(), s, requestQuery(t, "GET a.test/pub/../x"))
		if got := s.Pending(); len(got) != 1 || got[0].Rule.String() != "a.test" {
			t.Errorf("pending: %+v", got)
		}

		s.Add(allowlist.Allow, mustRule(t, "GET a.test/pub/*"))
		covered.want(t, allowlist.Allow, nil)
		ambiguous.want(t, undecided, allowlist.ErrAmbiguous)
		other.wantHeld(t)
		if got := s.Pending(); len(got) != 1 || got[0].Rule.String() != "PUT a.test/x" {
			t.Errorf("pending: %+v", got)
		}

		s.Add(allowlist.Allow, mustRule(t, "a.test"))
		other.want(t, allowlist.Allow, nil)
		canceled, cancel := context.WithCancel(t.Context())
		cancel()
		if verdict, err := s.Await(canceled, requestQuery(t, "GET b.test/")); !errors.Is(err, context.Canceled) || verdict.Rule.String() != "b.test" || len(s.Pending()) != 1 {
			t.Errorf("got %+v, %v, with %+v pending", verdict, err, s.Pending())
		}
	})
}
