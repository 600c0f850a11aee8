package config_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/sandstile/sandstile/internal/server/config"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

// encodings returns text in the encodings and line endings that editors and shells save it with.
func encodings(text string) map[string]string {
	windows := strings.ReplaceAll(text, "\n", " \r\n")
	utf16 := func(order unicode.Endianness) string {
		encoded, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(windows)
		return encoded
	}
	return map[string]string{
		"as typed": text, "with no last line break": strings.TrimSuffix(text, "\n"), "with CR": strings.ReplaceAll(text, "\n", "\r"),
		"from Notepad": "\uFEFF" + windows, "from PowerShell": utf16(unicode.LittleEndian),
		"big-endian": utf16(unicode.BigEndian),
	}
}

func writeFile(t *testing.T, folder, name, text string) string {
	path := filepath.Join(folder, name)
	assert.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	assert.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

const teamRules = `# The team's list
Example.COM.
	*.example.org   # below it

https://Bücher.example/
- "get,head docs.test/pub/*"
allow a.test:22
Deny ads.example.org
#b.test
`

func TestIncludedRulesAreReadInEveryEncoding(t *testing.T) {
	home := newHome(t)
	writeFile(t, home, "mine.txt", "# caf\xe9\nmine.test")
	for name, text := range encodings(teamRules) {
		folder := t.TempDir()
		writeFile(t, folder, "lists/team.txt", text)
		c := assert.Must(config.Load(writeFile(t, folder, "config.yaml", "include: [lists/team.txt, ~/mine.txt]\nallow: [first.test]")))(t)
		const want = "[first.test example.com *.example.org xn--bcher-kva.example GET,HEAD docs.test/pub/* a.test:22 mine.test] [ads.example.org]"
		if got := fmt.Sprint(c.Allow, c.Deny); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestErrorInIncludedFileNamesItsLine(t *testing.T) {
	newHome(t)
	for text, want := range map[string]string{
		"a.test\n\n.example.com":      "team.txt:3: rule \".example.com\": write *.example.com",
		"a.test, b.test":              "team.txt:1: rule \"a.test, b.test\": write one host",
		"0.0.0.0 ads.test":            "write one host",
		"a.test\ncaf\xe9.test":        "team.txt:2: the file is not UTF-8",
		"a\x00.\x00b\x00":             "team.txt:1: the file is not UTF-8",
		"localhost:3000":              "team.txt:1: rule \"localhost:3000\" can never work",
		"deny POST a.test":            "a deny has no method or path",
		"TUNNEL chatgpt.com\n.a.test": "team.txt:1: rule \"TUNNEL chatgpt.com\" can never work",
		"a.test#b":                    "no query or fragment",
		"!a.test":                     "team.txt:1",
	} {
		folder := t.TempDir()
		writeFile(t, folder, "team.txt", text)
		_, err := config.Load(writeFile(t, folder, "config.yaml", "include: team.txt"))
		assert.ErrorContains(t, err, want)
	}
	_, err := load(t, "\ninclude: [missing.txt]")
	assert.ErrorContains(t, err, "config.yaml:2: include:", "missing.txt")
}

func TestOneErrorNamesEveryBadRuleAndGivesEachAdviceOnce(t *testing.T) {
	newHome(t)
	folder := t.TempDir()
	team := writeFile(t, folder, "team.txt", "good.test\n.b.test\n0.0.0.0 ads.test\ndeny .c.test\n0.0.0.0 spam.test\n")
	_, err := config.Load(writeFile(t, folder, "config.yaml", "allow: [.a.test, fine.test]\ndeny: [a.test/x]\ninclude: team.txt\ndefault_session: {allow: a.test/**}"))
	const want = `7 rules are wrong:
  config.yaml:1: allow: rule ".a.test": write *.a.test, a.test or both as the host
  team.txt:2: rule ".b.test": write *.b.test, b.test or both as the host
  team.txt:4: rule ".c.test": write *.c.test, c.test or both as the host
    For these 3: A wildcard covers only the names below a host, so Squid's leading dot needs both rules
  config.yaml:2: deny: rule "a.test/x": a deny has no method or path. Deny a.test, or allow only the paths that you want
  team.txt:3: rule "0.0.0.0 ads.test"
  team.txt:5: rule "0.0.0.0 spam.test"
    For these 2: write one host, with methods before it if needed, like "GET,HEAD example.com/docs/*"
  config.yaml:4: default_session.allow: rule "a.test/**": write one * instead of **: it matches within one segment, or at any depth if it ends the path
  Correct them and try again`
	if got := strings.ReplaceAll(fmt.Sprint(err), folder+string(filepath.Separator), ""); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}

	rules, err := config.ReadAllowFiles([]string{team, writeFile(t, folder, "mine.txt", "localhost\ndeny a.test\nTUNNEL api.openai.com")})
	assert.ErrorContains(t, err, "7 rules are wrong", "team.txt:5", "mine.txt:1", "mine.txt:2: --allow-file takes no deny", "mine.txt:3")
	if rules != nil {
		t.Errorf("got the rules %q from files with bad lines", rules)
	}
}

func TestErrorCountsTheBadRulesThatItDoesNotShow(t *testing.T) {
	var text strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&text, ".host%d.test\n", i+1)
	}
	_, err := config.ReadAllowFiles([]string{writeFile(t, t.TempDir(), "squid.txt", text.String())})
	assert.ErrorContains(t, err, "1000 rules are wrong", `squid.txt:100: rule ".host100.test": write *.host100.test`, "these and 900 more")
	if lines := strings.Count(fmt.Sprint(err), "\n") + 1; lines != 103 {
		t.Errorf("the message has %d lines, want 103", lines)
	}
}
