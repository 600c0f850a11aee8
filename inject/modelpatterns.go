package inject

import (
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sandstile/sandstile/inject/internal/model"
)

const (
	maxModelPatterns = 100
	// maxWholeName is the length of the longest name that cannot be the start of a longer one, which was cut.
	maxWholeName = model.MaxModelLength - utf8.UTFMax
	// modelWildcard is what * stands for. It stops where a gateway could read on into another model or
	// a feature, as in "a,b", "a@preset/b" and "a:online". A colon before a digit is part of a version.
	modelWildcard = `(?:[\w.@-]|:\d)*`
)

var (
	validModelPattern = regexp.MustCompile(`^[\w.@:/~+\[\]*-]+$`)
	// providerPrefix matches what gateways and clouds put before a model's own name. It knows only the
	// providers themselves, because any other publisher could give its model the same name.
	providerPrefix = regexp.MustCompile(`^(?:(?:anthropic|openai|google|gemini|azure|azure_ai|bedrock|vertex_ai|openrouter|publishers|models)/)*` +
		`(?:arn:aws[a-z-]*:bedrock:[a-z0-9-]*:\d*:(?:foundation-model|inference-profile)/)?` +
		`(?:(?:[a-z-]{2,6}\.)?(?:anthropic|openai)\.)?`)
)

// ModelPatterns says which models may be used. The zero value sets no limit.
//
// A pattern must match a model's whole ID, or all that follows a provider's prefix such as "anthropic/",
// "models/", "us.anthropic." or that of a Bedrock ARN. A * stands for any letters, digits, dots, hyphens,
// underscores and @, and for a colon that a digit follows.
type ModelPatterns struct {
	isSet    bool
	patterns []string
	compiled *regexp.Regexp // nil if no model is allowed
}

// ParseModelPatterns parses patterns such as "claude-sonnet-*". Nil sets no limit, and an empty list is an
// error. After an error, the result allows no model.
func ParseModelPatterns(patterns []string) (ModelPatterns, error) {
	none := ModelPatterns{isSet: true}
	switch {
	case patterns == nil:
		return ModelPatterns{}, nil
	case len(patterns) == 0:
		return none, errors.New(`the list is empty: name a model, like "claude-sonnet-*", or leave the list out to allow all`)
	case len(patterns) > maxModelPatterns:
		return none, fmt.Errorf("the list has more than %d patterns: use * to cover several models with one", maxModelPatterns)
	}
	var alternatives []string
	for _, pattern := range patterns {
		if !validModelPattern.MatchString(pattern) || len(pattern) > maxWholeName {
			return none, fmt.Errorf(`%+.80q is no pattern for a model: write one name, like "claude-sonnet-*", with 1 to %d letters, digits and characters of *._-@:/~+[]`,
				pattern, maxWholeName)
		}
		alternatives = append(alternatives, strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, modelWildcard))
	}
	compiled, err := regexp.Compile("^(?:" + strings.Join(alternatives, "|") + ")$")
	return ModelPatterns{isSet: true, patterns: slices.Clone(patterns), compiled: compiled}, err
}

// Allows reports whether the model with that ID may be used. An empty ID stands for an unknown model,
// which only the zero value allows.
func (p ModelPatterns) Allows(id string) bool {
	switch {
	case !p.isSet:
		return true
	case p.compiled == nil, id == "", len(id) > maxWholeName:
		return false
	}
	return p.compiled.MatchString(id) || p.compiled.MatchString(id[len(providerPrefix.FindString(id)):])
}

// Covers reports whether p is known to allow every model that other does.
func (p ModelPatterns) Covers(other ModelPatterns) bool {
	if !other.isSet {
		return !p.isSet
	}
	// Only a * can match text that nobody could have written into a pattern.
	anything := "_" + rand.Text()
	return !slices.ContainsFunc(other.patterns, func(pattern string) bool { return !p.Allows(strings.ReplaceAll(pattern, "*", anything)) })
}

// String returns the patterns, separated by commas.
func (p ModelPatterns) String() string { return strings.Join(p.patterns, ", ") }
