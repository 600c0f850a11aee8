package config

import (
	"errors"
	"fmt"
	"iter"
	"regexp"
	"strings"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/files/textfile"
	"github.com/sandstile/sandstile/internal/server/session"
)

// A ruleEntry is a rule together with the place where it was written.
type ruleEntry struct {
	action   allowlist.Action
	rule     allowlist.Rule
	location string // like "team.txt:12"
}

var (
	ruleComment = regexp.MustCompile(`(^|[\s\x{A0}])#.*`)
	// ruleLine captures the action, and the rule in double quotes, single quotes or none. It permits the
	// dash and the quotes of a line that was copied from a YAML list.
	ruleLine = regexp.MustCompile(`^(?:- +)?(?:(?i:(allow|deny))\s+)?(?:"(.*)"|'(.*)'|(.*))$`)
)

// parseRuleFile yields the rules of a file that has one on each line, and adds the other lines to bad.
// A # starts a comment. A rule is an allow rule unless the word deny comes before it.
func parseRuleFile(path, text string, bad *badRules) iter.Seq[ruleEntry] {
	return func(yield func(ruleEntry) bool) {
		for i, line := range strings.Split(text, "\n") {
			line = strings.TrimSpace(ruleComment.ReplaceAllString(line, ""))
			if line == "" || line == "allow:" { // The output of `sandstile suggest` starts with that key.
				continue
			}
			location := fmt.Sprintf("%s:%d", path, i+1)
			action, rule, err := parseRuleLine(line)
			if err != nil {
				bad.add(location, err)
			} else if !yield(ruleEntry{action: action, rule: rule, location: location}) {
				return
			}
		}
	}
}

func parseRuleLine(line string) (allowlist.Action, allowlist.Rule, error) {
	if !isUnicodeText(line) {
		return "", allowlist.Rule{}, errors.New(notUnicodeMessage)
	}
	parts := ruleLine.FindStringSubmatch(line)
	rule, err := allowlist.ParseRule(parts[2] + parts[3] + parts[4])
	if strings.EqualFold(parts[1], string(allowlist.Deny)) {
		return allowlist.Deny, rule, err
	}
	return allowlist.Allow, rule, err
}

// ReadAllowFiles returns the rules in the files of --allow-file. If any line is bad, it returns no rule,
// and one error that names the bad lines of all the files.
func ReadAllowFiles(paths []string) (rules []string, err error) {
	var bad badRules
	for _, path := range paths {
		text, err := textfile.Read(path)
		if err != nil {
			return nil, err
		}
		for entry := range parseRuleFile(path, text, &bad) {
			if err := checkSessionRule(entry); err != nil {
				bad.add(entry.location, err)
			}
			rules = append(rules, entry.rule.String())
		}
	}
	if err := bad.err(); err != nil {
		return nil, err
	}
	return rules, nil
}

// checkSessionRule makes those of the server's checks that need no configuration, because the server
// could not name the line.
func checkSessionRule(entry ruleEntry) error {
	if entry.action != allowlist.Allow {
		return errors.New("--allow-file takes no deny: include the file in the configuration, or use `sandstile deny`")
	}
	if _, err := (allowlist.Guard{}).CheckRule(entry.action, entry.rule); err != nil && !mayNameBackend(entry.rule) {
		return err
	}
	return session.CheckTunnel(entry.rule, nil)
}

// mayNameBackend reports whether rule is for one name under .internal or .local. Only the server knows
// whether that is a backend's.
func mayNameBackend(rule allowlist.Rule) bool {
	e, reserved := errors.AsType[*allowlist.ReservedError](allowlist.Guard{}.CheckHost(rule.Host()))
	return reserved && e.OpenToBackends && !e.Range.IsValid() && !strings.HasPrefix(rule.HostWide().String(), "*")
}
