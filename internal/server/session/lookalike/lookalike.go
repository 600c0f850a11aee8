// Package lookalike finds the allowed name that a host imitates, as examp1e.com imitates
// example.com. A host imitates a name if the host, or one of its parent domains, is one edit from
// it. An edit inserts, deletes or replaces a character, or swaps two adjacent ones.
//
// [Match] compares a host with a few names, and [Index] with many.
package lookalike

import (
	"iter"
	"strings"
)

// A Match is the result of comparing one host with allowed names. It identifies each of the host's
// domains by its length. The zero Match has compared nothing.
type Match struct {
	exactLength int    // of the longest domain that is an allowed name
	nearLength  int    // of the longest domain that is one edit from an allowed name
	nearName    string // that allowed name; of several, the first in alphabetical order
}

// Compare compares host with one more allowed name, which may start with "*.". Every call must
// pass the same host.
func (m *Match) Compare(host, name string) {
	base := strings.TrimPrefix(name, "*.")
	for length := len(base) - 1; length <= min(len(base)+1, len(host)); length++ {
		start := len(host) - length
		domain := host[start:]
		startsAtLabel := start == 0 || host[start-1] == '.'
		if !startsAtLabel || !strings.Contains(domain, ".") {
			continue
		}
		isBetter := length > m.nearLength || length == m.nearLength && name < m.nearName
		switch {
		case domain == base:
			m.exactLength = max(m.exactLength, length)
		case isBetter && oneEditApart(domain, base):
			m.nearLength, m.nearName = length, name
		}
	}
}

// Imitated returns the name that the host looks like, or "". A domain that is allowed itself, even
// if only on another port or path, imitates nothing.
func (m *Match) Imitated() string {
	if m.nearLength <= m.exactLength {
		return ""
	}
	return m.nearName
}

func oneEditApart(a, b string) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	isSwap := len(a) == 2 && len(b) == 2 && a[0] == b[1] && a[1] == b[0]
	return max(len(a), len(b)) == 1 || isSwap
}

// maxCachedMatches bounds the cache of an [Index].
const maxCachedMatches = 10_000

// An Index holds the allowed names of all sessions. It looks up every variant of a host, so the time
// does not grow with the number of names. It is not safe for concurrent use.
type Index struct {
	counts map[sessionName]int // how many rules have the name
	// maxLength is the length of the longest name so far. A sandbox can ask for a far longer host,
	// whose variants need no look-up.
	maxLength int
	// cache has the results since the last change, because each held request asks again.
	cache map[sessionName]Match
}

type sessionName struct{ sessionID, name string }

// NewIndex returns an empty index.
func NewIndex() *Index {
	return &Index{counts: map[sessionName]int{}, cache: map[sessionName]Match{}}
}

// Add adds a name that a session allows. An empty sessionID stands for all sessions.
func (x *Index) Add(sessionID, name string) {
	x.counts[sessionName{sessionID, name}]++
	x.maxLength = max(x.maxLength, len(name))
	clear(x.cache)
}

// Remove undoes one call of [Index.Add].
func (x *Index) Remove(sessionID, name string) {
	key := sessionName{sessionID, name}
	x.counts[key]--
	if x.counts[key] == 0 {
		delete(x.counts, key)
	}
	clear(x.cache)
}

// Match compares host with the names that a session allows.
func (x *Index) Match(sessionID, host string) Match {
	match, cached := x.cache[sessionName{sessionID, host}]
	if cached {
		return match
	}
	for domain := host; strings.Contains(domain, "."); _, domain, _ = strings.Cut(domain, ".") {
		if len(domain) > x.maxLength+1 {
			continue
		}
		for variant := range variants(domain) {
			for _, name := range []string{variant, "*." + variant} {
				if x.counts[sessionName{"", name}]+x.counts[sessionName{sessionID, name}] > 0 {
					match.Compare(host, name)
				}
			}
		}
	}
	if len(x.cache) == maxCachedMatches {
		clear(x.cache)
	}
	x.cache[sessionName{sessionID, host}] = match
	return match
}

// variants yields name and every name that is one edit from it. It yields some of them twice.
func variants(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := range len(name) + 1 {
			next := min(i+1, len(name))
			before, current, after := name[:i], name[i:next], name[next:]
			if !yield(before + after) { // This is a deletion.
				return
			}
			if after != "" && !yield(before+after[:1]+current+after[1:]) { // This is a swap.
				return
			}
			for c := range strings.SplitSeq("abcdefghijklmnopqrstuvwxyz0123456789-_.", "") {
				inserted, replaced := before+c+current+after, before+c+after
				if !yield(inserted) || !yield(replaced) {
					return
				}
			}
		}
	}
}
