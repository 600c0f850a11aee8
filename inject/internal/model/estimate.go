package model

import "strings"

// ContextWindow is the most input that any model is taken to read for one request.
const ContextWindow = 1 << 20

const (
	// framingTokens is what a provider may put around the text of a request, and toolTokens
	// what it may add to tell the model about its tools.
	framingTokens = 64
	toolTokens    = 8192
	// weightPerToken is the unit of weights.
	weightPerToken = 16
)

// weights says how much of a token a byte adds, given the byte before it. A tokenizer makes few
// tokens of ordinary words, and many of digits, punctuation and random letters. The manual's
// page on model requests says how close the sum comes to a published tokenizer's count.
var weights = func() *[256][256]uint8 {
	var table [256][256]uint8
	for before := range table {
		for b := range table[before] {
			table[before][b] = weightOf(byte(before), byte(b))
		}
	}
	return &table
}()

type byteKind int

const (
	other byteKind = iota // punctuation, white space, or part of a character outside ASCII
	digit
	upperCase
	vowel
	commonConsonant
	rareConsonant
)

func kindOf(b byte) byteKind {
	switch {
	case '0' <= b && b <= '9':
		return digit
	case 'A' <= b && b <= 'Z':
		return upperCase
	case b < 'a' || b > 'z':
		return other
	case strings.IndexByte("aeiouy", b) >= 0:
		return vowel
	case strings.IndexByte("jkqvwxz", b) >= 0:
		return rareConsonant
	}
	return commonConsonant
}

func weightOf(before, b byte) uint8 {
	switch was, is := kindOf(before), kindOf(b); {
	case b >= 0xF0: // the first byte of a character of four
		return 32
	case b >= 0xE0:
		return 18
	case b >= 0xC0:
		return 6
	case b >= 0x80:
		return 0
	case is == digit && was == digit:
		return 6
	case b == before:
		return 2
	case b == ' ':
		return 0
	case is == other:
		return 11
	case is == upperCase && (was == upperCase || was == other):
		return 10
	case is == upperCase, is == digit:
		return 18
	case was == other:
		return 8
	case was == digit:
		return 16
	case was == rareConsonant && is == vowel, was == vowel && is == rareConsonant:
		return 4
	case was == rareConsonant, is == rareConsonant:
		return 16
	case is == commonConsonant && was != vowel:
		return 5
	}
	return 1
}

// A scale adds up the weights of one string or word of a request.
type scale struct {
	last   byte
	weight int
}

func (s *scale) add(p []byte) {
	table, last, weight := weights, s.last, s.weight
	for _, b := range p {
		weight += int(table[last][b])
		last = b
	}
	s.last, s.weight = last, weight
}

// surplus returns how many more tokens the latest string or word has than its size suggests.
func (l *lexer) surplus() int {
	return max(0, l.scale.weight/weightPerToken-(l.size+len(`""`))/bytesPerToken)
}

// estimate completes the request once all of it has been read.
func (w *walker) estimate() {
	r := &w.found
	r.Tokens = int64(max(0, w.read-w.escapeBytes-w.mediaBytes)/bytesPerToken + w.denseTokens)
	r.MostTokens = int64(w.read) + framingTokens // no token is shorter than a byte
	if len(r.Offered) > 0 {
		r.MostTokens += toolTokens
	}
	if w.hasMedia || len(r.Fetches) > 0 || len(r.Tools) > 0 {
		r.MostTokens = max(r.MostTokens, ContextWindow)
	}
}
