package allowlist_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func mustTarget(t testing.TB, authority string) allowlist.Target {
	t.Helper()
	return assert.Must(allowlist.ParseTarget(authority, 443))(t)
}

var canonicalTargets = map[string]string{
	"example.com":             "example.com:443",
	"EXAMPLE.com.:80":         "example.com:80",
	"_srv.a-b.example:0022":   "_srv.a-b.example:22",
	"1e100.net":               "1e100.net:443",
	"0xg":                     "0xg:443",
	"127.1":                   "127.0.0.1:443",
	"127.0.1":                 "127.0.0.1:443",
	"2130706433":              "127.0.0.1:443",
	"0X7F000001":              "127.0.0.1:443",
	"0177.0.0.1":              "127.0.0.1:443",
	"0x7f.0x.0.01.":           "127.0.0.1:443",
	"169.254.43518":           "169.254.169.254:443",
	"0":                       "0.0.0.0:443",
	"[::]":                    "[::]:443",
	"[2606:4700:0:0::ABCD]:8": "[2606:4700::abcd]:8",
	"[fe80::1%eth0]":          "[fe80::1]:443",
	"[::ffff:7f00:1]":         "[::ffff:127.0.0.1]:443",
}

var malformedTargets = []string{
	"", ".", ":443", "a..b", ".a", "a..", "-a.example", "--always", "*.example.com",
	"other.test\x00.example.com", "other.test%00.example.com", "a\r.example.com", "a\n.example.com", "a .example.com",
	"\u212a.example", "bücher.example", "127。0。0。1", "user@example.com", "example.com/x", `example.com\x`, "example.com#x",
	"[bad.example.com]", "[127.0.0.1]", "[::1", "::1", "::1:443", "[2606:4700::1%eth0]",
	"example.com:", "example.com:0", "example.com:65536", "example.com:+80", "example.com:http", "example.com:80:80",
	"example.1", "1.2.3.4.5", "256.0.0.1", "1.2.3.256", "4294967296", "08.0.0.1", "1_0.0.0.1",
	strings.Repeat("a", 64) + ".example", strings.Repeat("a.", 127) + "a",
}

func TestParseTargetCanonicalisesEverySpelling(t *testing.T) {
	for spelling, want := range canonicalTargets {
		if got := mustTarget(t, spelling); got.String() != want || got != mustTarget(t, want) {
			t.Errorf("ParseTarget(%q) = %s, want %s", spelling, got, want)
		}
	}
}

func TestParseTargetRefusesMalformedInput(t *testing.T) {
	for _, spelling := range malformedTargets {
		if got, err := allowlist.ParseTarget(spelling, 443); err == nil {
			t.Errorf("ParseTarget(%q) = %s, want an error", spelling, got)
		}
	}
	_, err := allowlist.ParseTarget("example.com", 0)
	assert.ErrorContains(t, err, "port is missing")
}

func FuzzParseTarget(f *testing.F) {
	for spelling := range canonicalTargets {
		f.Add(spelling)
	}
	for _, spelling := range malformedTargets {
		f.Add(spelling)
	}
	safe := regexp.MustCompile(`^[a-z0-9_\[][a-z0-9_.:\]-]*$`)
	f.Fuzz(func(t *testing.T, spelling string) {
		got, err := allowlist.ParseTarget(spelling, 443)
		if err != nil {
			return
		}
		if !safe.MatchString(got.String()) || mustTarget(t, got.String()) != got {
			t.Errorf("ParseTarget(%q) = %q, which is not canonical", spelling, got)
		}
		if offered := allowlist.RuleFor(got); mustRule(t, offered.String()) != offered {
			t.Errorf("the rule %q for %q does not parse as itself", offered, spelling)
		}
	})
}
