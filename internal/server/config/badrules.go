package config

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// maxBadRulesShown keeps the message readable when a long file is in another format altogether.
const maxBadRulesShown = 100

// badRules collects the rules that cannot be used, so that one message can name them all.
type badRules struct {
	shown []badRule
	count int
}

type badRule struct {
	location, problem string
}

func (b *badRules) add(location string, err error) {
	b.count++
	if len(b.shown) < maxBadRulesShown {
		b.shown = append(b.shown, badRule{location, err.Error()})
	}
}

// lastClause splits a rule's error into what is particular to the rule, and the advice that ends it.
var lastClause = regexp.MustCompile(`^(.*)(?:[.;]|("):) (.*)$`)

// split returns the location with what is particular to r, and the advice that other rules may share.
func (r badRule) split() (particular, advice string) {
	parts := lastClause.FindStringSubmatch(r.problem)
	if parts == nil {
		return r.location, r.problem
	}
	return r.location + ": " + parts[1] + parts[2], parts[3]
}

// err returns nil if no rule was bad. Several rules get an indented line each. Those that need the same
// advice are listed together, and the advice follows them once.
func (b *badRules) err() error {
	switch b.count {
	case 0:
		return nil
	case 1:
		return errors.New(b.shown[0].location + ": " + b.shown[0].problem)
	}
	var advices []string
	groups := map[string][]badRule{}
	for _, rule := range b.shown {
		_, advice := rule.split()
		if groups[advice] == nil {
			advices = append(advices, advice)
		}
		groups[advice] = append(groups[advice], rule)
	}

	lines := []string{fmt.Sprintf("%d rules are wrong:", b.count)}
	for _, advice := range advices {
		group := groups[advice]
		if len(group) == 1 {
			lines = append(lines, group[0].location+": "+group[0].problem)
			continue
		}
		for _, rule := range group {
			particular, _ := rule.split()
			lines = append(lines, particular)
		}
		lines = append(lines, fmt.Sprintf("  For these %d: %s", len(group), advice))
	}
	which := "them"
	if more := b.count - len(b.shown); more > 0 {
		which = fmt.Sprintf("these and %d more,", more)
	}
	return errors.New(strings.Join(append(lines, "Correct "+which+" and try again"), "\n  "))
}
