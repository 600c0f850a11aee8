package allowlist_test

import (
	"testing"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/testnet"
)

func rule(t testing.TB, text string) allowlist.Rule {
	t.Helper()
	return testnet.Must(allowlist.ParseRule(text))(t)
}

var canonicalRules = map[string]string{
	"Example.COM.":         "example.com",
	"*.Example.com:*":      "*.example.com:*",
	"example.com:022":      "example.com:22",
	"*":                    "*",
	"*:22":                 "*:22",
	"bücher.example":       "xn--bcher-kva.example",
	"*.BÜCHER.example:443": "*.xn--bcher-kva.example:443",
	"93.184.216.34":        "93.184.216.34",
	"2606:4700::1111":      "[2606:4700::1111]",
	"[2606:4700::1111]:22": "[2606:4700::1111]:22",
}

func TestRulesAreShownInCanonicalSpelling(t *testing.T) {
	for typed, want := range canonicalRules {
		if got := rule(t, typed); got.String() != want || got != rule(t, want) {
			t.Errorf("ParseRule(%q) = %q, want %q", typed, got, want)
		}
	}
}

func TestBadRulesNameTheirFault(t *testing.T) {
	for typed, want := range map[string]string{
		"":                        "empty",
		".example.com":            "write *.example.com",
		"*example.com":            "write *.example.com",
		"a.*.example.com":         "only for the start",
		"*.93.184.216.34":         "not an address",
		"https://example.com/":    "no scheme",
		"GET example.com/pub/*":   "method",
		"93.184.216.0/24":         "address range",
		"“bad.test”":              "straight quotes",
		"bad–host.test":           "plain hyphens",
		"example.com:0":           "port",
		"010.1.1.1":               "means 8.1.1.1",
		"exa\x1b[31mmple.com":     `exa\x1b[31m`,
		"\u202eexample.com\u05d0": "international",
	} {
		_, err := allowlist.ParseRule(typed)
		testnet.WantError(t, err, want)
	}
}

func TestCheckRule(t *testing.T) {
	for _, c := range []struct {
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
	} {
		t.Run(string(c.action)+" "+c.rule, func(t *testing.T) {
			warning, err := allowlist.Guard{}.CheckRule(c.action, rule(t, c.rule))
			if (warning == "") != (c.warning == "") || (err == nil) != (c.err == "") {
				t.Fatalf("got warning %q and error %v, want %q and %q", warning, err, c.warning, c.err)
			}
			if testnet.WantText(t, warning, c.warning); err != nil {
				testnet.WantError(t, err, c.err)
			}
		})
	}
}

// A rule is stored as its text, so that text must mean the same rule.
func FuzzParseRule(f *testing.F) {
	for typed := range canonicalRules {
		f.Add(typed)
	}
	f.Fuzz(func(t *testing.T, typed string) {
		if got, err := allowlist.ParseRule(typed); err == nil && rule(t, got.String()) != got {
			t.Errorf("ParseRule(%q) = %q, which parses as another rule", typed, got)
		}
	})
}
