package allowlist

import (
	"iter"
	"strings"
)

// A matcher decides queries by the two sets of rules that apply to a session. Its user holds List.mu.
type matcher struct {
	session, list *ruleSet
}

// decide applies the rules in their order of precedence: denies, TUNNEL rules, the session's
// credentials, host-wide allows, and then method and path rules.
func (m matcher) decide(q Query) Verdict {
	if q.Tool != "" {
		return m.decideTool(Rule{tool: q.Tool})
	}
	target := exactRule(q.Target)
	if rule, ok := m.findHostWide(Deny, target, true); ok {
		return Verdict{Action: Deny, Rule: rule}
	}

	// An AI host and a credential's host must be inspected, so TUNNEL rules do not apply to them.
	if q.Need == AnyRule {
		if rule, ok := m.findTunnel(target); ok {
			return Verdict{Action: Allow, Rule: rule}
		}
		if q.Uninspected {
			return Verdict{Rule: RuleFor(q.Target).Tunnel()}
		}
	}
	if q.Uninspected {
		return Verdict{}
	}

	if q.Need == NoRule {
		return Verdict{Action: Allow}
	}
	useWildcards := q.Need == AnyRule && !q.Target.Host.addr.IsValid()
	if rule, ok := m.findHostWide(Allow, target, useWildcards); ok {
		return Verdict{Action: Allow, Rule: rule}
	}
	if q.Parsed || q.isRequest() {
		return m.decideByPath(q, candidates(Allow, target, useWildcards))
	}
	return Verdict{Rule: RuleFor(q.Target)}
}

// decideTool ignores wildcards, because a provider tool can reach every host, including denied ones.
func (m matcher) decideTool(rule Rule) Verdict {
	for _, action := range [...]Action{Deny, Allow} {
		if m.has(action, rule) {
			return Verdict{Action: action, Rule: rule}
		}
	}
	return Verdict{Rule: rule}
}

// decideByPath decides a query whose target has no host-wide allow. It looks for method and path rules
// under each of the host-wide rules in hosts.
func (m matcher) decideByPath(q Query, hosts iter.Seq[Rule]) Verdict {
	var hasReadRule, hasPathRules bool
	path := newRequestPath(q.Path)
	for rule := range hosts {
		for _, index := range [...]*pathIndex{m.session.paths[rule], m.list.paths[rule]} {
			if index == nil {
				continue
			}
			hasPathRules = true
			if isAmbiguousRequest(q.Method, q.Path) {
				continue
			}
			if pattern, ok := index.bestMatch(q, path); ok {
				rule.request = pattern
				return Verdict{Action: Allow, Rule: rule, ByPath: true}
			}
		}
		if m.has(Allow, rule.Reads()) {
			hasReadRule = true
			if q.Read { // The rule covers every path, so even an ambiguous one is safe.
				return Verdict{Action: Allow, Rule: rule.Reads(), ByPath: true}
			}
		}
	}

	byPath := hasPathRules || hasReadRule
	if byPath && !q.isRequest() { // Each request on this connection will be decided separately.
		return Verdict{Action: Allow, ByPath: true}
	}
	// Once a user has limited a host to some paths, a pending entry offers only one more path.
	offer := RuleFor(q.Target)
	if hasPathRules {
		if isAmbiguousRequest(q.Method, q.Path) {
			return Verdict{ByPath: true}
		}
		offer.request = narrowestPattern(q.Method, path)
	}
	if q.Read && q.Inspected {
		offer = offer.Reads()
	}
	return Verdict{Rule: offer, ByPath: byPath}
}

// findTunnel returns the TUNNEL rule that covers target.
func (m matcher) findTunnel(target Rule) (Rule, bool) {
	for rule := range candidates(Allow, target, false) {
		if m.has(Allow, rule.Tunnel()) {
			return rule.Tunnel(), true
		}
	}
	return Rule{}, false
}

// findCovering reports whether the host-wide rules with that action cover everything that allow
// covers, and returns one of them.
func (m matcher) findCovering(action Action, allow Rule) (Rule, bool) {
	if allow.tool != "" {
		return allow, m.has(action, allow)
	}
	useWildcards := action == Deny || !allow.host.addr.IsValid()
	if allow.port == defaultPorts { // Two separate rules may cover its two ports.
		allow.port = httpPort
		if _, ok := m.findHostWide(action, allow, useWildcards); !ok {
			return Rule{}, false
		}
		allow.port = httpsPort
	}
	return m.findHostWide(action, allow, useWildcards)
}

// findHostWide returns the most specific host-wide rule with that action that covers all of target.
func (m matcher) findHostWide(action Action, target Rule, useWildcards bool) (Rule, bool) {
	for rule := range candidates(action, target, useWildcards) {
		if m.has(action, rule) {
			return rule, true
		}
	}
	return Rule{}, false
}

// has reports whether either set has exactly that rule. It does not find a rule with a path.
func (m matcher) has(action Action, rule Rule) bool {
	return m.session.counts(action)[rule] > 0 || m.list.counts(action)[rule] > 0
}

// candidates yields the host-wide rules that would cover all of target, the most specific first. The
// port of target must not be defaultPorts.
func candidates(action Action, target Rule, useWildcards bool) iter.Seq[Rule] {
	defaultPortsCover := action == Deny || target.port == httpPort || target.port == httpsPort
	return func(yield func(Rule) bool) {
		for hosts, ok := target, true; ok; hosts, ok = hosts.parentWildcard() {
			if hosts.wildcard && !useWildcards {
				return
			}
			for _, port := range [...]portPattern{target.port, defaultPorts, anyPort} {
				if port == defaultPorts && !defaultPortsCover {
					continue
				}
				if !yield(Rule{host: hosts.host, wildcard: hosts.wildcard, port: port}) {
					return
				}
			}
		}
	}
}

// parentWildcard returns the narrowest wildcard that covers more hosts than r. It returns false for "*".
func (r Rule) parentWildcard() (Rule, bool) {
	if r.host == (Host{}) {
		return Rule{}, false
	}
	if r.host.addr.IsValid() {
		return Rule{wildcard: true}, true
	}
	_, parent, _ := strings.Cut(r.host.text, ".")
	return Rule{host: Host{text: parent}, wildcard: true}, true
}
