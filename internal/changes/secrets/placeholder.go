package secrets

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// examples are parts of the keys that documentation prints: AWS's, Stripe's two, GitHub's and jwt.io's.
var examples = []string{"EXAMPLE", "4eC39HqLyjWDarjt", "BQokikJOvBiI2HlW", "16C7e42F292c6912", "SflKxwRJSMeKKF2Q"}

var (
	fillerWords = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)abcdefghijklmnopqrstuvwxyz|placeholder|changeme|redacted|password|example|replace|insert|sample|secret|dummy|token|` +
			`paste|enter|your|here|goes|fake|mock|test|real|with|key|api`)
	})
	plainWord = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(?:.{0,5}|(?:[A-Z]?[a-z]{1,11}|[A-Z]{1,12})\d{0,3}|0?123456(?:7|78|789|7890)?)$`)
	})
)

// isPlaceholder reports whether a value with a key's shape is plainly none. Filler is one character
// over and over, or a word like "your". There must be much of it, and nothing random beside it.
func isPlaceholder(value string) bool {
	if slices.ContainsFunc(examples, func(part string) bool { return strings.Contains(value, part) }) {
		return true
	}
	rest, filler := []byte(value), 0
	blank := func(start, end int) {
		filler += end - start
		copy(rest[start:end], strings.Repeat(" ", end-start))
	}
	for start, end := 0, 0; start < len(value); start = end {
		for end < len(value) && value[end] == value[start] {
			end++
		}
		if end-start >= 4 && isAlphanumeric(rune(value[start])) {
			blank(start, end)
		}
	}
	for _, at := range fillerWords().FindAllIndex(rest, -1) {
		blank(at[0], at[1])
	}
	words := strings.FieldsFunc(string(rest), func(r rune) bool { return !isAlphanumeric(r) })
	return filler >= max(4, len(value)/4) && !slices.ContainsFunc(words, func(word string) bool { return !plainWord().MatchString(word) })
}

func isAlphanumeric(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
}
