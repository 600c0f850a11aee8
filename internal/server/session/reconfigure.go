package session

import (
	"crypto/sha256"
	"encoding/base32"
	"reflect"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/server/store"
)

// Reconfigure applies new options to the open sessions and the configured rules, or fails and changes
// nothing. It closes only the connections that the new rules do not allow. Changes to sessions are
// stored later: see [Registry.AwaitStored].
func (r *Registry) Reconfigure(options Options) (err error) {
	r.changeMu.Lock()
	defer r.changeMu.Unlock()

	// Everything that can fail comes first.
	var sessions []*openSession
	rules := slices.Concat(configuredRules("", allowlist.Deny, options.Deny), configuredRules("", allowlist.Allow, options.Allow))
	for _, s := range r.allOpen() {
		next := *s
		next.stored, err = options.applyTo(s.stored)
		if err != nil {
			return err
		}
		next.live.Keys, err = options.keyring(next.stored)
		if err != nil {
			return err
		}
		next.live.Inspect = next.stored.Inspect
		sessions = append(sessions, &next)
		rules = append(rules, options.sessionRules(next.stored)...)
	}
	added, removed := r.rules.diffConfigured(rules)
	if err := r.checkRuleLimit(len(added) - len(removed)); err != nil {
		return err
	}

	oldOptions := r.currentOptions.Swap(&options)
	for _, s := range sessions {
		old := r.lookUp(s.stored.ID).stored
		r.storeLaterIfChanged(old, s.stored)
		s.live.Rules.SetLimits(options.effectiveHold(s.stored), options.MaxPending)
		r.register(s)
		s.dismissCredentialRoutes()
		if !reflect.DeepEqual(options.describe(s.stored), oldOptions.describe(old)) {
			options.Observer.SessionChanged(r.describe(s.stored))
		}
	}
	for _, rule := range added {
		options.Observer.RuleChanged(r.describeRule(rule), false)
	}
	for _, rule := range removed {
		options.Observer.RuleChanged(r.describeRule(rule), true)
	}
	r.enforceRules(added, removed)
	return nil
}

// enforceRules adds and removes rules as one change of the allowlist, so that no connection is closed
// that both the old and the new rules allow, and so that the sessions are visited only once.
func (r *Registry) enforceRules(added, removed []store.Rule) {
	var changes []allowlist.Change
	for _, rule := range added {
		r.rules.add(rule)
		changes = append(changes, r.listChange(rule, false))
	}
	for _, rule := range removed {
		r.rules.remove(rule)
		changes = append(changes, r.listChange(rule, true))
	}
	r.list.Apply(changes)
}

// listChange returns the change that adds rule to the allowlist, or removes it.
func (r *Registry) listChange(rule store.Rule, remove bool) allowlist.Change {
	change := allowlist.Change{Action: rule.Action, Rule: rule.Rule, Remove: remove}
	if rule.SessionID != "" {
		change.Session = r.lookUp(rule.SessionID).live.Rules
	}
	return change
}

// dismissCredentialRoutes dismisses the pending entries that the session's credentials have come to
// decide, so that their held requests are decided again. An entry for a tool stays: its host is only the provider.
func (s *openSession) dismissCredentialRoutes() {
	keys := s.live.Keys
	for _, entry := range s.live.Rules.Pending() {
		first := inject.Request{Target: entry.Target, Method: entry.Method, Path: entry.Path, Read: entry.Rule.HasRead()}
		isConnection := entry.Path == "" && keys.HasTarget(entry.Target)
		if entry.Rule.Tool() == "" && (keys.ClaimsHost(entry.Target.Host) || isConnection || keys.HasRoute(first)) {
			s.live.Rules.Dismiss(entry.ID)
		}
	}
}

// sessionRules returns the rules that the configuration has for one session.
func (o *Options) sessionRules(stored store.Session) []store.Rule {
	if !stored.FromConfig {
		return nil
	}
	return configuredRules(stored.ID, allowlist.Allow, o.Default.Allow)
}

// configuredRules gives ids to rules from the configuration, and drops duplicates. These rules are not
// stored, so each id is a hash of its rule and stays the same across restarts.
func configuredRules(sessionID string, action allowlist.Action, rules []allowlist.Rule) (configured []store.Rule) {
	created := now()
	seen := make(map[allowlist.Rule]bool, len(rules))
	for _, rule := range rules {
		if seen[rule] {
			continue
		}
		seen[rule] = true
		hash := sha256.Sum256([]byte(sessionID + " " + string(action) + " " + rule.String()))
		id := "r_" + strings.ToLower(base32.StdEncoding.EncodeToString(hash[:10])[:12])
		configured = append(configured, store.Rule{ID: id, SessionID: sessionID, Action: action, Rule: rule, Source: api.SourceConfig, Created: created})
	}
	return configured
}
