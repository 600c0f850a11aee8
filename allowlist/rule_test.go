package allowlist_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func mustRule(t testing.TB, text string) allowlist.Rule {
	t.Helper()
	return assert.Must(allowlist.ParseRule(text))(t)
}

var canonicalRules = map[string]string{
	"Example.COM.":                         "example.com",
	"*.Example.com:*":                      "*.example.com:*",
	"example.com:022":                      "example.com:22",
	"*":                                    "*",
	"https://Example.com/":                 "example.com",
	"HTTP://example.com:8080":              "example.com:8080",
	"example.com:443/":                     "example.com:443",
	"https://*.example.com/*":              "*.example.com/*",
	"head, get,GET\tExample.com./Simple/*": "GET,HEAD example.com/Simple/*",
	"GET example.com":                      "GET example.com/*",
	"GET https://example.com/":             "GET example.com/",
	"example.com/bücher/.*":                "example.com/b%C3%BCcher/.*",
	"example.com/@scope%2fname/http://x":   "example.com/@scope%2Fname/http://x",
	"post example.com/a/*/b-*.%c3%bc*":     "POST example.com/a/*/b-*.%C3%BC*",
	"example.com/%2a/%c*":                  "example.com/%2A/%C*",
	"READ */*/a":                           "READ */*/a",
	"GET 93.184.216.34/24":                 "GET 93.184.216.34/24",
	"GET [2606:4700::1111]:8443/a":         "GET [2606:4700::1111]:8443/a",
	"read Example.com/*":                   "READ example.com",
	"READ https://example.com/":            "READ example.com",
	"READ example.com/":                    "READ example.com/",
	"READ *.example.com:8443/a/*":          "READ *.example.com:8443/a/*",
	"tunnel https://Example.com./":         "TUNNEL example.com",
	"TUNNEL example.com:8443":              "TUNNEL example.com:8443",
	"read":                                 "read",
	"*:22":                                 "*:22",
	"bücher.example":                       "xn--bcher-kva.example",
	"*.BÜCHER.example:443":                 "*.xn--bcher-kva.example:443",
	"93.184.216.34":                        "93.184.216.34",
	"2606:4700::1111":                      "[2606:4700::1111]",
	"[2606:4700::1111]:22":                 "[2606:4700::1111]:22",
}

func TestParseRuleCanonicalisesEverySpelling(t *testing.T) {
	for typed, want := range canonicalRules {
		if got := mustRule(t, typed); got.String() != want || got != mustRule(t, want) {
			t.Errorf("ParseRule(%q) = %q, want %q", typed, got, want)
		}
	}
}

func TestParseRuleExplainsEachMistake(t *testing.T) {
	for typed, want := range map[string]string{
		"":                                        "empty",
		".example.com":                            "write *.example.com",
		"*example.com":                            "write *.example.com",
		"a.*.example.com":                         "only for the start",
		"*.93.184.216.34":                         "not an address",
		"ssh://example.com":                       "like example.com:22",
		"https://u:hunter2@example.com/":          "leave the user and password out",
		"example.com/a?key=hunter2":               "no query",
		"example.com/**/a":                        "one * instead of **",
		"example.com/a/**":                        "one * instead of **",
		"example.com/a%2*/b":                      "incomplete escape",
		"example.com/a%25*/b":                     "cannot have %25",
		"example.com/*/../b":                      "dot segment",
		"example.com/a/../b":                      "dot segment",
		"example.com/it's":                        "as %27",
		"example.com/" + strings.Repeat("x", 512): "longer than 512",
		"DENY a.test":                             "write one host",
		"block a.test":                            "write one host",
		"READ":                                    "needs a host",
		"a.test b.test":                           "write one host",
		"93.184.216.0/24":                         "address range",
		"“bad.test”":                              "straight quotes",
		"bad–host.test":                           "plain hyphens",
		"example.com:0":                           "port",
		"010.1.1.1":                               "means 8.1.1.1",
		"exa\x1b[31mmple.com":                     `exa\x1b[31m`,
		"\u202eexample.com\u05d0":                 "international",
	} {
		_, err := allowlist.ParseRule(typed)
		assert.ErrorContains(t, err, want)
		if strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("the error shows a secret: %v", err)
		}
	}
}

func TestCheckRuleRefusesUselessRulesAndWarnsOfRiskyOnes(t *testing.T) {
	for _, test := range []struct {
		action             allowlist.Action
		rule, warning, err string
	}{
		{allowlist.Allow, "localhost:3002", "", "Run the service inside the sandbox"},
		{allowlist.Allow, "169.254.169.254", "", "169.254.0.0/16"},
		{allowlist.Allow, "[::1]:*", "", "loopback"},
		{allowlist.Allow, "*.corp.internal", "", "can never work"},
		{allowlist.Deny, "127.0.0.1", "", "always refused"},
		{allowlist.Allow, "*.com", "", "every domain"},
		{allowlist.Allow, "*.co.uk:22", "", "every domain"},
		{allowlist.Allow, "*.ck", "", "every domain"},
		{allowlist.Allow, "*.github.io", "anyone can host", ""},
		{allowlist.Allow, "*.me.github.io", "", ""},
		{allowlist.Allow, "*.example.co.uk", "", ""},
		{allowlist.Allow, "*.test", "", ""},
		{allowlist.Allow, "*", "", ""},
		{allowlist.Deny, "*.com", "", ""},
		{allowlist.Deny, "POST example.com", "", "a deny has no method or path"},
		{allowlist.Allow, "GET *.com/*", "", "every domain"},
		{allowlist.Allow, "READ *.example.com", "", ""},
		{allowlist.Deny, "READ example.com", "", "a deny has no method or path"},
		{allowlist.Allow, "TUNNEL example.com", "", ""},
		{allowlist.Allow, "TUNNEL localhost", "", "can never work"},
		{allowlist.Allow, "TUNNEL *.example.com", "", "for one host"},
		{allowlist.Allow, "TUNNEL example.com/*", "", "write TUNNEL example.com"},
		{allowlist.Allow, "GET,TUNNEL example.com", "", "write TUNNEL example.com"},
		{allowlist.Deny, "TUNNEL example.com", "", "only for an allow"},
	} {
		t.Run(string(test.action)+" "+test.rule, func(t *testing.T) {
			warning, err := allowlist.Guard{}.CheckRule(test.action, mustRule(t, test.rule))
			if (warning == "") != (test.warning == "") || (err == nil) != (test.err == "") {
				t.Fatalf("got warning %q and error %v, want %q and %q", warning, err, test.warning, test.err)
			}
			assert.Contains(t, warning, test.warning)
			if err != nil {
				assert.ErrorContains(t, err, test.err)
			}
		})
	}
}

// A rule is stored as its text, so parsing that text must give the same rule.
func FuzzParseRule(f *testing.F) {
	for _, seed := range []string{"get.", "http://deny", "tool.:*", "tool:22", "Tool: X_1"} {
		f.Add(seed)
	}
	for typed := range canonicalRules {
		f.Add(typed)
	}
	f.Fuzz(func(t *testing.T, typed string) {
		if got, err := allowlist.ParseRule(typed); err == nil && mustRule(t, got.String()) != got {
			t.Errorf("ParseRule(%q) = %q, which parses as another rule", typed, got)
		}
	})
}
