package allowlist_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sandstile/sandstile/allowlist"
)

const undecided allowlist.Action = ""

// sessionWithListRules opens a session on a list with rules such as "example.com !bad.example.com",
// where ! marks a deny.
func sessionWithListRules(t testing.TB, rules string) *allowlist.Session {
	list := new(allowlist.List)
	for text := range strings.FieldsSeq(rules) {
		if denied, ok := strings.CutPrefix(text, "!"); ok {
			list.Add(allowlist.Deny, mustRule(t, denied))
		} else {
			list.Add(allowlist.Allow, mustRule(t, text))
		}
	}
	return list.Open(allowlist.SessionOptions{})
}

func TestDecideByHostWideRules(t *testing.T) {
	for _, test := range []struct {
		rules, target string
		need          allowlist.Need
		want          allowlist.Action
		wantRule      string
	}{
		{"", "example.com", allowlist.AnyRule, undecided, ""},
		{"example.com", "example.com:80", allowlist.AnyRule, allowlist.Allow, "example.com"},
		{"example.com", "example.com:9999", allowlist.AnyRule, undecided, ""},
		{"example.com", "notexample.com", allowlist.AnyRule, undecided, ""},
		{"example.com", "example.com.other.test", allowlist.AnyRule, undecided, ""},
		{"example.com", "www.example.com", allowlist.AnyRule, undecided, ""},
		{"*.example.com", "example.com", allowlist.AnyRule, undecided, ""},
		{"*.example.com *", "a.b.example.com", allowlist.AnyRule, allowlist.Allow, "*.example.com"},
		{"example.com:22", "example.com:443", allowlist.AnyRule, undecided, ""},
		{"example.com:*", "example.com:9999", allowlist.AnyRule, allowlist.Allow, "example.com:*"},
		{"example.com:22 !example.com", "example.com:22", allowlist.AnyRule, allowlist.Deny, "example.com"},
		{"a.example.com !*.example.com", "A.example.com.", allowlist.AnyRule, allowlist.Deny, "*.example.com"},
		{"*", "93.184.216.34", allowlist.AnyRule, undecided, ""},
		{"93.184.216.34", "0x5db8d822", allowlist.AnyRule, allowlist.Allow, "93.184.216.34"},
		{"93.184.216.34 !*", "93.184.216.34", allowlist.AnyRule, allowlist.Deny, "*"},
		{"* *.example.com *:*", "api.example.com", allowlist.ExactRule, undecided, ""},
		{"api.example.com", "api.example.com", allowlist.ExactRule, allowlist.Allow, "api.example.com"},
		{"", "api.example.com", allowlist.NoRule, allowlist.Allow, ""},
		{"!*.example.com", "api.example.com", allowlist.NoRule, allowlist.Deny, "*.example.com"},
	} {
		got := sessionWithListRules(t, test.rules).Decide(allowlist.Query{Target: mustTarget(t, test.target), Need: test.need})
		if got.Action != test.want || got.Decided() && got.Rule.String() != test.wantRule {
			t.Errorf("with %q, %s is %q by %q, want %q by %q", test.rules, test.target, got.Action, got.Rule, test.want, test.wantRule)
		}
	}
}

// naiveCovers is a literal translation of the table of rule forms in the documentation of Rule.
func naiveCovers(text string, deny bool, host string, port int) bool {
	pattern, ports, _ := strings.Cut(text, ":")
	hostMatches := pattern == host || pattern == "*" || strings.HasPrefix(pattern, "*.") && strings.HasSuffix(host, pattern[1:])
	portMatches := ports == "*" || ports == strconv.Itoa(port) || ports == "" && (deny || port == 80 || port == 443)
	return hostMatches && portMatches
}

func TestDecideAgreesWithANaiveMatcher(t *testing.T) {
	names := rapid.StringMatching(`(a|b|ab)(\.(a|b|ab)){0,2}`)
	rules := rapid.SliceOfN(rapid.StringMatching(`!?(\*|(\*\.)?(a|b|ab)(\.(a|b|ab)){0,2})(:(22|80|443|\*))?`), 0, 8)
	rapid.Check(t, func(r *rapid.T) {
		texts, host, port := rules.Draw(r, "rules"), names.Draw(r, "host"), rapid.SampledFrom([]int{22, 80, 443}).Draw(r, "port")
		want := undecided
		if slices.ContainsFunc(texts, func(s string) bool { return s[0] == '!' && naiveCovers(s[1:], true, host, port) }) {
			want = allowlist.Deny
		} else if slices.ContainsFunc(texts, func(s string) bool { return s[0] != '!' && naiveCovers(s, false, host, port) }) {
			want = allowlist.Allow
		}
		query := allowlist.Query{Target: mustTarget(t, fmt.Sprintf("%s:%d", host, port))}
		if got := sessionWithListRules(t, strings.Join(texts, " ")).Decide(query).Action; got != want {
			r.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestShadowingNeedsDeniesThatCoverTheWholeAllow(t *testing.T) {
	for _, test := range []struct {
		denies, allow string
		want          bool
	}{
		{"!example.com", "example.com:22", true},
		{"!*.example.com", "a.example.com", true},
		{"!*.example.com", "*.example.com:*", true},
		{"!*.example.com", "*.a.example.com", true},
		{"!*", "93.184.216.34", true},
		{"!example.com:80 !example.com:443", "example.com", true},
		{"!example.com:443", "example.com", false},
		{"!example.com:22", "example.com:*", false},
		{"!*.example.com", "example.com", false},
		{"!example.com", "*.example.com", false},
		{"!bad.example.com", "*.example.com", false},
		{"!*.example.com", "*", false},
	} {
		if _, got := sessionWithListRules(t, test.denies).Shadowing(mustRule(t, test.allow)); got != test.want {
			t.Errorf("%q shadows %s: %t, want %t", test.denies, test.allow, got, test.want)
		}
	}
}

func TestRuleAddedTwiceMustBeRemovedTwice(t *testing.T) {
	s, r, q := sessionWithListRules(t, ""), mustRule(t, "example.com"), allowlist.Query{Target: mustTarget(t, "example.com")}
	s.Add(allowlist.Allow, r)
	s.Add(allowlist.Allow, r)
	for _, want := range []allowlist.Action{allowlist.Allow, undecided} {
		s.Remove(allowlist.Allow, r)
		if s.Decide(q).Action != want {
			t.Errorf("got %q, want %q", s.Decide(q).Action, want)
		}
	}
}

func BenchmarkDecide(b *testing.B) {
	for _, count := range []int{10, 100_000} {
		b.Run(fmt.Sprintf("rules=%d", count), func(b *testing.B) {
			var rules strings.Builder
			for i := range count / 2 {
				fmt.Fprintf(&rules, "*.host%d.example.com !bad%[1]d.example.com ", i)
			}
			s, q := sessionWithListRules(b, rules.String()), allowlist.Query{Target: mustTarget(b, "cdn.host3.example.com")}
			for b.Loop() {
				if s.Decide(q).Action != allowlist.Allow {
					b.Fatal("not allowed")
				}
			}
		})
	}
}
