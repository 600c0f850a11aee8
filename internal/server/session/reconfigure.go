package session

import (
	"crypto/sha256"
	"encoding/base32"
	"reflect"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/server/store"
)

// Reconfigure brings the open sessions and the configured rules in line with new
// options. It closes only the connections that those no longer allow. It does not use
// the disk: see [Registry.AwaitStored].
func (r *Registry) Reconfigure(options Options) error {
	r.changing.Lock()
	defer r.changing.Unlock()

	var sessions []*openSession
	rules := slices.Concat(configuredRules("", allowlist.Deny, options.Deny), configuredRules("", allowlist.Allow, options.Allow))
	for _, s := range r.openSessions() {
		next := *s
		var err error
		if next.stored, err = options.update(s.stored); err != nil {
			return err
		}
		if next.live.Keys, err = options.keyring(s.stored.Name, next.stored.Keys); err != nil {
			return err
		}
		next.live.Inspect = next.stored.Inspect
		sessions, rules = append(sessions, &next), append(rules, options.rulesOf(next.stored)...)
	}
	added, removed := r.rules.differenceToConfigured(rules)
	if err := r.checkRoomFor(len(added) - len(removed)); err != nil {
		return err
	}

	before := r.options()
	r.configured.Store(&options)
	for _, s := range sessions {
		previous := r.lookUp(s.stored.ID).stored
		was := before.describe(previous)
		r.storeIfChanged(previous, s.stored)
		s.live.Rules.SetLimits(options.hold(s.stored), options.MaxPending)
		r.register(s)
		s.dismissCredentialHosts()
		if now := options.describe(s.stored); !reflect.DeepEqual(now, was) {
			options.Observer.SessionChanged(r.describe(s.stored))
		}
	}
	r.exchangeRules(added, removed)
	return nil
}

// exchangeRules takes one step, which cuts nothing that both the old and the new rules allow.
func (r *Registry) exchangeRules(added, removed []store.Rule) {
	var changes []allowlist.Change
	for i, rule := range slices.Concat(added, removed) {
		change := allowlist.Change{Action: rule.Action, Rule: rule.Rule, Remove: i >= len(added)}
		if rule.Session != "" {
			change.Session = r.lookUp(rule.Session).live.Rules
		}
		if change.Remove {
			r.rules.forget(rule)
		} else {
			r.rules.add(rule)
		}
		changes = append(changes, change)
		r.options().Observer.RuleChanged(r.describeRule(rule), change.Remove)
	}
	r.list.Apply(changes)
}

// dismissCredentialHosts drops the entries for hosts that no rule matters to any more.
func (s *openSession) dismissCredentialHosts() {
	for _, entry := range s.live.Rules.Pending() {
		if entry.Rule.Tool() == "" && s.live.Keys.HasHost(entry.Target.Host) { // a tool's is its provider
			s.live.Rules.Dismiss(entry.ID)
		}
	}
}

// update returns a stored session as the options make it.
func (o *Options) update(stored store.Session) (_ store.Session, err error) {
	if stored.Configured {
		err = o.applyDefaults(&stored)
	} else {
		stored.Keys = o.withCurrentDefinitions(stored.Keys)
	}
	return stored, err
}

// storeIfChanged needs r.changing.
func (r *Registry) storeIfChanged(was, now store.Session) {
	if !reflect.DeepEqual(was, now) {
		r.storeLater(store.Change{Session: &now})
	}
}

func (o *Options) rulesOf(stored store.Session) []store.Rule {
	if !stored.Configured {
		return nil
	}
	return configuredRules(stored.ID, allowlist.Allow, o.Default.Allow)
}

// configuredRules live in the configuration and not in the store. Their ids come
// from their content, and so stay the same from run to run.
func configuredRules(session string, action allowlist.Action, rules []allowlist.Rule) (configured []store.Rule) {
	created, seen := now(), make(map[allowlist.Rule]bool, len(rules))
	for _, rule := range rules {
		if seen[rule] {
			continue
		}
		seen[rule] = true
		hash := sha256.Sum256([]byte(session + " " + string(action) + " " + rule.String()))
		id := "r_" + strings.ToLower(base32.StdEncoding.EncodeToString(hash[:10])[:12])
		configured = append(configured, store.Rule{ID: id, Session: session, Action: action, Rule: rule, Source: string(api.SourceConfig), Created: created})
	}
	return configured
}
