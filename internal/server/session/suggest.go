package session

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/server/store"
)

// Suggest returns the allow rules that cover a session's uses and no other host or
// port. What is denied, or was, is left out.
func (r *Registry) Suggest(ctx context.Context, session string, uses []store.Use) ([]string, error) {
	found, err := r.Find(ctx, session)
	if err != nil {
		return nil, err
	}
	var denies scope = &r.list
	if s := r.lookUp(found.ID); s != nil {
		denies = s.live.Rules
	}

	wanted := map[allowlist.Rule]bool{}
	for _, use := range uses {
		if rule, ok := ruleForUse(use); ok {
			_, shadowed := denies.Shadowing(rule)
			wanted[rule] = !shadowed
		}
	}
	maps.DeleteFunc(wanted, func(_ allowlist.Rule, kept bool) bool { return !kept })
	return mergeMethods(withoutCovered(slices.Collect(maps.Keys(wanted)))), nil
}

// ruleForUse narrows the rule that allowed a use, or was offered for it, to its host, and
// to reads if the use is one.
func ruleForUse(use store.Use) (allowlist.Rule, bool) {
	host, err := allowlist.ParseHost(use.Host)
	if err != nil {
		return allowlist.Rule{}, false
	}
	rule, err := allowlist.ParseRule(use.Rule)
	if named, ok := rule.Target(0); ok && named.Host != host {
		return allowlist.Rule{}, false // a URL in a model request, which has a record of its own
	}
	if use.Read && rule == rule.HostWide() {
		rule = rule.Reads()
	}
	return rule.At(allowlist.Target{Host: host, Port: use.Port}), err == nil
}

// withoutCovered drops each rule that another rule covers.
func withoutCovered(rules []allowlist.Rule) (kept []allowlist.Rule) {
	// Wider ones first: a rule that covers another has a shorter path or more methods.
	slices.SortFunc(rules, func(a, b allowlist.Rule) int {
		return cmp.Or(cmp.Compare(pathRank(a), pathRank(b)), cmp.Compare(methodRank(b), methodRank(a)))
	})
	covered := new(allowlist.List).Open(allowlist.SessionOptions{})
	for _, rule := range rules {
		if !coversAllOf(covered, rule) {
			covered.Add(allowlist.Allow, rule)
			kept = append(kept, rule)
		}
	}
	return kept
}

func pathRank(rule allowlist.Rule) int {
	if rule.IsTunnel() {
		return -1
	}
	prefix, open := strings.CutSuffix(rule.Path(), "*")
	if open {
		return 2*len(prefix) - 1
	}
	return 2 * len(prefix)
}

func methodRank(rule allowlist.Rule) int { return cmp.Or(len(rule.Methods()), 1<<16) }

// coversAllOf asks with a path that ends in a *, and a method that nobody lists, where
// rule stands for all of them.
func coversAllOf(rules *allowlist.Session, rule allowlist.Rule) bool {
	const httpsPort = 443
	target, _ := rule.Target(httpsPort)
	methods := rule.Methods()
	if methods == nil {
		methods = []string{"ANY-OTHER"}
	}
	return !slices.ContainsFunc(methods, func(method string) bool {
		q := allowlist.Query{Target: target, Method: method, Path: rule.Path(), Uninspected: rule.IsTunnel()}
		if method == allowlist.Read {
			q.Method, q.Read = "ANY-OTHER", true
		}
		return !rules.Decide(q).Decided()
	})
}

// mergeMethods writes the rules for one path as one, in the order of their hosts.
func mergeMethods(rules []allowlist.Rule) (merged []string) {
	byPlace := map[string][]allowlist.Rule{}
	for _, rule := range rules {
		place := rule.HostWide().String() + rule.Path()
		byPlace[place] = append(byPlace[place], rule)
	}
	for _, place := range slices.Sorted(maps.Keys(byPlace)) {
		var methods []string
		for _, rule := range byPlace[place] {
			methods = union(methods, rule.Methods()...)
		}
		if len(byPlace[place]) == 1 {
			merged = append(merged, byPlace[place][0].String())
		} else {
			merged = append(merged, strings.Join(methods, ",")+" "+place)
		}
	}
	return merged
}
