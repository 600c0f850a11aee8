package allowlist

// A ruleSet holds the rules of a list or of one session, and counts how often each was added. Every
// map is keyed by the host-wide form of a rule. Matching never iterates over a set. Instead it builds
// the few host-wide rules that could cover a target, and looks each of them up.
type ruleSet struct {
	// Allows and denies have separate maps, because most sets have no denies, and a look-up in an
	// empty map is almost free. Tool rules are in these two maps as well.
	allows, denies map[Rule]int
	// reads has the rules that cover all reads, and tunnels the TUNNEL rules.
	reads, tunnels map[Rule]int
	// paths has all other method and path rules.
	paths map[Rule]*pathIndex
}

func (s *ruleSet) hostWide(action Action) map[Rule]int {
	if action == Allow {
		return s.allows
	}
	return s.denies
}

// update adds a rule if delta is +1, and removes it if delta is -1.
func (s *ruleSet) update(action Action, rule Rule, delta int) {
	if s.paths == nil {
		*s = ruleSet{allows: map[Rule]int{}, denies: map[Rule]int{}, reads: map[Rule]int{}, tunnels: map[Rule]int{}, paths: map[Rule]*pathIndex{}}
	}
	switch key := rule.HostWide(); {
	case action == Deny || rule == key:
		// CheckRule refuses a deny that is not host-wide. If one gets here anyway, it denies the whole host.
		updateCount(s.hostWide(action), key, delta)
	case rule.tunnel:
		updateCount(s.tunnels, key, delta)
	case rule.CoversAllReads():
		updateCount(s.reads, key, delta)
	default:
		index := s.paths[key]
		if index == nil {
			index = &pathIndex{methods: map[pathKey]map[string]int{}, prefixLengths: map[int]int{}}
			s.paths[key] = index
		}
		index.update(rule.request, delta)
		if len(index.methods) == 0 {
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
	for rule, index := range s.paths {
		for key, methodLists := range index.methods {
			for methods := range methodLists {
				rule.request = key.withMethods(methods)
				if !yield(rule) {
					return
				}
			}
		}
	}
}

// A pathIndex holds the method and path rules that share one host-wide form.
type pathIndex struct {
	// methods counts how often each list of methods was added for a path.
	methods map[pathKey]map[string]int
	// prefixLengths counts the prefix rules by the length of their path, so that a search has to try
	// only those lengths.
	prefixLengths map[int]int
}

// A pathKey is a requestPattern without its methods.
type pathKey struct {
	path     string
	isPrefix bool
}

func (k pathKey) withMethods(methods string) requestPattern {
	return requestPattern{methods: methods, path: k.path, isPrefix: k.isPrefix}
}

func (x *pathIndex) update(pattern requestPattern, delta int) {
	key := pathKey{pattern.path, pattern.isPrefix}
	if x.methods[key] == nil {
		x.methods[key] = map[string]int{}
	}
	if changed := updateCount(x.methods[key], pattern.methods, delta); changed && key.isPrefix {
		updateCount(x.prefixLengths, len(key.path), delta)
	}
	if len(x.methods[key]) == 0 {
		delete(x.methods, key)
	}
}

// longestMatch returns the pattern with the longest path that matches the request. The path is that of
// q after escapePath.
func (x *pathIndex) longestMatch(q Query, path string) (requestPattern, bool) {
	if pattern, ok := x.lookup(pathKey{path: path}, q); ok {
		return pattern, true
	}
	for n := min(len(path), maxPathLength); n > 0; n-- {
		if x.prefixLengths[n] == 0 {
			continue
		}
		if pattern, ok := x.lookup(pathKey{path: path[:n], isPrefix: true}, q); ok {
			return pattern, true
		}
	}
	return requestPattern{}, false
}

// lookup returns a pattern with that path whose methods match q. If several match, it picks the last
// in sorted order, so that the result does not depend on the order of the map.
func (x *pathIndex) lookup(key pathKey, q Query) (_ requestPattern, found bool) {
	var best string
	for methods := range x.methods[key] {
		if methodsMatch(methods, q.Method, q.Read) {
			best, found = max(best, methods), true
		}
	}
	return key.withMethods(best), found
}

// updateCount changes a count unless that would make it negative. It deletes a count of zero.
func updateCount[K comparable](counts map[K]int, key K, delta int) (changed bool) {
	count := counts[key] + delta
	if count > 0 {
		counts[key] = count
	} else {
		delete(counts, key)
	}
	return count >= 0
}
