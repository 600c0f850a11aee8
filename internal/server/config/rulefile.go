package config

import (
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/files/textfile"
)

// A ListedRule is a line of a file of rules.
type ListedRule struct {
	Action allowlist.Action
	Rule   allowlist.Rule
	Place  string // like "team.txt:12"
}

var (
	comment = regexp.MustCompile(`(^|[\s\x{A0}])#.*`)
	// decoration finds the action, and what comes along from a list in YAML.
	decoration = regexp.MustCompile(`^(?:- +)?(?:(?i:(allow|deny))\s+)?(?:"(.*)"|'(.*)'|(.*))$`)
)

// ReadRules reads a file with one rule a line, and comments from #. A rule is an
// allow unless the word deny is before it.
func ReadRules(path string) (rules []ListedRule, err error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	for i, line := range strings.Split(text, "\n") {
		if line = strings.TrimSpace(comment.ReplaceAllString(line, "")); line == "" || line == "allow:" { // as suggest prints it
			continue
		}
		listed := ListedRule{Action: allowlist.Allow, Place: fmt.Sprintf("%s:%d", path, i+1)}
		if !utf8.ValidString(line) {
			return nil, fmt.Errorf("%s: %s", listed.Place, notUnicode)
		}
		parts := decoration.FindStringSubmatch(line)
		if strings.EqualFold(parts[1], string(allowlist.Deny)) {
			listed.Action = allowlist.Deny
		}
		if listed.Rule, err = allowlist.ParseRule(parts[2] + parts[3] + parts[4]); err != nil {
			return nil, fmt.Errorf("%s: %w", listed.Place, err)
		}
		rules = append(rules, listed)
	}
	return rules, nil
}
