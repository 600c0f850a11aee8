package mask

import (
	"bytes"
	"slices"
	"strings"
)

// tokenBytes are the characters of a bearer token (RFC 6750, section 2.1), and the two characters
// that start an escape sequence.
const tokenBytes = `ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~+/=%\`

// A span is the position of one occurrence. It extends in both directions for as long as the text
// agrees with the secret.
type span struct{ start, end int }

// A finder searches text for a few secrets. It holds them in the clear, so it must not be printed.
type finder struct {
	indexes []*index
	anchors []anchor
	// isTokenByte is true for each byte that an occurrence can contain.
	isTokenByte [256]bool
	// lowerCase is true if the text to search has been converted to lower case.
	lowerCase bool
	// minLength and maxLength bound the length of an occurrence that has no escape sequences.
	minLength, maxLength int
}

// An anchor covers the occurrences of a pattern that an index can miss. Each of them contains the
// anchor's text, which is searched for directly.
type anchor struct {
	position
	text []byte
}

func newFinder(user string, secrets []string, lowerCase bool) *finder {
	f := &finder{minLength: minRun, lowerCase: lowerCase}
	for _, b := range []byte(tokenBytes + strings.Join(secrets, "")) {
		f.isTokenByte[b] = true
	}
	var seen []pattern
	var narrow, wide []*pattern
	for _, secret := range secrets {
		patterns := patternsFor(secret)
		if user != "" {
			patterns = append(patterns, basicPattern(user, secret, patterns[0].randomFrom))
		}
		for _, p := range patterns {
			if lowerCase {
				p.text = strings.ToLower(p.text)
			}
			if slices.Contains(seen, p) {
				continue
			}
			seen = append(seen, p)
			f.minLength = min(f.minLength, p.window)
			f.maxLength = max(f.maxLength, len(p.text))
			switch {
			case p.window < minRun: // The pattern is so short that all its windows overlap.
				f.addAnchor(&p, len(p.text)-p.window, p.countFrom+p.window)
			case p.window < 2*minRun:
				narrow = append(narrow, &p)
			default: // The pattern is in hex, where a chunk of eight bytes could be guessed.
				wide = append(wide, &p)
			}
			if p.countFrom < p.randomFrom {
				f.addAnchor(&p, p.randomFrom, p.randomFrom+minRandom)
			}
		}
	}
	f.indexes = []*index{newIndex(8, minRun, narrow), newIndex(16, 2*minRun, wide)}
	return f
}

func (f *finder) addAnchor(p *pattern, start, end int) {
	f.anchors = append(f.anchors, anchor{position{p, start}, []byte(p.text[start:end])})
}

// find returns the occurrences in data. They are not sorted, and they may overlap.
func (f *finder) find(data []byte) []span {
	found := f.appendLiteral(nil, data)
	for _, style := range escapeStyles {
		found = f.appendEscaped(found, data, style)
	}
	found = f.appendWrapped(found, data)
	// An occurrence that starts at the n of \n must include the backslash, or masking would leave
	// an invalid escape sequence.
	for i := range found {
		found[i].start = len(bytes.TrimRight(data[:found[i].start], `\`))
	}
	return found
}

// appendLiteral appends the occurrences that have neither escape sequences nor line breaks.
func (f *finder) appendLiteral(found []span, data []byte) []span {
	if len(data) < f.minLength {
		return found
	}
	for _, x := range f.indexes {
		found = x.appendMatches(found, data)
	}
	for _, a := range f.anchors {
		for at := 0; ; at++ {
			skip := bytes.Index(data[at:], a.text)
			if skip < 0 {
				break
			}
			at += skip
			if s, ok := a.pattern.match(data, at, a.offset); ok {
				found = append(found, s)
			}
		}
	}
	return found
}

// undecidedSuffix returns how many bytes at the end of data could be the start of an occurrence.
// It looks only at whether they are token bytes. Comparing them with a secret would delay fewer
// bytes, but a sandbox could then guess the secret byte by byte from what is delayed.
func (f *finder) undecidedSuffix(data []byte) int {
	n, limit, escapes := 0, f.maxLength-1, 0
	for ; n < min(len(data), limit); n++ {
		b := data[len(data)-1-n]
		if !f.isTokenByte[b] {
			break
		}
		// Each escape sequence can make an occurrence longer.
		for _, style := range escapeStyles {
			if b == style.prefix && escapes < f.maxLength {
				limit += style.maxLength - 1
				escapes++
			}
		}
	}
	return n
}
