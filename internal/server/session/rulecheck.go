package session

import (
	"fmt"
	"slices"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/server/store"
)

// MaxRules is how many rules may be in force, over all scopes.
const MaxRules = 200_000

// checkRuleLimit fails if that many more rules would exceed [MaxRules].
func (r *Registry) checkRuleLimit(more int) error {
	if more > 0 && len(r.rules.byID)+more > MaxRules {
		return Errorf(ErrConflict, "the limit of %d rules is reached: remove some, or end sessions", MaxRules)
	}
	return nil
}

// initialRules checks and returns the allow rules that a new session asks for, without duplicates.
func (r *Registry) initialRules(session store.Session, texts []string) (rules []store.Rule, warnings []string, err error) {
	seen := map[allowlist.Rule]bool{}
	for _, text := range texts {
		rule, warning, err := r.checkRule(&r.list, session.Credentials, allowlist.Allow, text)
		if err != nil {
			return nil, nil, err
		}
		if seen[rule] {
			continue
		}
		seen[rule] = true
		rules = append(rules, newRule(session.ID, allowlist.Allow, rule, api.SourceAPI))
		if warning != "" {
			warnings = append(warnings, warning)
		}
	}
	return rules, warnings, r.checkRuleLimit(len(rules))
}

// checkRule parses a rule, and refuses it if it could have no effect in the scope. The credentials are
// those of the scope's session, if it has one.
func (r *Registry) checkRule(in scope, credentials []store.Credential, action allowlist.Action, text string) (rule allowlist.Rule, warning string, err error) {
	rule, err = allowlist.ParseRule(text)
	if err != nil {
		return rule, "", Errorf(ErrInvalid, "%v", err)
	}
	warning, err = r.options().Guard.CheckRule(action, rule)
	if err != nil {
		return rule, "", Errorf(ErrInvalid, "%v", err)
	}
	if action != allowlist.Allow {
		return rule, warning, nil
	}
	if deny, shadowed := in.Shadowing(rule); shadowed {
		return rule, "", Errorf(ErrConflict,
			"allowing %s would change nothing, because the deny rule %s covers it: remove that first (`sandstile rules` shows its id)", rule, deny)
	}
	if err := CheckTunnel(rule, r.options().aiHosts()); err != nil {
		return rule, "", Errorf(ErrInvalid, "%v", err)
	}
	if wider, ok := in.Covering(rule); ok && rule.HasPath() {
		warning = fmt.Sprintf("the rule %s allows the whole host, so this one narrows nothing until that is removed", wider)
	}
	var keys inject.Keyring
	for _, stored := range credentials {
		if configured := r.options().findCredential(stored.Name); configured != nil {
			keys = append(keys, inject.Key{Credential: configured})
		}
	}
	switch target, ok := rule.Target(httpsPort); {
	case ok && keys.ClaimsHost(target.Host):
		warning = fmt.Sprintf("the session has a credential for %s, so only that credential's routes pass there, whatever the rules allow", target.Host)
	case ok && rule.IsTunnel() && keys.HasTarget(target):
		warning = fmt.Sprintf("the session has a credential for %s, so its connections there are still inspected", target.Host)
	}
	return rule, warning, nil
}

// CheckTunnel refuses a TUNNEL rule for a built-in AI host or for one of aiHosts, because the filter
// would ignore it.
func CheckTunnel(rule allowlist.Rule, aiHosts []allowlist.Host) error {
	if host := rule.Host(); rule.IsTunnel() && (inject.IsAIHost(host) || slices.Contains(aiHosts, host)) {
		return fmt.Errorf("rule %q can never work: %s is an AI host, and those are not tunnelled", rule, host)
	}
	return nil
}
