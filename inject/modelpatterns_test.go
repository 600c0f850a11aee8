package inject_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/sandstile/sandstile/inject"
	"github.com/sandstile/sandstile/internal/testutil/assert"
)

func parseModels(t *testing.T, patterns string) inject.ModelPatterns {
	if patterns == "" {
		return inject.ModelPatterns{}
	}
	return assert.Must(inject.ParseModelPatterns(strings.Fields(patterns)))(t)
}

func TestModelPatternsMatchEachProvidersIDsAndNothingAttached(t *testing.T) {
	const bedrock = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
	for _, test := range []struct {
		patterns         string
		allowed, refused []string
	}{
		{
			"claude-sonnet-*",
			[]string{
				"claude-sonnet-4-5", "claude-sonnet-4-5@20250929", "anthropic/claude-sonnet-4.5", bedrock, "bedrock/" + bedrock,
				"anthropic.claude-sonnet-4-6", "openrouter/anthropic/claude-sonnet-4.5", "arn:aws:bedrock:us-east-1:123456789012:inference-profile/" + bedrock,
			},
			[]string{
				"", "claude-opus-4-1", "Claude-Sonnet-4", "my-claude-sonnet-4", "stranger/claude-sonnet-4", "@preset/claude-sonnet-4",
				"claude-sonnet-4,claude-opus-4", "claude-sonnet-4 claude-opus-4", "anthropic/claude-sonnet-4.5:online", "claude-sonnet-4@preset/opus",
				"claude-sonnet-4/../claude-opus-4", "claude-sonnet-4\n", "claude-sonnet-" + strings.Repeat("4", 183),
				"arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/claude-sonnet-4",
			},
		},
		{"gemini-2.5-pro gpt-5", []string{"models/gemini-2.5-pro", "openai/gpt-5"}, []string{"gemini-2x5-pro", "gpt-5-pro"}},
		{"us.anthropic.*", []string{bedrock}, []string{"eu" + bedrock[2:], "claude-sonnet-4"}},
		{"*:online meta-llama/*", []string{"anthropic/claude-sonnet-4.5:online", "meta-llama/llama-4"}, []string{"llama-4", "meta-llama/llama-4:free"}},
		{"*", []string{"any"}, []string{"", "a,b"}},
		{"", []string{"", "a,b"}, nil},
	} {
		patterns := parseModels(t, test.patterns)
		for _, id := range slices.Concat(test.allowed, test.refused) {
			if got := patterns.Allows(id); got != slices.Contains(test.allowed, id) {
				t.Errorf("%q allows %q: %t", test.patterns, id, got)
			}
		}
	}
}

func TestInvalidModelPatternsAllowNothing(t *testing.T) {
	for want, list := range map[string][]string{
		"the list is empty":   {},
		`"" is no pattern`:    {"a", ""},
		`"a,b" is no pattern`: {"a,b"},
		"more than 100":       slices.Repeat([]string{"a"}, 101),
	} {
		patterns, err := inject.ParseModelPatterns(list)
		assert.ErrorContains(t, err, want)
		if patterns.Allows("a") {
			t.Errorf("%q allows a model", list)
		}
	}
}

func TestModelPatternsCoverOnlyNarrowerOnes(t *testing.T) {
	for _, pair := range [][2]string{{"", "*"}, {"claude-*", "claude-sonnet-* claude-haiku-4"}, {"a b", "b"}, {"a*", "a"}} {
		wide, narrow := parseModels(t, pair[0]), parseModels(t, pair[1])
		if !wide.Covers(narrow) || !wide.Covers(wide) || narrow.Covers(wide) {
			t.Errorf("%q is not taken to be wider than %q", pair[0], pair[1])
		}
	}
}
