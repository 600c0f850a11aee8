package session

import (
	"cmp"
	"maps"
	"slices"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/api"
	"github.com/sandstile/sandstile/internal/server/store"
)

// A ruleBook finds the rules in force by id and by content.
type ruleBook struct {
	byID      map[string]numberedRule
	byContent map[ruleContent][]string // to ids: a stored rule may equal a configured one
	added     int
	names     allowedNames
}

type numberedRule struct {
	store.Rule
	number int // in the order of adding
}

type ruleContent struct {
	session string
	action  allowlist.Action
	rule    allowlist.Rule
}

func contentOf(rule store.Rule) ruleContent { return ruleContent{rule.Session, rule.Action, rule.Rule} }

func newRuleBook(expected int) ruleBook {
	return ruleBook{byID: make(map[string]numberedRule, expected), byContent: make(map[ruleContent][]string, expected), names: newAllowedNames()}
}

func (b *ruleBook) len() int { return len(b.byID) }

func (b *ruleBook) get(id string) (store.Rule, bool) {
	rule, ok := b.byID[id]
	return rule.Rule, ok
}

func (b *ruleBook) equal(rule store.Rule) (store.Rule, bool) {
	if ids := b.byContent[contentOf(rule)]; len(ids) > 0 {
		return b.get(ids[0])
	}
	return store.Rule{}, false
}

func (b *ruleBook) add(rule store.Rule) {
	b.added++
	b.byID[rule.ID] = numberedRule{rule, b.added}
	b.names.count(rule, 1)
	b.byContent[contentOf(rule)] = append(b.byContent[contentOf(rule)], rule.ID)
}

func (b *ruleBook) forget(rule store.Rule) {
	delete(b.byID, rule.ID)
	b.names.count(rule, -1)
	content := contentOf(rule)
	if b.byContent[content] = slices.DeleteFunc(b.byContent[content], func(id string) bool { return id == rule.ID }); len(b.byContent[content]) == 0 {
		delete(b.byContent, content)
	}
}

func (b *ruleBook) forgetSession(id string) {
	for _, rule := range b.byID {
		if rule.Session == id {
			b.forget(rule.Rule)
		}
	}
}

// differenceToConfigured says what must change for configured to be all of that source.
func (b *ruleBook) differenceToConfigured(configured []store.Rule) (added, removed []store.Rule) {
	wanted := make(map[string]bool, len(configured))
	for _, rule := range configured {
		wanted[rule.ID] = true
		if _, has := b.byID[rule.ID]; !has {
			added = append(added, rule)
		}
	}
	for id, rule := range b.byID {
		if api.RuleSource(rule.Source) == api.SourceConfig && !wanted[id] {
			removed = append(removed, rule.Rule)
		}
	}
	return added, removed
}

// all puts the configured rules first.
func (b *ruleBook) all() []store.Rule {
	rank := func(rule numberedRule) int {
		if api.RuleSource(rule.Source) == api.SourceConfig {
			return rule.number - b.added
		}
		return rule.number
	}
	numbered := slices.SortedFunc(maps.Values(b.byID), func(a, b numberedRule) int { return cmp.Compare(rank(a), rank(b)) })
	rules := make([]store.Rule, len(numbered))
	for i, rule := range numbered {
		rules[i] = rule.Rule
	}
	return rules
}
