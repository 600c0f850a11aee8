package mask

import (
	"encoding/base64"
	"encoding/hex"
	"strings"
)

const (
	// minRun is how many consecutive characters of a secret count as an occurrence.
	minRun = 20
	// minRandom is how many of those must lie after the public prefix. It is less than minRun
	// because the random part may happen to start like a word, and it is still too many to guess.
	minRandom = 12
	// maxPlaceholderLength is the length up to which a secret is searched for only whole and not
	// encoded. The other forms of so short a value would be found in unrelated text.
	maxPlaceholderLength = 8
)

// A pattern is a secret in one encoding. A substring of text is an occurrence if it has at least
// window bytes from the offset countFrom on.
type pattern struct {
	text       string
	window     int
	countFrom  int
	randomFrom int // offset of the part that nobody can guess; at least countFrom
}

// patternsFor returns the secret in every encoding that is searched for, starting with the secret itself.
func patternsFor(secret string) []pattern {
	if len(secret) <= maxPlaceholderLength {
		return []pattern{{text: secret, window: len(secret)}}
	}
	publicLength, end := randomPart(secret)
	secret = secret[:end]
	// The run that ends just before the last character always counts, so that a secret is found
	// even without that character.
	run := min(minRun, len(secret)-1)
	latestStart := len(secret) - 1 - run
	randomFrom := min(publicLength, latestStart)
	countFrom := min(max(0, publicLength-(minRun-minRandom)), latestStart)

	formEncoded := strings.ReplaceAll(secret, " ", "+")
	hexEncoded := hex.EncodeToString([]byte(secret))
	patterns := []pattern{
		{text: secret, window: run, countFrom: countFrom, randomFrom: randomFrom},
		{text: formEncoded, window: run, countFrom: countFrom, randomFrom: randomFrom},
		{text: hexEncoded, window: 2 * run, countFrom: 2 * randomFrom, randomFrom: 2 * randomFrom},
		{text: strings.ToUpper(hexEncoded), window: 2 * run, countFrom: 2 * randomFrom, randomFrom: 2 * randomFrom},
	}
	// In base64, a secret may start at any of the three bytes of a group. The characters at its
	// edges also depend on the neighbouring bytes, so the pattern leaves them out.
	for padding := range 3 {
		firstWholeChar := func(offset int) int { return ((padding+offset)*8 + 5) / 6 }
		start, end := firstWholeChar(0), (padding+len(secret))*8/6
		from := firstWholeChar(randomFrom) - start
		for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
			text := encoding.EncodeToString(append(make([]byte, padding), secret...))[start:end]
			patterns = append(patterns, pattern{text: text, window: (run*8 - 4) / 6, countFrom: from, randomFrom: from})
		}
	}
	return patterns
}

// basicPattern returns the secret as Basic authentication encodes it. Unlike the patterns for any base64,
// it covers the characters at the edges, and a short secret too. The secret is random from randomFrom on.
func basicPattern(user, secret string, randomFrom int) pattern {
	text := base64.StdEncoding.EncodeToString([]byte(user + ":" + secret))
	from := (len(user) + len(":") + randomFrom) * 8 / 6
	return pattern{text: text, window: len(text) - from, countFrom: from, randomFrom: from}
}

// match aligns data[at] with p.text[offset]. It returns the span around that position in which the
// two agree, and whether the span is long enough to be an occurrence.
func (p *pattern) match(data []byte, at, offset int) (span, bool) {
	left, right := 0, 0
	for left < min(at, offset) && data[at-left-1] == p.text[offset-left-1] {
		left++
	}
	for right < min(len(data)-at, len(p.text)-offset) && data[at+right] == p.text[offset+right] {
		right++
	}
	counted := offset + right - max(offset-left, p.countFrom)
	return span{at - left, at + right}, counted >= p.window
}
