package allowlist

import (
	"slices"
	"strings"
)

// A pathIndex holds the method and path rules that share one host-wide form. It only narrows down which
// of them could match a request. [requestPattern.matchesPath] has the last word.
type pathIndex struct {
	// patterns counts how often each pattern was added, by its path.
	patterns map[string]map[requestPattern]int
	// starred has the paths with an inner star, which cannot be looked up by a prefix of the request's.
	starred trie
}

func (x *pathIndex) update(pattern requestPattern, delta int) {
	counts, existed := x.patterns[pattern.path]
	if !existed {
		counts = map[requestPattern]int{}
		x.patterns[pattern.path] = counts
	}
	updateCount(counts, pattern, delta)
	exists := len(counts) > 0
	if !exists {
		delete(x.patterns, pattern.path)
	}
	if pattern.hasInnerStar() && exists != existed {
		x.starred.set(pattern.path, exists)
	}
}

// bestMatch returns the most specific pattern that matches q, whose path is given.
func (x *pathIndex) bestMatch(q Query, path requestPath) (best requestPattern, found bool) {
	consider := func(candidate string) {
		for pattern := range x.patterns[candidate] {
			if methodsMatch(pattern.methods, q.Method, q.Read) && compareSpecificity(pattern, best) > 0 && pattern.matchesPath(path) {
				best, found = pattern, true
			}
		}
	}
	for _, text := range [...]string{path.text, path.scoped} {
		for n := len(text); n > 0; n-- {
			consider(text[:n])
		}
		for candidate := range x.starred.candidates(text) {
			consider(candidate)
		}
	}
	return best, found
}

// A trie is a set of paths with inner stars. It has a node for each prefix of each path.
type trie struct {
	prefix   string
	isMember bool
	children []*trie
}

func (t *trie) child(b byte) *trie {
	for _, child := range t.children {
		if child.prefix[len(t.prefix)] == b {
			return child
		}
	}
	return nil
}

// set adds or removes a path that starts with t.prefix.
func (t *trie) set(path string, isMember bool) {
	depth := len(t.prefix)
	if depth == len(path) {
		t.isMember = isMember
		return
	}
	child := t.child(path[depth])
	if child == nil {
		child = &trie{prefix: path[:depth+1]}
		t.children = append(t.children, child)
	}
	child.set(path, isMember)
	t.children = slices.DeleteFunc(t.children, func(c *trie) bool { return !c.isMember && len(c.children) == 0 })
}

// candidates returns the paths that match a prefix of text if a star matches anything but a slash. It
// reads text once, and follows all the nodes that match so far.
func (t *trie) candidates(text string) map[string]bool {
	if len(t.children) == 0 {
		return nil
	}
	found := map[string]bool{}
	current, next := map[*trie]bool{t: true}, map[*trie]bool{}
	for i := 0; i < len(text) && len(current) > 0; i++ {
		for node := range current {
			if text[i] != '/' && strings.HasSuffix(node.prefix, "*") {
				next[node] = true
			}
			child := node.child(text[i])
			if child == nil {
				continue
			}
			next[child] = true
			if star := child.child('*'); star != nil { // A star can match nothing.
				next[star] = true
			}
			if child.isMember {
				found[child.prefix] = true
			}
		}
		current, next = next, current
		clear(next)
	}
	return found
}
