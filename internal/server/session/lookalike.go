package session

import (
	"iter"
	"strings"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/server/store"
)

// allowedNames are the names in allow rules, with their wildcards. A host's
// neighbours are looked up in it, which takes no longer with more rules.
type allowedNames struct {
	rules    map[sessionName]int         // how many have the name
	longest  int                         // of any name so far, since a sandbox's may be far longer
	compared map[sessionName]resemblance // since the last change: each held request is an event
}

type sessionName struct {
	session, name string
}

func newAllowedNames() allowedNames {
	return allowedNames{rules: map[sessionName]int{}, compared: map[sessionName]resemblance{}}
}

// count takes 1 for a rule that comes, and -1 for one that goes.
func (n *allowedNames) count(rule store.Rule, change int) {
	if rule.Action != allowlist.Allow || rule.Rule.Tool() != "" {
		return
	}
	name, _, _ := strings.Cut(rule.Rule.HostWide().String(), ":")
	key := sessionName{rule.Session, name}
	if n.rules[key] += change; n.rules[key] == 0 {
		delete(n.rules, key)
	}
	n.longest = max(n.longest, len(name))
	clear(n.compared)
}

// resemblance compares host with the names that a session's rules allow.
func (n *allowedNames) resemblance(session, host string) resemblance {
	const remembered = 10_000
	found, known := n.compared[sessionName{session, host}]
	if known {
		return found
	}
	for domain := host; strings.Contains(domain, "."); _, domain, _ = strings.Cut(domain, ".") {
		if len(domain) > n.longest+1 {
			continue
		}
		for neighbour := range withinOneEdit(domain) {
			for _, name := range []string{neighbour, "*." + neighbour} {
				if n.rules[sessionName{"", name}]+n.rules[sessionName{session, name}] > 0 {
					found.compare(host, name)
				}
			}
		}
	}
	if len(n.compared) == remembered {
		clear(n.compared)
	}
	n.compared[sessionName{session, host}] = found
	return found
}

// withinOneEdit yields name itself too, and some names twice.
func withinOneEdit(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := range len(name) + 1 {
			head, tail, after := name[:i], name[i:], name[min(i+1, len(name)):]
			if !yield(head+after) || after != "" && !yield(head+after[:1]+tail[:1]+after[1:]) {
				return
			}
			for c := range strings.SplitSeq("abcdefghijklmnopqrstuvwxyz0123456789-_.", "") {
				if !yield(head+c+tail) || !yield(head+c+after) {
					return
				}
			}
		}
	}
}

// A resemblance is what comparing a host with allowed names has found. A domain of
// a host is the host itself or a name that it is below, and is given by its length.
type resemblance struct {
	allowed int    // the longest domain that is one of the names
	near    int    // the longest that is one edit from one
	name    string // that one; of several, the first by the alphabet
}

func (r *resemblance) compare(host, name string) {
	bare := strings.TrimPrefix(name, "*.")
	for length := len(bare) - 1; length <= min(len(bare)+1, len(host)); length++ {
		start := len(host) - length
		switch domain := host[start:]; {
		case start > 0 && host[start-1] != '.', !strings.Contains(domain, "."):
		case domain == bare:
			r.allowed = max(r.allowed, length)
		case (length > r.near || length == r.near && name < r.name) && oneEditApart(domain, bare):
			r.near, r.name = length, name
		}
	}
}

// imitated returns the name that the host looks like, or "". A domain that is
// allowed itself, if only on another port or path, imitates nothing.
func (r *resemblance) imitated() string {
	if r.near <= r.allowed {
		return ""
	}
	return r.name
}

// oneEditApart takes a swap of two neighbours for one edit too.
func oneEditApart(a, b string) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	return max(len(a), len(b)) == 1 || len(a) == 2 && len(b) == 2 && a[0] == b[1] && a[1] == b[0]
}
