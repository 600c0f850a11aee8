package config

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/files/textfile"
)

// A RuleEntry is a rule together with the place where it was written.
type RuleEntry struct {
	Action   allowlist.Action
	Rule     allowlist.Rule
	Location string // like "team.txt:12"
}

var (
	ruleComment = regexp.MustCompile(`(^|[\s\x{A0}])#.*`)
	// ruleLine captures the action, and the rule in double quotes, single quotes or none. It permits the
	// dash and the quotes of a line that was copied from a YAML list.
	ruleLine = regexp.MustCompile(`^(?:- +)?(?:(?i:(allow|deny))\s+)?(?:"(.*)"|'(.*)'|(.*))$`)
)

// ReadRules reads a file that has one rule on each line. A # starts a comment. A rule is an allow rule
// unless the word deny comes before it.
func ReadRules(path string) (rules []RuleEntry, err error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	for i, line := range strings.Split(text, "\n") {
		line = strings.TrimSpace(ruleComment.ReplaceAllString(line, ""))
		if line == "" || line == "allow:" { // The output of `sandstile suggest` starts with that key.
			continue
		}
		entry := RuleEntry{Action: allowlist.Allow, Location: fmt.Sprintf("%s:%d", path, i+1)}
		if !isUnicodeText(line) {
			return nil, fmt.Errorf("%s: %s", entry.Location, notUnicodeMessage)
		}
		parts := ruleLine.FindStringSubmatch(line)
		if strings.EqualFold(parts[1], string(allowlist.Deny)) {
			entry.Action = allowlist.Deny
		}
		entry.Rule, err = allowlist.ParseRule(parts[2] + parts[3] + parts[4])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", entry.Location, err)
		}
		rules = append(rules, entry)
	}
	return rules, nil
}
