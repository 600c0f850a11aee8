package manifest

import (
	"slices"
	"strings"
)

const runsAsCode = "it runs at install or build time"

// code makes a reader for a program. Essence returns it without what an ordinary edit changes.
func code(essence func(string) string) reader {
	return func(s *summary, text string) error {
		if text != "" {
			s.effects[effect{why: runsAsCode}] = essence(text)
		}
		return nil
	}
}

// version has at most three numbers, since four would be an address.
const version = `v?\d{1,8}\.\d{1,8}(?:\.\d{1,8})?(?:[.+-]?(?:a|b|rc|alpha|beta|dev|pre|post)[.-]?\d*)*`

var (
	versionNumber = lazily(`[<>=!~]=?\s*[\d.*]+`)
	quotedVersion = lazily(`"` + version + `"|'` + version + `'`)
)

func withoutVersions(text string) string { return quotedVersion().ReplaceAllString(text, `"0.0"`) }

var (
	rustToken = lazily(`(?s)"(?:[^"\\]|\\.)*"|//[^\n]*|\s+|\w+|.`)
	// rustSurprise is what rustToken would misread: a raw string, a block comment, a quote as a character.
	rustSurprise = lazily(`\b[bc]?r[#"]|/\*|'\\?"'`)
)

// rustCode also drops comments and layout, where it can tell them from text.
func rustCode(text string) string {
	if text = withoutVersions(text); rustSurprise().MatchString(text) {
		return text
	}
	tokens := slices.DeleteFunc(rustToken().FindAllString(text, -1), func(t string) bool { return strings.HasPrefix(t, "//") || strings.TrimSpace(t) == "" })
	return strings.Join(tokens, " ")
}

const (
	rubyText  = `(?:"[^"\\#]*"|'[^'\\]*')(?:\.freeze)?`
	rubyValue = `(?:` + rubyText + `|%[wi]\[[\w\s./-]*\]|:\w+|\w+:\s|true|false|nil|=>|[\s,\[\]{}()])`
)

var (
	// plainRuby is a line of a Gemfile or a gemspec that only declares something.
	plainRuby = lazily(`^(?:(?:gem|source|ruby|gemspec|group|platforms?|git|github|\w+\.add_\w*dependency)\b` + rubyValue + `*(?:\bdo)?|` +
		`\w+\.(?:name|version|date|summary|description|authors?|email|homepage|licenses?|required_ruby(?:gems)?_version|metadata(?:\[` + rubyText + `\])?)\s*=` + rubyValue + `*|` +
		rubyValue + `*|end)\s*(?:#[^{]*)?$`)
	declaresSource = lazily(`^(?:gem|source|git|github|:?git|:?source|:?github)\b`)
	githubOption   = lazily(`\bgithub(?::|\s*=>|\s)\s*["']`)
)

// readRuby compares the lines that do more than declare, since Bundler runs these files.
func readRuby(s *summary, text string) error {
	var kept []string
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		switch isComment := strings.HasPrefix(line, "#") && !strings.Contains(line, "#{"); {
		case isComment:
		case !plainRuby().MatchString(line):
			kept = append(kept, withoutVersions(line))
		case declaresSource().MatchString(line):
			if githubOption().MatchString(line) {
				s.hosts[forges["github"]] = true
			}
			if err := readHostsInText(s, comment().ReplaceAllString(line, "")); err != nil {
				return err
			}
		}
	}
	if len(kept) > 0 {
		s.effects[effect{why: runsAsCode}] = strings.Join(kept, "\n")
	}
	return nil
}
