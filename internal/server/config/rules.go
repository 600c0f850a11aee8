package config

import (
	"fmt"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/server/session"
)

var errTooManyRules = fmt.Errorf("the configuration is over the limit of %d rules", session.MaxRules)

// rule reads one into a list.
func (l *loader) rule(action allowlist.Action, into *[]allowlist.Rule) reader {
	return func(v value) error {
		listed := ListedRule{Action: action, Place: v.place()}
		if err := one(&listed.Rule, allowlist.ParseRule)(v); err != nil {
			return err
		}
		return l.add(listed, into)
	}
}

func (l *loader) include(v value) error {
	var path string
	if err := one(&path, l.parsePath)(v); err != nil {
		return err
	}
	rules, err := ReadRules(path)
	if err != nil {
		return v.errorf("%v", err)
	}
	for _, listed := range rules {
		into := &l.Allow
		if listed.Action == allowlist.Deny {
			into = &l.Deny
		}
		if err := l.add(listed, into); err != nil {
			return err
		}
	}
	return nil
}

func (l *loader) add(listed ListedRule, into *[]allowlist.Rule) error {
	if l.rules++; l.rules > session.MaxRules {
		return fmt.Errorf("%s: %w", listed.Place, errTooManyRules)
	}
	warning, err := l.Guard.CheckRule(listed.Action, listed.Rule)
	if err != nil {
		return fmt.Errorf("%s: %w", listed.Place, err)
	}
	if warning != "" {
		l.Warnings = append(l.Warnings, listed.Place+": "+warning)
	}
	*into = append(*into, listed.Rule)
	return nil
}

// checkTunnels comes last, since it needs the credentials.
func (l *loader) checkTunnels() error {
	var credentialHosts []allowlist.Host
	for _, definition := range l.Credentials {
		if rule, err := allowlist.ParseRule(definition.Host); err == nil {
			credentialHosts = append(credentialHosts, rule.Host())
		}
	}
	for _, rules := range [...][]allowlist.Rule{l.Allow, l.DefaultSession.Allow} {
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
