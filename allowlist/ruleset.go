package allowlist

// A ruleSet holds the rules of a list or of one session, and counts how often each was added.
// Matching never iterates over a set. Instead it builds the few rules that could cover a target, and
// looks each of them up.
type ruleSet struct {
	// allows and denies have the host-wide rules and the tool rules. allows also has the TUNNEL rules,
	// and the rules that cover all reads.
	allows, denies map[Rule]int
	// paths has all other method and path rules, by their host-wide form.
	paths map[Rule]pathIndex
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
		*s = ruleSet{allows: map[Rule]int{}, denies: map[Rule]int{}, paths: map[Rule]pathIndex{}}
	}
	switch key := rule.HostWide(); {
	case action == Deny || rule == key:
		// CheckRule refuses a deny that is not host-wide. If one gets here anyway, it denies the whole host.
		updateCount(s.counts(action), key, delta)
	case rule.tunnel || rule.CoversAllReads():
		updateCount(s.allows, rule, delta)
	default:
		if s.paths[key] == nil {
			s.paths[key] = pathIndex{}
		}
		s.paths[key].update(rule.request, delta)
		if len(s.paths[key]) == 0 {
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
		for _, patterns := range index {
			for pattern := range patterns {
				rule.request = pattern
				if !yield(rule) {
					return
				}
			}
		}
	}
}

// A pathIndex holds the method and path rules that share one host-wide form. For each path, it counts
// how often each pattern was added.
type pathIndex map[pathKey]map[requestPattern]int

// A pathKey is a requestPattern without its methods.
type pathKey struct {
	path     string
	isPrefix bool
}

func (x pathIndex) update(pattern requestPattern, delta int) {
	key := pathKey{pattern.path, pattern.isPrefix}
	if x[key] == nil {
		x[key] = map[requestPattern]int{}
	}
	updateCount(x[key], pattern, delta)
	if len(x[key]) == 0 {
		delete(x, key)
	}
}

// longestMatch returns the pattern with the longest path that matches the request. The path is that of
// q after escapePath.
func (x pathIndex) longestMatch(q Query, path string) (requestPattern, bool) {
	if pattern, ok := x.lookup(pathKey{path: path}, q); ok {
		return pattern, true
	}
	for n := min(len(path), maxPathLength); n > 0; n-- {
		if pattern, ok := x.lookup(pathKey{path: path[:n], isPrefix: true}, q); ok {
			return pattern, true
		}
	}
	return requestPattern{}, false
}

// lookup returns a pattern with that path whose methods match q. If several match, it picks the last
// in sorted order, so that the result does not depend on the order of the map.
func (x pathIndex) lookup(key pathKey, q Query) (best requestPattern, found bool) {
	for pattern := range x[key] {
		if methodsMatch(pattern.methods, q.Method, q.Read) && pattern.methods >= best.methods {
			best, found = pattern, true
		}
	}
	return best, found
}

// updateCount changes a count unless that would make it negative. It deletes a count of zero.
func updateCount[K comparable](counts map[K]int, key K, delta int) {
	counts[key] += delta
	if counts[key] <= 0 {
		delete(counts, key)
	}
}
