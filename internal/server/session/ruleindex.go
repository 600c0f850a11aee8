package session

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/server/session/lookalike"
	"github.com/sandstile/sandstile/internal/server/store"
)

// A ruleIndex finds the rules in force by id and by content. Matching requests against the rules is
// the job of [allowlist.List].
type ruleIndex struct {
	byID map[string]numberedRule
	// idsByContent can have several ids for one content, since a stored rule may equal a configured one.
	idsByContent map[ruleContent][]string
	lastNumber   int
	allowedNames *lookalike.Index
}

type numberedRule struct {
	store.Rule
	number int // in the order of adding, from 1
}

type ruleContent struct {
	sessionID string
	action    allowlist.Action
	rule      allowlist.Rule
}

func contentOf(rule store.Rule) ruleContent {
	return ruleContent{rule.SessionID, rule.Action, rule.Rule}
}

func newRuleIndex() ruleIndex {
	return ruleIndex{byID: map[string]numberedRule{}, idsByContent: map[ruleContent][]string{}, allowedNames: lookalike.NewIndex()}
}

func (x *ruleIndex) get(id string) (store.Rule, bool) {
	rule, ok := x.byID[id]
	return rule.Rule, ok
}

// find returns the rule with that content that was added first.
func (x *ruleIndex) find(content ruleContent) (store.Rule, bool) {
	if ids := x.idsByContent[content]; len(ids) > 0 {
		return x.get(ids[0])
	}
	return store.Rule{}, false
}

func (x *ruleIndex) add(rule store.Rule) {
	x.lastNumber++
	x.byID[rule.ID] = numberedRule{rule, x.lastNumber}
	content := contentOf(rule)
	x.idsByContent[content] = append(x.idsByContent[content], rule.ID)
	if name, ok := allowedName(rule); ok {
		x.allowedNames.Add(rule.SessionID, name)
	}
}

func (x *ruleIndex) remove(rule store.Rule) {
	delete(x.byID, rule.ID)
	content := contentOf(rule)
	x.idsByContent[content] = slices.DeleteFunc(x.idsByContent[content], func(id string) bool { return id == rule.ID })
	if len(x.idsByContent[content]) == 0 {
		delete(x.idsByContent, content)
	}
	if name, ok := allowedName(rule); ok {
		x.allowedNames.Remove(rule.SessionID, name)
	}
}

func (x *ruleIndex) removeSession(sessionID string) {
	for _, rule := range x.byID {
		if rule.SessionID == sessionID {
			x.remove(rule.Rule)
		}
	}
}

// allowedName returns the name in a rule that allows a host, with its wildcard but without its port.
func allowedName(rule store.Rule) (name string, ok bool) {
	if rule.Action != allowlist.Allow || rule.Rule.Tool() != "" {
		return "", false
	}
	name, _, _ = strings.Cut(rule.Rule.HostWide().String(), ":")
	return name, true
}

// diffConfigured returns the rules to add and to remove so that the index has exactly these rules
// from the configuration.
func (x *ruleIndex) diffConfigured(configured []store.Rule) (added, removed []store.Rule) {
	wanted := make(map[string]bool, len(configured))
	for _, rule := range configured {
		wanted[rule.ID] = true
		if _, exists := x.byID[rule.ID]; !exists {
			added = append(added, rule)
		}
	}
	for id, rule := range x.byID {
		if rule.Source == api.SourceConfig && !wanted[id] {
			removed = append(removed, rule.Rule)
		}
	}
	return added, removed
}

// all returns the configured rules and then the others, each in the order in which they were added.
func (x *ruleIndex) all() []store.Rule {
	rank := func(rule numberedRule) int {
		if rule.Source == api.SourceConfig {
			return rule.number - x.lastNumber
		}
		return rule.number
	}
	sorted := slices.SortedFunc(maps.Values(x.byID), func(a, b numberedRule) int { return cmp.Compare(rank(a), rank(b)) })
	rules := make([]store.Rule, len(sorted))
	for i, rule := range sorted {
		rules[i] = rule.Rule
	}
	return rules
}
