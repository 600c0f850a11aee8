package config

import (
	"fmt"

	"github.com/sandstile/sandstile/allowlist"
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
	for _, rules := range [][]allowlist.Rule{l.Allow, l.DefaultSession.Allow} {
		for _, rule := range rules {
			if err := session.CheckTunnel(rule, credentialHosts); err != nil {
				return fmt.Errorf("%s: %w", l.File, err)
			}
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
