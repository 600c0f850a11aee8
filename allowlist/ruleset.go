package allowlist

// A ruleSet holds the rules of a list or of one session, and counts how often each was added.
// Matching never iterates over a set. Instead it builds the few rules that could cover a target, and
// looks each of them up.
type ruleSet struct {
	// allows and denies have the host-wide rules and the tool rules. allows also has the TUNNEL rules,
	// and the rules that cover all reads.
	allows, denies map[Rule]int
	// paths has all other method and path rules, by their host-wide form.
	paths map[Rule]*pathIndex
}

func (s *ruleSet) counts(action Action) map[Rule]int {
	if action == Allow {
		return s.allows
	}
	return s.denies
}

// update adds a rule if delta is +1, and removes it if delta is -1.
func (s *ruleSet) update(action Action, rule Rule, delta int) {
	if s.paths == nil {
		*s = ruleSet{allows: map[Rule]int{}, denies: map[Rule]int{}, paths: map[Rule]*pathIndex{}}
	}
	switch key := rule.HostWide(); {
	case action == Deny || rule == key:
		// CheckRule refuses a deny that is not host-wide. If one gets here anyway, it denies the whole host.
		updateCount(s.counts(action), key, delta)
	case rule.tunnel || rule.CoversAllReads():
		updateCount(s.allows, rule, delta)
	default:
		if s.paths[key] == nil {
			s.paths[key] = &pathIndex{patterns: map[string]map[requestPattern]int{}}
		}
		s.paths[key].update(rule.request, delta)
		if len(s.paths[key].patterns) == 0 {
			delete(s.paths, key)
		}
	}
}

// allAllows yields the allow rules of every kind, in no particular order.
func (s *ruleSet) allAllows(yield func(Rule) bool) {
	for rule := range s.allows {
		if !yield(rule) {
			return
		}
	}
	for rule, index := range s.paths {
		for _, patterns := range index.patterns {
			for pattern := range patterns {
				rule.request = pattern
				if !yield(rule) {
					return
				}
			}
		}
	}
}

// updateCount changes a count unless that would make it negative. It deletes a count of zero.
func updateCount[K comparable](counts map[K]int, key K, delta int) {
	counts[key] += delta
	if counts[key] <= 0 {
		delete(counts, key)
	}
}
