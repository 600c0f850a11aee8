package allowlist

import "strings"

// A Query is a request to be decided.
type Query struct {
	Target Target
	Need   Need
}

// A Need says what it takes to allow a target that no rule denies.
type Need int

const (
	// AnyRule is the need of an ordinary host.
	AnyRule Need = iota
	// ExactRule is for a host that no wildcard may allow, such as an AI host.
	ExactRule
	// NoRule is for a host that the session holds a credential for.
	NoRule
)

// A Verdict is the answer to a [Query]. The zero Verdict is undecided.
type Verdict struct {
	Action Action
	Rule   Rule // zero if the query needed none
}

// Decided reports whether the query was allowed or denied.
func (v Verdict) Decided() bool { return v.Action != "" }

// A ruleSet counts how often each rule was added. It is never walked: a search
// builds the few rules that could cover a target and looks each of them up.
type ruleSet map[Verdict]int

func (s *ruleSet) add(action Action, rule Rule) {
	if *s == nil {
		*s = ruleSet{}
	}
	(*s)[Verdict{action, rule}]++
}

func (s *ruleSet) remove(action Action, rule Rule) {
	if key := (Verdict{action, rule}); (*s)[key] > 1 {
		(*s)[key]--
	} else {
		delete(*s, key)
	}
}

// scopes are the sets that apply to one session: its own, and the list's.
type scopes [2]ruleSet

// decide is the whole order of precedence.
func (s scopes) decide(q Query) Verdict {
	asked := Rule{host: q.Target.Host, ports: ports(q.Target.Port)}
	if rule, ok := s.covering(Deny, asked, true); ok {
		return Verdict{Deny, rule}
	}
	if q.Need == NoRule {
		return Verdict{Action: Allow}
	}
	wildcards := q.Need == AnyRule && !asked.host.addr.IsValid()
	if rule, ok := s.covering(Allow, asked, wildcards); ok {
		return Verdict{Allow, rule}
	}
	return Verdict{}
}

// shadowing returns a deny if the denies leave nothing of allow.
func (s scopes) shadowing(allow Rule) (Rule, bool) {
	if allow.ports == unstatedPorts {
		allow.ports = httpPort
		if _, ok := s.covering(Deny, allow, true); !ok {
			return Rule{}, false
		}
		allow.ports = httpsPort
	}
	return s.covering(Deny, allow, true)
}

// covering returns the most specific rule that covers all of asked, whose
// ports must be stated.
func (s scopes) covering(action Action, asked Rule, wildcards bool) (Rule, bool) {
	unstatedCovers := action == Deny || asked.ports == httpPort || asked.ports == httpsPort
	for candidate, more := asked, true; more; candidate, more = candidate.widen() {
		if candidate.wildcard && !wildcards {
			break
		}
		for _, ports := range [...]ports{asked.ports, unstatedPorts, everyPort} {
			if ports == unstatedPorts && !unstatedCovers {
				continue
			}
			rule := Rule{host: candidate.host, wildcard: candidate.wildcard, ports: ports}
			if key := (Verdict{action, rule}); s[0][key] > 0 || s[1][key] > 0 {
				return rule, true
			}
		}
	}
	return Rule{}, false
}

// widen returns the narrowest wildcard above r's hosts. There is none above "*".
func (r Rule) widen() (Rule, bool) {
	if r.host == (Host{}) {
		return Rule{}, false
	}
	if r.host.addr.IsValid() {
		return Rule{wildcard: true}, true
	}
	_, parent, _ := strings.Cut(r.host.text, ".")
	return Rule{host: Host{text: parent}, wildcard: true}, true
}
