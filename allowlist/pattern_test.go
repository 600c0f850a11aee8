package allowlist_test

import (
	"strings"
	"testing"

	"github.com/sandstile/sandstile/allowlist"
)

// readCovered reports whether a READ rule for pattern covers a GET of path. It fails the test unless
// the rule alone and a session with that rule agree.
func readCovered(t testing.TB, pattern, path string) bool {
	t.Helper()
	text := "READ a.test" + pattern
	covered := mustRule(t, text).CoversRead("GET", path)
	q := allowlist.Query{Target: mustTarget(t, "a.test"), Method: "GET", Path: path, Read: true}
	if sessionAllowing(t, text).Decide(q).Decided() != covered {
		t.Errorf("%s covers %q: %t, but a session disagrees", text, path, covered)
	}
	return covered
}

var long = strings.Repeat("x", 505)

// The paths in each case are separated by spaces.
var patternCases = []struct{ pattern, covered, notCovered string }{
	{
		"/acme/*/refs",
		"/acme/shop.git/refs /acme/*/refs /acme/my%20b%c3%bccher/refs /acme/bücher/refs /acme/@a/refs",
		`/acme//refs /acme/%20/refs /acme/refs /acme/a/b/refs /acme/a/refs/ /acme/a/refsx /acme/../refs /acme/%2e/refs
		/acme/a%2fb/refs /acme/a%2Fb/refs /acme/a%252Fb/refs /acme/a%25%32%46b/refs /acme/a%%32Fb/refs /acme/a%5Cb/refs
		/acme/a%3f/refs /acme/a?/refs /acme/a%23/refs /acme/a%2523/refs /acme/a;/refs /acme/a%3b/refs /acme/a%00/refs /acme/a%0a/refs
		/acme/a%C0%BF/refs /acme/a%u2215b/refs /acme/a／b/refs /acme/a∕b/refs /acme/．．/refs /acme/a%2Frefs /acme/@a%2Frefs`,
	},
	{"/lib-*/refs", "/lib-/refs /lib-a/refs", "/lib/refs /xlib-a/refs /lib-a/b/refs"},
	{"/a/*.tgz", "/a/.tgz /a/b.tgz /a/b.tgz.tgz", "/a/b/c.tgz /a/b.tgz.sig /a/key;.tgz /a/key%3F.tgz"},
	{"/*-*.tgz", "/a-b-1.tgz /-.tgz", "/a.tgz /a-b/1.tgz"},
	{"/*F/b", "/aF/b", "/a%2F/b /a%252F/b"},
	{"/a/*/b/*", "/a/x/b/ /a/x/b/c%2Fd/e;f /a/x/b/" + long + long, "/a/x/b /a/x/y/b/c"},
	{"/projects/acme%2f*/files", "/projects/acme%2Fshop/files", "/projects/acme/shop/files /projects/acme%2Fa%2Fb/files"},
	{"/" + strings.Repeat("*x", 200) + "y", "/" + long + "y", "/" + long},

	// Matching sees only the first 513 bytes of a path, which must not be taken for all of it.
	{"/a/*.tgz", "/a/" + long + ".tgz", "/a/" + long + "x.tgz/secret /a/" + long + ".tgz/secret"},
	{"/@a/" + long + "xx", "/@a/" + long + "xx", "/@a%2F" + long + "xx/secret"},

	{"/b%c3%BCcher", "/b%C3%BCcher /b%c3%bccher /bücher", "/B%C3%BCcher /b%C3%BCCher"},
	{"/%2a/b", "/*/b /%2A/b", "/a/b"},
	{"/a%c*", "/a%c3%bc /a%C3%BC", "/a%d0%b0"},

	{
		"/@acme/*",
		"/@acme%2fhi /@acme%2Fhi /@acme/hi /%40acme%2Fhi /@acme/hi/-/hi-1.0.0.tgz /@acme%2fhi/-/hi-1.0.0.tgz /%40acme/hi/-/%40acme/hi-1.0.0.tgz",
		"/@acmeother%2fhi /@acme /@acme%252fhi /acme%2fhi /@acme%2f..%2f@other%2fhi /@other%2f@acme%2fhi",
	},
	{"/repository/npm/@acme/*", "/repository/npm/@acme%2fhi", "/repository%2fnpm/@acme/hi /repository/npm%2f@acme/hi"},
	{"/@acme/hi", "/@acme%2fhi", "/@acme%2fhigh /@acme%2fhi%2f"},
	{"/@*/*/-/*.tgz", "/@acme%2fhi/-/hi-1.0.0.tgz /@acme/hi/-/hi-1.0.0.tgz", "/@acme%2fhi%2f-/hi-1.0.0.tgz /hi/-/hi-1.0.0.tgz"},
	{"/acme/*", "/acme/a%2fb", "/acme%2fhi"},
	{"/me@acme/*", "/me@acme/hi", "/me@acme%2fhi /me%40acme/hi"},
	{"/@acme%2f*", "/@acme%2fhi /@acme%2Fhi", "/@acmeother%2fhi"},
	{"/@acme%2*", "/@acme%2fhi", "/@acmeother%2fhi"},
	{"/@acme*", "/@acme%2fhi /@acme/hi /@acmeother%2fhi", "/@other%2fhi"},
	{"/%40acme*", "/%40acme%2fhi /%40acme/hi", "/%40other/hi"},
}

func TestPathPatternsCoverWhatTheySayAndNoMore(t *testing.T) {
	for _, test := range patternCases {
		for want, paths := range map[bool]string{true: test.covered, false: test.notCovered} {
			for path := range strings.FieldsSeq(paths) {
				if readCovered(t, test.pattern, path) != want {
					t.Errorf("%s covers %s: %t, want %t", test.pattern, path, !want, want)
				}
			}
		}
	}
}

func FuzzPathIndexAgreesWithEachRule(f *testing.F) {
	for _, test := range patternCases {
		f.Add(test.pattern, strings.Fields(test.covered)[0])
		f.Add(test.pattern, strings.Fields(test.notCovered)[0])
	}
	f.Fuzz(func(t *testing.T, pattern, path string) {
		rule, err := allowlist.ParseRule("READ a.test" + pattern)
		if err == nil && rule.Path() == pattern && !rule.CoversAllReads() && path != "" {
			readCovered(t, pattern, path)
		}
	})
}
