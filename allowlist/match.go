package allowlist

import (
	"iter"
	"strings"
)

// A Query is a connection or a request to be decided. With only a Target, it is a
// tunnel, which no method or path rule allows.
type Query struct {
	Target Target
	Need   Need

	// Parsed marks a connection in which each request will be decided too.
	Parsed bool
	// Method and Path are a request's, as it will be sent, without the query.
	// Leave Method empty if the origin might act on another.
	Method, Path string
	// Read marks a request that only fetches, which [Read] in a rule covers.
	Read bool
	// Inspected marks a request of a session in which the others to its target are seen
	// too. If it is a read, its pending entry then offers a rule for reads only.
	Inspected bool
	// Uninspected marks a connection that only a TUNNEL rule can allow.
	Uninspected bool
	// Tool, if set, is all that is decided: a tool that the provider at Target is to run.
	Tool string
}

func (q Query) isRequest() bool { return q.Path != "" }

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

// A Verdict is the answer to a [Query]. With no Action it is undecided.
type Verdict struct {
	Action Action
	// Rule is the one that decided, or if none did, the one that a pending entry
	// offers. It is zero if the query needed none or can have none, and for a
	// connection that is allowed ByPath.
	Rule Rule
	// ByPath says that the target has only method and path rules, such as a READ rule.
	ByPath bool
}

// Decided reports whether the query was allowed or denied.
func (v Verdict) Decided() bool { return v.Action != "" }

// A ruleSet counts how often each rule was added. A search never walks it, but
// builds the few rules that could cover a target and looks each of them up.
type ruleSet struct {
	allowed, denied map[Rule]int      // host-wide. Most sets have no deny, which spares all those look-ups.
	reads, tunnels  map[Rule]int      // the rules for all reads, and the TUNNEL rules, by their host-wide form
	paths           map[Rule]*pathSet // likewise
}

func (s *ruleSet) hostWide(action Action) map[Rule]int {
	if action == Allow {
		return s.allowed
	}
	return s.denied
}

func (s *ruleSet) count(action Action, rule Rule, by int) {
	if s.paths == nil {
		s.allowed, s.denied, s.paths = map[Rule]int{}, map[Rule]int{}, map[Rule]*pathSet{}
		s.reads, s.tunnels = map[Rule]int{}, map[Rule]int{}
	}
	switch wide := rule.HostWide(); {
	case action == Deny || rule == wide: // CheckRule refuses any other deny; this fails closed
		addTo(s.hostWide(action), wide, by)
	case rule.tunnel:
		addTo(s.tunnels, wide, by)
	case rule.CoversAllReads():
		addTo(s.reads, wide, by)
	default:
		if s.paths[wide] == nil {
			s.paths[wide] = &pathSet{map[requestSet]map[string]int{}, map[int]int{}}
		}
		if s.paths[wide].count(rule.requests, by); len(s.paths[wide].methods) == 0 {
			delete(s.paths, wide)
		}
	}
}

func (s ruleSet) allows(yield func(Rule) bool) {
	for rule := range s.allowed {
		if !yield(rule) {
			return
		}
	}
	for rule := range s.reads {
		if !yield(rule.Reads()) {
			return
		}
	}
	for rule := range s.tunnels {
		if !yield(rule.Tunnel()) {
			return
		}
	}
	for rule, paths := range s.paths {
		for set, methods := range paths.methods {
			for set.methods = range methods {
				if rule.requests = set; !yield(rule) {
					return
				}
			}
		}
	}
}

// scopes are the sets that apply to one session: its own, and the list's.
type scopes [2]ruleSet

// decide is the whole order of precedence.
func (s scopes) decide(q Query) Verdict {
	if q.Tool != "" {
		return s.decideTool(Rule{tool: q.Tool})
	}
	asked := Rule{host: q.Target.Host, ports: ports(q.Target.Port)}
	if rule, ok := s.covering(Deny, asked, true); ok {
		return Verdict{Action: Deny, Rule: rule}
	}
	switch rule, ok := s.tunnelFor(q); {
	case ok:
		return Verdict{Action: Allow, Rule: rule}
	case q.Uninspected && q.Need == AnyRule:
		return Verdict{Rule: RuleFor(q.Target).Tunnel()}
	case q.Uninspected:
		return Verdict{}
	case q.Need == NoRule:
		return Verdict{Action: Allow}
	}
	wildcards := q.Need == AnyRule && !asked.host.addr.IsValid()
	if rule, ok := s.covering(Allow, asked, wildcards); ok {
		return Verdict{Action: Allow, Rule: rule}
	}
	if q.Parsed || q.isRequest() {
		return s.decideByPath(q, candidates(Allow, asked, wildcards))
	}
	return Verdict{Rule: RuleFor(q.Target)}
}

// decideByPath is for a target that has no host-wide allow.
func (s scopes) decideByPath(q Query, patterns iter.Seq[Rule]) Verdict {
	var hasReads, hasPaths bool
	path := asWritten(q.Path)
	for rule := range patterns {
		for _, paths := range [...]*pathSet{s[0].paths[rule], s[1].paths[rule]} {
			if hasPaths = hasPaths || paths != nil; paths == nil || q.isAmbiguous() {
				continue
			}
			if set, ok := paths.covering(q, path); ok {
				rule.requests = set
				return Verdict{Action: Allow, Rule: rule, ByPath: true}
			}
		}
		if s[0].reads[rule]+s[1].reads[rule] > 0 {
			if hasReads = true; q.Read { // on any path, so it does not matter how an origin reads that
				return Verdict{Action: Allow, Rule: rule.Reads(), ByPath: true}
			}
		}
	}

	offer := RuleFor(q.Target)
	switch {
	case !q.isRequest() && (hasPaths || hasReads):
		return Verdict{Action: Allow, ByPath: true}
	case hasPaths && q.isAmbiguous():
		return Verdict{ByPath: true}
	case hasPaths:
		offer.requests = requestSetFor(q.Method, path)
	}
	if q.Read && q.Inspected {
		offer = offer.Reads()
	}
	return Verdict{Rule: offer, ByPath: hasPaths || hasReads}
}

// coveringAll returns a host-wide rule if those with that action cover all of allow.
func (s scopes) coveringAll(action Action, allow Rule) (Rule, bool) {
	if allow.tool != "" {
		return allow, s.has(action, allow)
	}
	wildcards := action == Deny || !allow.host.addr.IsValid()
	if allow.ports == unstatedPorts {
		allow.ports = httpPort
		if _, ok := s.covering(action, allow, wildcards); !ok {
			return Rule{}, false
		}
		allow.ports = httpsPort
	}
	return s.covering(action, allow, wildcards)
}

// covering returns the most specific host-wide rule that covers all of asked.
func (s scopes) covering(action Action, asked Rule, wildcards bool) (Rule, bool) {
	for rule := range candidates(action, asked, wildcards) {
		if s.has(action, rule) {
			return rule, true
		}
	}
	return Rule{}, false
}

func (s scopes) has(action Action, rule Rule) bool {
	return s[0].hostWide(action)[rule] > 0 || s[1].hostWide(action)[rule] > 0
}

// candidates yields the host-wide rules that would cover all of asked, whose ports
// must be stated, from the most specific on.
func candidates(action Action, asked Rule, wildcards bool) iter.Seq[Rule] {
	unstatedCovers := action == Deny || asked.ports == httpPort || asked.ports == httpsPort
	return func(yield func(Rule) bool) {
		for hosts, more := asked, true; more && (wildcards || !hosts.wildcard); hosts, more = hosts.widen() {
			for _, ports := range [...]ports{asked.ports, unstatedPorts, everyPort} {
				if (ports != unstatedPorts || unstatedCovers) && !yield(Rule{host: hosts.host, wildcard: hosts.wildcard, ports: ports}) {
					return
				}
			}
		}
	}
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
