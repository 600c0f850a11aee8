package model

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"unicode/utf16"
	"unicode/utf8"
)

// A token is one of JSON's six punctuation marks, or one of these.
type token byte

const (
	starved token = 0   // the input so far is used up
	quoted  token = '"' // a string
	word    token = 'w' // any other run of bytes, such as a number or null
)

// A lexer cuts JSON into tokens, however its bytes are split. It knows no grammar
// and keeps only the start of a token, so its memory is fixed.
type lexer struct {
	keep   int  // the most bytes of a token to keep
	weighs bool // whether to use the scale

	escapeBytes int // how much longer the \u escapes so far are than their characters

	// These describe the latest string or word.
	text    []byte // its start, with escapes decoded
	size    int    // its whole length, likewise
	invalid bool   // it has a bad escape, a bare control character or invalid UTF-8
	halves  int    // how many lone surrogates it has, each read as U+FFFD
	scale   scale

	in      []byte
	pos     int
	open    token  // the string or word that the input ended in
	partial []byte // the escape or character that the input ended in
	high    rune   // a high surrogate, which ended when size was highEnd
	highEnd int
}

// feed supplies more input, once the last is used up.
func (l *lexer) feed(p []byte) { l.in, l.pos = p, 0 }

// reset forgets an unfinished token.
func (l *lexer) reset() { l.open, l.partial = starved, l.partial[:0] }

// cut reports whether text is less than the whole token.
func (l *lexer) cut() bool { return l.size > len(l.text) }

// is reports whether the latest string or word is s.
func (l *lexer) is(s string) bool { return string(l.text) == s }

func (l *lexer) next() token {
	for l.open == starved {
		if l.pos == len(l.in) {
			return starved
		}
		switch c := l.in[l.pos]; c {
		case ' ', '\t', '\r', '\n':
			l.pos++
		case '{', '}', '[', ']', ':', ',':
			l.pos++
			return token(c)
		case '"':
			l.pos++
			l.begin(quoted)
		default:
			l.begin(word)
		}
	}
	if l.open == quoted {
		return l.readString()
	}
	return l.readWord()
}

func (l *lexer) begin(t token) {
	l.open, l.text, l.size = t, l.text[:0], 0
	l.invalid, l.halves, l.high, l.scale = false, 0, 0, scale{}
}

func (l *lexer) add(p []byte) {
	l.size += len(p)
	if l.weighs {
		l.scale.add(p)
	}
	if room := l.keep - len(l.text); room > 0 {
		l.text = append(l.text, p[:min(room, len(p))]...)
	}
}

func (l *lexer) readWord() token {
	rest := l.in[l.pos:]
	for n, c := range rest {
		switch c {
		case ' ', '\t', '\r', '\n', '{', '}', '[', ']', ':', ',', '"':
			l.add(rest[:n])
			l.pos, l.open = l.pos+n, starved
			return word
		}
	}
	l.add(rest)
	l.pos = len(l.in)
	return starved
}

func (l *lexer) readString() token {
	for len(l.partial) > 0 {
		if l.pos == len(l.in) {
			return starved
		}
		l.partial = append(l.partial, l.in[l.pos])
		n := l.readChar(l.partial)
		if n == 0 || n == len(l.partial) { // else the byte is not part of it, and may be the quote
			l.pos++
		}
		if n > 0 {
			l.partial = l.partial[:0]
		}
	}
	for rest := l.in[l.pos:]; ; {
		n := plainLen(rest)
		l.add(rest[:n])
		if rest = rest[n:]; len(rest) == 0 {
			break
		}
		if rest[0] == '"' {
			l.pos, l.open = len(l.in)-len(rest)+1, starved
			return quoted
		}
		if n = l.readChar(rest); n == 0 {
			l.partial = append(l.partial, rest...)
			break
		}
		rest = rest[n:]
	}
	l.pos = len(l.in)
	return starved
}

// plainLen returns how many bytes at the start of p stand for themselves in a string.
func plainLen(p []byte) int {
	const ones, highBits = 0x0101010101010101, 0x8080808080808080
	n := 0
	for n < len(p) {
		if len(p)-n >= 8 {
			// Eight at a time: the lowest bit of stops is in the first byte that is
			// not ASCII, a control character, a quote or a backslash.
			x := binary.LittleEndian.Uint64(p[n:])
			stops := (x | (x - ones*' ') | ((x ^ ones*'"') - ones) | ((x ^ ones*'\\') - ones)) & highBits
			if stops == 0 {
				n += 8
				continue
			}
			n += bits.TrailingZeros64(stops) / 8
		}
		if c := p[n]; c < ' ' || c == '"' || c == '\\' {
			break
		}
		r, size := utf8.DecodeRune(p[n:])
		if r == utf8.RuneError && size == 1 {
			break
		}
		n += size
	}
	return n
}

// readChar reads one escape or character and returns its length, or 0 if p ends too soon.
func (l *lexer) readChar(p []byte) int {
	if p[0] == '\\' {
		return l.readEscape(p)
	}
	if !utf8.FullRune(p) {
		return 0
	}
	_, n := utf8.DecodeRune(p)
	if n == 1 {
		l.invalid = true
	} else {
		l.add(p[:n])
	}
	return n
}

var escapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

func (l *lexer) readEscape(p []byte) int {
	switch {
	case len(p) < 2:
		return 0
	case escapes[p[1]] != 0:
		l.add(escapes[p[1]:][:1])
		return 2
	case p[1] != 'u':
		l.invalid = true
		return 1
	}
	var r rune
	for n := 2; n < len(`\u0000`); n++ {
		if n == len(p) {
			return 0
		}
		digit, ok := hexValue(p[n])
		if !ok {
			l.invalid = true
			return n
		}
		r = r<<4 | digit
	}
	size := l.size
	l.addUTF16(r)
	l.escapeBytes += len(`\u0000`) - (l.size - size)
	return len(`\u0000`)
}

func hexValue(c byte) (rune, bool) {
	if '0' <= c && c <= '9' {
		return rune(c - '0'), true
	}
	c |= 'a' - 'A'
	return rune(c-'a') + 10, 'a' <= c && c <= 'f'
}

// addUTF16 takes a surrogate for a lone one, until its other half follows.
func (l *lexer) addUTF16(r rune) {
	const replacementLen = len(string(utf8.RuneError))
	if utf16.IsSurrogate(r) {
		if pair := utf16.DecodeRune(l.high, r); pair != utf8.RuneError && l.size == l.highEnd {
			l.size -= replacementLen
			l.text = l.text[:min(l.size, len(l.text))]
			l.halves--
			r = pair
		} else {
			l.high, l.highEnd = r, l.size+replacementLen
			l.halves++
		}
	}
	var buf [utf8.UTFMax]byte
	l.add(utf8.AppendRune(buf[:0], r))
}

// isNumber reports whether p is a JSON number (RFC 8259, section 6).
func isNumber(p []byte) bool {
	p = bytes.TrimPrefix(p, []byte("-"))
	n := digitsLen(p)
	if n == 0 || n > 1 && p[0] == '0' {
		return false
	}
	if p = p[n:]; len(p) > 0 && p[0] == '.' {
		if n = digitsLen(p[1:]); n == 0 {
			return false
		}
		p = p[1+n:]
	}
	if len(p) > 1 && (p[0] == 'e' || p[0] == 'E') {
		if p = p[1:]; p[0] == '+' || p[0] == '-' {
			p = p[1:]
		}
		return len(p) > 0 && digitsLen(p) == len(p)
	}
	return len(p) == 0
}

func digitsLen(p []byte) int {
	n := 0
	for n < len(p) && '0' <= p[n] && p[n] <= '9' {
		n++
	}
	return n
}
