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
		"a.test\n\n.example.com": "team.txt:3: rule \".example.com\": write *.example.com",
		"a.test, b.test":         "team.txt:1: rule \"a.test, b.test\": write one host",
		"0.0.0.0 ads.test":       "write one host",
		"a.test\ncaf\xe9.test":   "team.txt:2: the file is not UTF-8",
		"a\x00.\x00b\x00":        "team.txt:1: the file is not UTF-8",
		"localhost:3000":         "team.txt:1: rule \"localhost:3000\" can never work",
		"deny POST a.test":       "a deny has no method or path",
		"a.test#b":               "no query or fragment",
		"!a.test":                "team.txt:1",
	} {
		folder := t.TempDir()
		writeFile(t, folder, "team.txt", text)
		_, err := config.Load(writeFile(t, folder, "config.yaml", "include: team.txt"))
		assert.ErrorContains(t, err, want)
	}
	_, err := load(t, "\ninclude: [missing.txt]")
	assert.ErrorContains(t, err, "config.yaml:2: include:", "missing.txt")
}
