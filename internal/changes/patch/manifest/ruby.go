package manifest

import (
	"strings"
)

// These patterns match Ruby literals that contain no code.
const (
	rubyString = `(?:"[^"\\#]*"|'[^'\\]*')(?:\.freeze)?`
	rubyValue  = `(?:` + rubyString + `|%[wi]\[[\w\s./-]*\]|:\w+|\w+:\s|true|false|nil|=>|[\s,\[\]{}()])`
)

var (
	// rubyDeclaration matches a line of a Gemfile or a gemspec that only declares something.
	rubyDeclaration = lazyRegexp(`^(?:(?:gem|source|ruby|gemspec|group|platforms?|git|github|\w+\.add_\w*dependency)\b` + rubyValue + `*(?:\bdo)?|` +
		`\w+\.(?:name|version|date|summary|description|authors?|email|homepage|licenses?|required_ruby(?:gems)?_version|metadata(?:\[` + rubyString + `\])?)\s*=` + rubyValue + `*|` +
		rubyValue + `*|end)\s*(?:#[^{]*)?$`)
	declaresSource = lazyRegexp(`^(?:gem|source|git|github|:?git|:?source|:?github)\b`)
	githubOption   = lazyRegexp(`\bgithub(?::|\s*=>|\s)\s*["']`)
)

// readRuby reads a Gemfile or a gemspec. Bundler runs these files, so every line that is more than a declaration counts as code.
func readRuby(s *summary, text string) {
	var codeLines []string
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		switch isComment := strings.HasPrefix(line, "#") && !strings.Contains(line, "#{"); {
		case isComment:
		case !rubyDeclaration().MatchString(line):
			codeLines = append(codeLines, normalizeVersions(line))
		case declaresSource().MatchString(line):
			if githubOption().MatchString(line) {
				s.hosts[forges["github"]] = true
			}
			readHostsInText(s, trailingComment().ReplaceAllString(line, ""))
		}
	}
	if len(codeLines) > 0 {
		s.effects[effect{why: runsAsCode}] = strings.Join(codeLines, "\n")
	}
}
