package secrets

import (
	"slices"
	"strings"
)

// documentedExamples are parts of the example keys in the documentation of AWS, Stripe (two keys), GitHub and jwt.io.
var documentedExamples = []string{"EXAMPLE", "4eC39HqLyjWDarjt", "BQokikJOvBiI2HlW", "16C7e42F292c6912", "SflKxwRJSMeKKF2Q"}

var (
	fillerWord = compileLazily(`(?i)abcdefghijklmnopqrstuvwxyz|placeholder|changeme|redacted|password|example|replace|insert|sample|secret|dummy|token|` +
		`paste|enter|your|here|goes|fake|mock|test|real|with|key|api`)
	// nonRandomWord matches a very short word, an ordinary word with a small number, or a row of digits like 123456.
	nonRandomWord = compileLazily(`^(?:.{0,5}|(?:[A-Z]?[a-z]{1,11}|[A-Z]{1,12})\d{0,3}|0?123456(?:7|78|789|7890)?)$`)
)

// isPlaceholder reports whether a value that is shaped like a key is obviously not a real one. That is so if at least a
// quarter of it is filler, and nothing else in it looks random. Filler is a repeated character or a word like "your".
func isPlaceholder(value string) bool {
	if slices.ContainsFunc(documentedExamples, func(example string) bool { return strings.Contains(value, example) }) {
		return true
	}
	remainder, fillerBytes := []byte(value), 0
	removeFiller := func(start, end int) {
		fillerBytes += end - start
		copy(remainder[start:end], strings.Repeat(" ", end-start))
	}
	for start, end := 0, 0; start < len(value); start = end {
		for end < len(value) && value[end] == value[start] {
			end++
		}
		if end-start >= 4 && isAlphanumeric(rune(value[start])) {
			removeFiller(start, end)
		}
	}
	for _, match := range fillerWord().FindAllIndex(remainder, -1) {
		removeFiller(match[0], match[1])
	}
	words := strings.FieldsFunc(string(remainder), func(r rune) bool { return !isAlphanumeric(r) })
	looksRandom := func(word string) bool { return !nonRandomWord().MatchString(word) }
	return fillerBytes >= max(4, len(value)/4) && !slices.ContainsFunc(words, looksRandom)
}
