package session

import (
	"cmp"
	"maps"
	"slices"

	"github.com/sandstile/sandstile/allowlist"
	"github.com/sandstile/sandstile/internal/store"
)

// A ruleBook finds the rules in force by id and by content.
type ruleBook struct {
	byID      map[string]numberedRule
	byContent map[ruleContent]string // to the id of the first such rule
	added     int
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

func newRuleBook() ruleBook {
	return ruleBook{byID: map[string]numberedRule{}, byContent: map[ruleContent]string{}}
}

func (b *ruleBook) len() int { return len(b.byID) }

func (b *ruleBook) get(id string) (store.Rule, bool) {
	rule, ok := b.byID[id]
	return rule.Rule, ok
}

func (b *ruleBook) equal(rule store.Rule) (store.Rule, bool) {
	return b.get(b.byContent[contentOf(rule)])
}

// add may be given a stored rule that equals a configured one, which was added
// before it and outlasts it.
func (b *ruleBook) add(rule store.Rule) {
	b.added++
	b.byID[rule.ID] = numberedRule{rule, b.added}
	if _, taken := b.byContent[contentOf(rule)]; !taken {
		b.byContent[contentOf(rule)] = rule.ID
	}
}

func (b *ruleBook) forget(rule store.Rule) {
	delete(b.byID, rule.ID)
	if b.byContent[contentOf(rule)] == rule.ID {
		delete(b.byContent, contentOf(rule))
	}
}

func (b *ruleBook) forgetSession(id string) {
	for _, rule := range b.byID {
		if rule.Session == id {
			b.forget(rule.Rule)
		}
	}
}

func (b *ruleBook) all() []store.Rule {
	numbered := slices.SortedFunc(maps.Values(b.byID), func(a, b numberedRule) int { return cmp.Compare(a.number, b.number) })
	rules := make([]store.Rule, len(numbered))
	for i, rule := range numbered {
		rules[i] = rule.Rule
	}
	return rules
}
