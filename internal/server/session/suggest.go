package session

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/server/store"
)

// unlistedMethod is a method that no rule names. Only a rule for all methods matches it.
const unlistedMethod = "ANY-OTHER"

// Suggest returns allow rules that cover what a session has used, and no other host or port. It leaves
// out whatever a deny rule covers.
func (r *Registry) Suggest(ctx context.Context, idOrName string, uses []store.RuleUse) ([]string, error) {
	session, err := r.findStored(ctx, idOrName)
	if err != nil {
		return nil, err
	}
	var denies scope = &r.list
	if s := r.lookUp(session.ID); s != nil {
		denies = s.live.Rules
	}

	wanted := map[allowlist.Rule]bool{}
	for _, use := range uses {
		rule, ok := ruleForUse(use)
		if _, shadowed := denies.Shadowing(rule); ok && !shadowed {
			wanted[rule] = true
		}
	}
	return mergeMethods(withoutRedundant(slices.Collect(maps.Keys(wanted)))), nil
}

// ruleForUse narrows the rule of a use to the use's target, and to reads if the use only read.
func ruleForUse(use store.RuleUse) (allowlist.Rule, bool) {
	host, hostErr := allowlist.ParseHost(use.Host)
	rule, ruleErr := allowlist.ParseRule(use.Rule)
	if hostErr != nil || ruleErr != nil {
		return allowlist.Rule{}, false
	}
	if target, ok := rule.Target(0); ok && target.Host != host {
		return allowlist.Rule{}, false // The rule is for a URL in a model request, which has a record of its own.
	}
	if use.Read && rule == rule.HostWide() {
		rule = rule.Reads()
	}
	return rule.At(allowlist.Target{Host: host, Port: use.Port}), true
}

// withoutRedundant drops each rule that other rules cover.
func withoutRedundant(rules []allowlist.Rule) (needed []allowlist.Rule) {
	// Wider rules are sorted first. A rule that covers another spells out less of a path, or has more methods.
	slices.SortFunc(rules, func(a, b allowlist.Rule) int {
		return cmp.Or(
			cmp.Compare(pathNarrowness(a), pathNarrowness(b)),
			cmp.Compare(methodCount(b), methodCount(a)),
			cmp.Compare(a.String(), b.String()),
		)
	})
	allowed := new(allowlist.List).Open(allowlist.SessionOptions{})
	for _, rule := range rules {
		if !covers(allowed, rule) {
			allowed.Add(allowlist.Allow, rule)
			needed = append(needed, rule)
		}
	}
	return needed
}

// pathNarrowness orders rules so that a tunnel comes first, and a path with stars before the paths that it matches.
func pathNarrowness(rule allowlist.Rule) int {
	if rule.IsTunnel() {
		return -1
	}
	literal := strings.ReplaceAll(rule.Path(), "*", "")
	if literal != rule.Path() {
		return 2*len(literal) - 1
	}
	return 2 * len(literal)
}

// methodCount returns how many methods a rule allows. A rule that names none allows them all.
func methodCount(rule allowlist.Rule) int { return cmp.Or(len(rule.Methods()), math.MaxInt) }

// covers reports whether the allowed rules match everything that rule matches. A path with a * is
// queried as it is, since it takes a star at least as wide to match that.
func covers(allowed *allowlist.Session, rule allowlist.Rule) bool {
	target, _ := rule.Target(httpsPort)
	methods := rule.Methods()
	if methods == nil {
		methods = []string{unlistedMethod}
	}
	for _, method := range methods {
		query := allowlist.Query{Target: target, Method: method, Path: rule.Path(), Uninspected: rule.IsTunnel()}
		if method == allowlist.Read {
			query.Method, query.Read = unlistedMethod, true
		}
		if !allowed.Decide(query).Decided() {
			return false
		}
	}
	return true
}

// mergeMethods returns the rules as text, sorted by host and path. It joins rules that differ only in
// their methods.
func mergeMethods(rules []allowlist.Rule) (merged []string) {
	byURL := map[string][]allowlist.Rule{}
	for _, rule := range rules {
		url := rule.HostWide().String() + rule.Path()
		byURL[url] = append(byURL[url], rule)
	}
	for _, url := range slices.Sorted(maps.Keys(byURL)) {
		if len(byURL[url]) == 1 {
			merged = append(merged, byURL[url][0].String())
			continue
		}
		var methods []string
		for _, rule := range byURL[url] {
			methods = union(methods, rule.Methods()...)
		}
		merged = append(merged, strings.Join(methods, ",")+" "+url)
	}
	return merged
}
