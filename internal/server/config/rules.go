package config

import (
	"fmt"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/files/textfile"
	"github.com/sandstile/sandstile/internal/server/session"
)

var errTooManyRules = fmt.Errorf("the configuration is over the limit of %d rules", session.MaxRules)

// ruleReader returns a reader that checks one rule and appends it to a list.
func (l *loader) ruleReader(action allowlist.Action, into *[]allowlist.Rule) reader {
	return func(v value) error {
		var text string
		if err := scalar(&text, parseString)(v); err != nil {
			return err
		}
		rule, err := allowlist.ParseRule(text)
		if err != nil {
			l.badRules.add(v.location(), err)
			return nil
		}
		return l.addRule(ruleEntry{action: action, rule: rule, location: v.location()}, into)
	}
}

// readInclude adds the rules of one included file.
func (l *loader) readInclude(v value) error {
	var path string
	if err := scalar(&path, l.parsePath)(v); err != nil {
		return err
	}
	text, err := textfile.Read(path)
	if err != nil {
		return v.errorf("%v", err)
	}
	for entry := range parseRuleFile(path, text, &l.badRules) {
		into := &l.Allow
		if entry.action == allowlist.Deny {
			into = &l.Deny
		}
		if err := l.addRule(entry, into); err != nil {
			return err
		}
	}
	return nil
}

// addRule appends a rule to a list, or notes it as bad. It fails only if there are too many rules.
func (l *loader) addRule(entry ruleEntry, into *[]allowlist.Rule) error {
	l.ruleCount++
	if l.ruleCount > session.MaxRules {
		return fmt.Errorf("%s: %w", entry.location, errTooManyRules)
	}
	warning, err := l.Guard.CheckRule(entry.action, entry.rule)
	if err != nil {
		l.badRules.add(entry.location, err)
		return nil
	}
	if warning != "" {
		l.Warnings = append(l.Warnings, entry.location+": "+warning)
	}
	if entry.rule.IsTunnel() {
		l.tunnels = append(l.tunnels, entry)
	}
	*into = append(*into, entry.rule)
	return nil
}

// checkTunnels notes the TUNNEL rules that could never work as bad. It must run after the credentials are read.
func (l *loader) checkTunnels() {
	var aiHosts []allowlist.Host
	for _, definition := range l.Credentials {
		aiHosts = append(aiHosts, definition.AIHosts()...)
	}
	for _, entry := range l.tunnels {
		if err := session.CheckTunnel(entry.rule, aiHosts); err != nil {
			l.badRules.add(entry.location, err)
		}
	}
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
