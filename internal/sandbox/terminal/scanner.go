package terminal

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	bellByte       = '\a'
	cancelByte     = 0x18
	substituteByte = 0x1a
	escapeByte     = 0x1b
	deleteByte     = 0x7f

	// maxSequence is large enough for a long hyperlink. A longer sequence is read to its end and
	// emitted as tokenOpaque.
	maxSequence = 4096
)

// A token is one complete character or sequence in a terminal's stream (ECMA-48).
type token struct {
	kind tokenKind
	body []byte // without introducer and terminator; valid only until the next token
}

type tokenKind int

const (
	tokenText    tokenKind = iota // one printable character in valid UTF-8
	tokenControl                  // a C0 control character, or DEL
	tokenEscape                   // ESC, intermediate bytes and a final byte
	tokenCSI                      // a control sequence: ESC [
	tokenOSC                      // an operating system command: ESC ]
	tokenOpaque                   // any other string, such as DCS or APC; without a body
)

var replacementChar = []byte(string(utf8.RuneError))

// A scanner splits a stream into tokens. The tokens do not depend on how the stream was divided into
// writes. C1 controls and malformed sequences are dropped.
type scanner struct {
	state     tokenKind // kind of the unfinished token
	buf       []byte    // bytes of the unfinished token
	tooLong   bool
	sawEscape bool // whether the last byte of a string was ESC, which may start its terminator
}

func (s *scanner) scan(p []byte, emit func(token)) {
	for _, b := range p {
		s.step(b, emit)
	}
}

func (s *scanner) step(b byte, emit func(token)) {
	switch s.state {
	case tokenEscape, tokenCSI:
		s.stepSequence(b, emit)
	case tokenOSC, tokenOpaque:
		s.stepString(b, emit)
	default:
		s.stepText(b, emit)
	}
}

func (s *scanner) stepText(b byte, emit func(token)) {
	if len(s.buf) > 0 && utf8.RuneStart(b) {
		emit(token{tokenText, replacementChar})
		s.reset(tokenText)
	}
	s.buf = append(s.buf, b)
	if !utf8.FullRune(s.buf) {
		return
	}
	switch r, n := utf8.DecodeRune(s.buf); {
	case r == escapeByte:
		s.reset(tokenEscape)
		return
	case r == utf8.RuneError && n == 1:
		emit(token{tokenText, replacementChar})
	case r < ' ' || r == deleteByte:
		emit(token{tokenControl, s.buf})
	case !unicode.IsControl(r):
		emit(token{tokenText, s.buf})
	}
	s.reset(tokenText)
}

func (s *scanner) stepSequence(b byte, emit func(token)) {
	first := s.state == tokenEscape && len(s.buf) == 0
	switch {
	case b == escapeByte, b == cancelByte, b == substituteByte, b > deleteByte:
		s.reset(tokenText)
		s.stepText(b, emit)
	case b < ' ', b == deleteByte:
		// A terminal executes a control character inside a sequence, and then continues the sequence.
		emit(token{tokenControl, []byte{b}})
	case first && b == '[':
		s.reset(tokenCSI)
	case first && b == ']':
		s.reset(tokenOSC)
	case first && strings.IndexByte("PX^_k", b) >= 0: // DCS, SOS, PM, APC, and the title sequence of screen and tmux
		s.reset(tokenOpaque)
	default:
		s.appendByte(b)
		if b >= '@' || s.state == tokenEscape && b >= '0' {
			s.finish(emit)
		}
	}
}

func (s *scanner) stepString(b byte, emit func(token)) {
	switch {
	case s.sawEscape && b == '\\', !s.sawEscape && b == bellByte && s.state == tokenOSC:
		s.finish(emit)
	case s.sawEscape:
		s.reset(tokenEscape)
		s.stepSequence(b, emit)
	case b == escapeByte:
		s.sawEscape = true
	case b == cancelByte, b == substituteByte:
		s.reset(tokenText)
	case s.state == tokenOSC:
		s.appendByte(b)
	}
}

func (s *scanner) reset(kind tokenKind) { *s = scanner{state: kind, buf: s.buf[:0]} }

func (s *scanner) appendByte(b byte) {
	s.tooLong = len(s.buf) == maxSequence
	if !s.tooLong {
		s.buf = append(s.buf, b)
	}
}

func (s *scanner) finish(emit func(token)) {
	if s.tooLong {
		emit(token{kind: tokenOpaque})
	} else {
		emit(token{s.state, s.buf})
	}
	s.reset(tokenText)
}

// A csiSequence is a parsed control sequence.
type csiSequence struct {
	markers    string // private marker before the parameters, and intermediate bytes after them
	parameters string
	final      string
}

// parseCSI parses what follows ESC [. For a malformed sequence it returns the zero value, which is
// never allowed.
func parseCSI(body string) csiSequence {
	rest, c := body[:len(body)-1], csiSequence{final: body[len(body)-1:]}
	if rest != "" && rest[0] >= '<' {
		c.markers, rest = rest[:1], rest[1:]
	}
	after := strings.TrimLeft(rest, "0123456789;:")
	if after != "" && after[0] >= '<' {
		// A private marker is valid only before the parameters.
		return csiSequence{}
	}
	c.markers, c.parameters = c.markers+after, rest[:len(rest)-len(after)]
	return c
}

// name identifies the command regardless of its parameters, as in "?h".
func (c csiSequence) name() string { return c.markers + c.final }

// number returns the sequence's single numeric parameter, or fallback if it has none or several.
func (c csiSequence) number(fallback int) int {
	if n, err := strconv.ParseUint(c.parameters, 10, 16); err == nil {
		return int(n)
	}
	return fallback
}
