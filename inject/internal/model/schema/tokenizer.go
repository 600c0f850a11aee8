package schema

import "strings"

// costPerToken is the unit of pairCosts: the table counts in sixteenths of a token.
const costPerToken = 16

// pairCosts approximates a tokenizer. It gives the cost of a byte, indexed first by the byte before
// it. A tokenizer makes few tokens of ordinary words, and many of digits, punctuation and random
// letters. docs/reference/model-requests.md compares the result with a published tokenizer.
var pairCosts = func() *[256][256]uint8 {
	var table [256][256]uint8
	for previous := range table {
		for b := range table[previous] {
			table[previous][b] = pairCost(byte(previous), byte(b))
		}
	}
	return &table
}()

// A tokenCounter estimates the tokens in one string or literal.
type tokenCounter struct {
	previous byte
	cost     int
}

func (c *tokenCounter) add(p []byte) {
	table, previous, cost := pairCosts, c.previous, c.cost
	for _, b := range p {
		cost += int(table[previous][b])
		previous = b
	}
	c.previous, c.cost = previous, cost
}

func (c *tokenCounter) tokens() int { return c.cost / costPerToken }

type byteClass int

const (
	nonAlphanumeric byteClass = iota // punctuation, white space, or a byte outside ASCII
	digit
	upperCase
	vowel
	commonConsonant
	rareConsonant
)

func classify(b byte) byteClass {
	switch {
	case '0' <= b && b <= '9':
		return digit
	case 'A' <= b && b <= 'Z':
		return upperCase
	case b < 'a' || b > 'z':
		return nonAlphanumeric
	case strings.IndexByte("aeiouy", b) >= 0:
		return vowel
	case strings.IndexByte("jkqvwxz", b) >= 0:
		return rareConsonant
	}
	return commonConsonant
}

func pairCost(previous, b byte) uint8 {
	switch before, class := classify(previous), classify(b); {
	case b >= 0xF0: // the first of four bytes in UTF-8
		return 32
	case b >= 0xE0: // the first of three
		return 18
	case b >= 0xC0: // the first of two
		return 6
	case b >= 0x80: // a continuation byte
		return 0
	case class == digit && before == digit:
		return 6
	case b == previous:
		return 2
	case b == ' ':
		return 0
	case class == nonAlphanumeric:
		return 11
	case class == upperCase && (before == upperCase || before == nonAlphanumeric):
		return 10
	case class == upperCase, class == digit:
		return 18
	case before == nonAlphanumeric:
		return 8
	case before == digit:
		return 16
	case before == rareConsonant && class == vowel, before == vowel && class == rareConsonant:
		return 4
	case before == rareConsonant, class == rareConsonant:
		return 16
	case class == commonConsonant && before != vowel:
		return 5
	}
	return 1
}
