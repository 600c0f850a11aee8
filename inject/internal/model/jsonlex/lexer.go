// Package jsonlex splits JSON into tokens in constant memory, however the input is divided into
// chunks. Unlike encoding/json, it keeps only the start of a long string, and it reports invalid
// UTF-8 and lone surrogates instead of replacing them silently. It does not check the grammar.
// Start with [Lexer].
package jsonlex

import (
	"encoding/binary"
	"encoding/json"
	"math/bits"
	"unicode/utf16"
	"unicode/utf8"
)

// A Token is one of JSON's six punctuation characters, or one of the constants below.
type Token byte

const (
	// None means that the input is used up before the end of a token.
	None Token = 0
	// String is a quoted string.
	String Token = '"'
	// Literal is any other run of bytes, such as a number, null or something invalid.
	Literal Token = 'l'
)

// A Lexer returns the tokens of the input that it is given. Call [Lexer.Feed], then [Lexer.Next]
// until that returns [None], and repeat.
type Lexer struct {
	// MaxText is how many bytes of a string or literal are kept in Text.
	MaxText int
	// OnText, if set, receives the whole content of each string and literal in pieces, with its
	// escape sequences decoded.
	OnText func([]byte)

	// Text is the start of the latest string or literal, with its escape sequences decoded.
	Text []byte
	// Size is the decoded length of the whole string or literal.
	Size int
	// Invalid is true if the string has a bad escape sequence, a control character or invalid UTF-8.
	Invalid bool
	// LoneSurrogates counts the string's unpaired surrogates. Each is decoded as U+FFFD.
	LoneSurrogates int

	// EscapeOverhead is the number of bytes by which all \u escapes so far are longer than the
	// characters that they stand for.
	EscapeOverhead int

	input      []byte
	pos        int
	unfinished Token  // the string or literal in which the input ended
	partial    []byte // the escape sequence or character in which the input ended

	surrogate    rune // the latest unpaired surrogate
	surrogateEnd int  // the value of Size just after it
	runeBuf      [utf8.UTFMax]byte
}

// Feed supplies the next chunk of input. The lexer must have used up the previous chunk.
func (l *Lexer) Feed(p []byte) { l.input, l.pos = p, 0 }

// Reset discards an unfinished token.
func (l *Lexer) Reset() { l.unfinished, l.partial = None, l.partial[:0] }

// Unfinished returns the kind of token in which the input ended, or [None].
func (l *Lexer) Unfinished() Token { return l.unfinished }

// Truncated reports whether Text holds less than the whole string or literal.
func (l *Lexer) Truncated() bool { return l.Size > len(l.Text) }

// TextIs reports whether Text equals s.
func (l *Lexer) TextIs(s string) bool { return string(l.Text) == s }

// Next returns the next token, or [None] if it needs more input.
func (l *Lexer) Next() Token {
	for l.unfinished == None {
		if l.pos == len(l.input) {
			return None
		}
		switch c := l.input[l.pos]; c {
		case ' ', '\t', '\r', '\n':
			l.pos++
		case '{', '}', '[', ']', ':', ',':
			l.pos++
			return Token(c)
		case '"':
			l.pos++
			l.begin(String)
		default:
			l.begin(Literal)
		}
	}
	if l.unfinished == String {
		return l.readString()
	}
	return l.readLiteral()
}

func (l *Lexer) begin(t Token) {
	l.unfinished, l.Text, l.Size = t, l.Text[:0], 0
	l.Invalid, l.LoneSurrogates, l.surrogate = false, 0, 0
}

func (l *Lexer) appendText(p []byte) {
	l.Size += len(p)
	if l.OnText != nil {
		l.OnText(p)
	}
	if room := l.MaxText - len(l.Text); room > 0 {
		l.Text = append(l.Text, p[:min(room, len(p))]...)
	}
}

func (l *Lexer) readLiteral() Token {
	rest := l.input[l.pos:]
	for n, c := range rest {
		switch c {
		case ' ', '\t', '\r', '\n', '{', '}', '[', ']', ':', ',', '"':
			l.appendText(rest[:n])
			l.pos += n
			l.unfinished = None
			return Literal
		}
	}
	l.appendText(rest)
	l.pos = len(l.input)
	return None
}

func (l *Lexer) readString() Token {
	if !l.finishPartial() {
		return None
	}
	for rest := l.input[l.pos:]; ; {
		n := verbatimLen(rest)
		l.appendText(rest[:n])
		rest = rest[n:]
		if len(rest) == 0 {
			break
		}
		if rest[0] == '"' {
			l.pos = len(l.input) - len(rest) + 1
			l.unfinished = None
			return String
		}
		n = l.readChar(rest)
		if n == 0 {
			l.partial = append(l.partial, rest...)
			break
		}
		rest = rest[n:]
	}
	l.pos = len(l.input)
	return None
}

// finishPartial completes the escape sequence or character in which the previous chunk ended. It
// returns false if this chunk also ends too soon.
func (l *Lexer) finishPartial() bool {
	for len(l.partial) > 0 {
		if l.pos == len(l.input) {
			return false
		}
		l.partial = append(l.partial, l.input[l.pos])
		n := l.readChar(l.partial)
		// A byte that only proves the sequence invalid is read again, since it may be the closing quote.
		if n == 0 || n == len(l.partial) {
			l.pos++
		}
		if n > 0 {
			l.partial = l.partial[:0]
		}
	}
	return true
}

// verbatimLen returns how many bytes at the start of p stand for themselves in a string.
func verbatimLen(p []byte) int {
	const ones, highBits = 0x0101010101010101, 0x8080808080808080
	n := 0
	for n < len(p) {
		if len(p)-n >= 8 {
			// This tests eight bytes at once. The lowest set bit of stops is in the first byte
			// that is outside ASCII, or is a control character, a quote or a backslash.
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

// readChar reads one escape sequence or character and returns its length, or 0 if p ends too soon.
func (l *Lexer) readChar(p []byte) int {
	if p[0] == '\\' {
		return l.readEscape(p)
	}
	if !utf8.FullRune(p) {
		return 0
	}
	_, n := utf8.DecodeRune(p)
	if n == 1 { // Valid single bytes never get here, because verbatimLen takes them.
		l.Invalid = true
	} else {
		l.appendText(p[:n])
	}
	return n
}

// shortEscapes maps the character after a backslash to the character that the sequence stands for.
var shortEscapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

func (l *Lexer) readEscape(p []byte) int {
	const unicodeEscapeLen = len(`\u0000`)
	switch {
	case len(p) < 2:
		return 0
	case shortEscapes[p[1]] != 0:
		l.appendText(shortEscapes[p[1]:][:1])
		return 2
	case p[1] != 'u':
		l.Invalid = true
		return 1
	}
	var r rune
	for n := 2; n < unicodeEscapeLen; n++ {
		if n == len(p) {
			return 0
		}
		digit, ok := hexDigit(p[n])
		if !ok {
			l.Invalid = true
			return n
		}
		r = r<<4 | digit
	}
	sizeBefore := l.Size
	l.appendUTF16(r)
	l.EscapeOverhead += unicodeEscapeLen - (l.Size - sizeBefore)
	return unicodeEscapeLen
}

func hexDigit(c byte) (rune, bool) {
	switch {
	case '0' <= c && c <= '9':
		return rune(c - '0'), true
	case 'a' <= c && c <= 'f':
		return rune(c-'a') + 10, true
	case 'A' <= c && c <= 'F':
		return rune(c-'A') + 10, true
	}
	return 0, false
}

// appendUTF16 appends a UTF-16 code unit. A surrogate is appended as U+FFFD, and that is replaced
// if the other half of the pair follows directly.
func (l *Lexer) appendUTF16(r rune) {
	const replacementLen = len(string(utf8.RuneError))
	if utf16.IsSurrogate(r) {
		if pair := utf16.DecodeRune(l.surrogate, r); pair != utf8.RuneError && l.Size == l.surrogateEnd {
			l.Size -= replacementLen
			l.Text = l.Text[:min(l.Size, len(l.Text))]
			l.LoneSurrogates--
			r = pair
		} else {
			l.surrogate, l.surrogateEnd = r, l.Size+replacementLen
			l.LoneSurrogates++
		}
	}
	l.appendText(utf8.AppendRune(l.runeBuf[:0], r))
}

// IsNumber reports whether the text of a [Literal] is a JSON number.
func IsNumber(literal []byte) bool {
	return len(literal) > 0 && (literal[0] == '-' || '0' <= literal[0] && literal[0] <= '9') && json.Valid(literal)
}
