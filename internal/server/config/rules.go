package config

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/files/textfile"
	"github.com/sandstile/sandstile/internal/server/session"
)

var errTooManyRules = fmt.Errorf("the configuration is over the limit of %d rules", session.MaxRules)

// ruleReader returns a reader that checks one rule and appends it to a list.
func (l *loader) ruleReader(action allowlist.Action, into *[]allowlist.Rule) reader {
	return func(v value) error {
		entry := RuleEntry{Action: action, Location: v.location()}
		if err := scalar(&entry.Rule, allowlist.ParseRule)(v); err != nil {
			return err
		}
		return l.addRule(entry, into)
	}
}

// readInclude adds the rules of one included file.
func (l *loader) readInclude(v value) error {
	var path string
	if err := scalar(&path, l.parsePath)(v); err != nil {
		return err
	}
	rules, err := ReadRules(path)
	if err != nil {
		return v.errorf("%v", err)
	}
	for _, entry := range rules {
		into := &l.Allow
		if entry.Action == allowlist.Deny {
			into = &l.Deny
		}
		if err := l.addRule(entry, into); err != nil {
			return err
		}
	}
	return nil
}

func (l *loader) addRule(entry RuleEntry, into *[]allowlist.Rule) error {
	l.ruleCount++
	if l.ruleCount > session.MaxRules {
		return fmt.Errorf("%s: %w", entry.Location, errTooManyRules)
	}
	warning, err := l.Guard.CheckRule(entry.Action, entry.Rule)
	if err != nil {
		return fmt.Errorf("%s: %w", entry.Location, err)
	}
	if warning != "" {
		l.Warnings = append(l.Warnings, entry.Location+": "+warning)
	}
	*into = append(*into, entry.Rule)
	return nil
}

// checkTunnels refuses TUNNEL rules that could never work. It must run after the credentials are read.
func (l *loader) checkTunnels() error {
	var credentialHosts []allowlist.Host
	for _, definition := range l.Credentials {
		if rule, err := allowlist.ParseRule(definition.Host); err == nil {
			credentialHosts = append(credentialHosts, rule.Host())
		}
	}
	for _, rule := range slices.Concat(l.Allow, l.DefaultSession.Allow) {
		if err := session.CheckTunnel(rule, credentialHosts); err != nil {
			return fmt.Errorf("%s: %w", l.File, err)
		}
	}
	return nil
}

func (l *loader) warnOfShadowedRules() {
	var denies allowlist.List
	for _, rule := range l.Deny {
		denies.Add(allowlist.Deny, rule)
	}
	for _, rule := range l.Allow {
		if deny, ok := denies.Shadowing(rule); ok {
			l.Warnings = append(l.Warnings, fmt.Sprintf("%s: allowing %s changes nothing, because the deny rule %s covers it", l.File, rule, deny))
		}
	}
}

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
