package secrets

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sandstile/sandstile/inject"
)

// A matcher applies the rules that suit one file to windows of its text.
type matcher struct {
	rules      *ruleSet
	fileName   string
	useGuesses bool
	tokensOnly bool // use no rules, and find only what FindToken does
}

func newMatcher(fileName string, scope Scope) matcher {
	rules := loadRules()
	isDependency := fileName != "" && anyMatches(rules.Allowlist.Paths, fileName)
	return matcher{
		rules:      rules,
		fileName:   fileName,
		useGuesses: scope == WithGuesses && !isDependency,
		tokensOnly: scope == KnownKinds && isDependency,
	}
}

func (m matcher) usesRule(r *rule) bool {
	if m.tokensOnly || r.isGuess && !m.useGuesses {
		return false
	}
	return r.Path.source == "" || r.Path.compiled().MatchString(m.fileName)
}

func (m matcher) find(text string) []hit {
	return mergeHits(slices.Concat(findTokens(text), m.findByRules(text), m.findInBase64(text)))
}

// findByRules runs each rule only near its keywords, because most of the regular expressions are slow.
func (m matcher) findByRules(text string) []hit {
	if m.tokensOnly {
		return nil
	}
	var hits []hit
	for i, regions := range m.keywordRegions(text) {
		if r := &m.rules.Rules[i]; len(regions) > 0 && m.usesRule(r) {
			for _, region := range regions {
				hits = append(hits, m.applyRule(r, text, region)...)
			}
		}
	}
	return hits
}

// keywordRegions returns, by the index of each rule, the parts of text that surround its keywords.
func (m matcher) keywordRegions(text string) [][]span {
	// Only ASCII is lowered, so that all offsets stay the same.
	lower := []byte(text)
	for i, b := range lower {
		if 'A' <= b && b <= 'Z' {
			lower[i] += 'a' - 'A'
		}
	}
	regionsByRule := make([][]span, len(m.rules.Rules))
	for i := range len(lower) - 1 {
		prefix := keywordPrefix(lower[i], lower[i+1])
		if !m.rules.isKeywordPrefix[prefix] {
			continue
		}
		for _, k := range m.rules.keywords[prefix] {
			if len(lower)-i < len(k.text) || string(lower[i:i+len(k.text)]) != k.text {
				continue
			}
			region := surroundings(text, i, m.rules.Rules[k.rule].spansLines)
			regions := regionsByRule[k.rule]
			if last := len(regions) - 1; last >= 0 && region.start < regions[last].end {
				regions[last].end = max(regions[last].end, region.end)
			} else {
				regionsByRule[k.rule] = append(regions, region)
			}
		}
	}
	return regionsByRule
}

// surroundings returns the part of text that a rule needs for a keyword at offset. Unless the rule spans lines, that
// is the keyword's line, and also the next line if an assignment continues there.
func surroundings(text string, offset int, spansLines bool) span {
	limit := span{max(0, offset-lookBehind), min(len(text), offset+lookAhead)}
	if spansLines {
		if strings.HasPrefix(text[offset:], "-----") { // A private key can be longer than lookAhead.
			limit.end = min(len(text), offset+searchOverlap)
		}
		return limit
	}
	start := limit.start + strings.LastIndexByte(text[limit.start:offset], '\n') + 1
	end := offset
	for line := range strings.Lines(text[offset:limit.end]) {
		end += len(line)
		line = strings.TrimSpace(line)
		if !strings.HasSuffix(line, "=") && !strings.HasSuffix(line, ":") {
			break
		}
	}
	return span{start, end}
}

// applyRule returns the hits of one rule in a region of text.
func (m matcher) applyRule(r *rule, text string, region span) []hit {
	text = text[region.start:region.end]
	if r.ID == genericKeyRule && !hasLongWord(text) {
		return nil
	}
	var hits []hit
	for _, groups := range r.Regex.compiled().FindAllStringSubmatchIndex(text, -1) {
		// The secret is the first group that is not empty, or else the whole match.
		start, end := groups[0], groups[1]
		for group := max(1, r.SecretGroup); 2*group < len(groups); group++ {
			if groups[2*group] < groups[2*group+1] {
				start, end = groups[2*group], groups[2*group+1]
				break
			}
		}
		line := surroundings(text, start, false)
		if m.isSecret(r, text[start:end], text[groups[0]:groups[1]], text[line.start:line.end]) {
			hits = append(hits, hit{span: span{region.start + start, region.start + end}, kind: r.kind(), rule: r.ID})
		}
	}
	return hits
}

// isSecret filters out a rule's false positives. Value is the supposed secret, and match is all that the rule has matched.
func (m matcher) isSecret(r *rule, value, match, line string) bool {
	switch {
	case r.Entropy > 0 && entropy(value) <= r.Entropy,
		strings.Contains(value, inject.StandInPrefix),
		r.ID == privateKeyRule && !hasKeyData(value),
		r.ID == genericKeyRule && fieldAccess().MatchString(value),
		r.ID != privateKeyRule && (isPlaceholder(value) || anyMatches(m.rules.Allowlist.Regexes, value)):
		return false
	}
	return !slices.ContainsFunc(r.Allowlists, func(a allowlist) bool { return a.allows(m.fileName, value, match, line) })
}

// fieldAccess matches code such as options2.apiKey.
var fieldAccess = compileLazily(`^[A-Za-z_]{1,20}\d{0,3}(?:\.[A-Za-z_]{1,30}\d{0,3})+$`)

// hasLongWord reports whether text has ten characters in a row that are not all letters. The generic rule
// needs such a word and is slow, so this check lets it skip most lines of code.
func hasLongWord(text string) bool {
	isSeparator := func(r rune) bool { return !isAlphanumeric(r) && !strings.ContainsRune("_.=+/-", r) }
	for word := range strings.FieldsFuncSeq(text, isSeparator) {
		if len(word) >= 10 && strings.ContainsAny(word, "0123456789=+/") {
			return true
		}
	}
	return false
}

// hasKeyData tells a private key from code that only mentions a key's first and last lines.
func hasKeyData(text string) bool {
	for run := range base64Runs(text) {
		if run.len() >= 40 && !isPlaceholder(text[run.start:run.end]) {
			return true
		}
	}
	return false
}

// findInBase64 finds the known kinds of secret in encoded text, such as the private key in a kubeconfig.
// A hit covers the whole run of base64.
func (m matcher) findInBase64(text string) []hit {
	const minLength = 26
	m.useGuesses = false
	var hits []hit
	for run := range base64Runs(text) {
		if run.len() < minLength {
			continue
		}
		decoded := decodeBase64(text[run.start:run.end])
		if !utf8.Valid(decoded) {
			continue
		}
		if inner := append(findTokens(string(decoded)), m.findByRules(string(decoded))...); len(inner) > 0 {
			hits = append(hits, hit{span: run, kind: inner[0].kind, rule: inner[0].rule})
		}
	}
	return hits
}
