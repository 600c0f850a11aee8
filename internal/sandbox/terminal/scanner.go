package terminal

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	bell       = '\a'
	cancel     = 0x18
	substitute = 0x1a
	escape     = 0x1b
	del        = 0x7f

	// maxSequence has room for a long link. A longer sequence is read to its end, and is opaque.
	maxSequence = 4096
)

// A piece is one whole unit of a terminal's stream (ECMA-48).
type piece struct {
	kind pieceKind
	body []byte // without introducer and terminator; good until the next piece
}

type pieceKind int

const (
	text    pieceKind = iota // one character that is no control, in valid UTF-8
	control                  // one of C0, or DEL
	esc                      // ESC, intermediates, a final byte
	csi                      // ESC [
	osc                      // ESC ]
	opaque                   // any other string, like DCS and APC; it has no body
)

var replacement = []byte(string(utf8.RuneError))

// A scanner cuts a stream into pieces, which do not depend on how it was split.
// It drops C1 controls and broken sequences.
type scanner struct {
	open    pieceKind // text if no sequence is
	held    []byte    // of the open sequence or character
	tooLong bool
	ending  bool // a string has met an ESC
}

func (s *scanner) scan(p []byte, emit func(piece)) {
	for _, b := range p {
		s.step(b, emit)
	}
}

func (s *scanner) step(b byte, emit func(piece)) {
	switch s.open {
	case esc, csi:
		s.inSequence(b, emit)
	case osc, opaque:
		s.inString(b, emit)
	default:
		s.inText(b, emit)
	}
}

func (s *scanner) inText(b byte, emit func(piece)) {
	if len(s.held) > 0 && utf8.RuneStart(b) {
		emit(piece{text, replacement})
		s.begin(text)
	}
	s.held = append(s.held, b)
	if !utf8.FullRune(s.held) {
		return
	}
	switch r, n := utf8.DecodeRune(s.held); {
	case r == escape:
		s.begin(esc)
		return
	case r == utf8.RuneError && n == 1:
		emit(piece{text, replacement})
	case r < ' ' || r == del:
		emit(piece{control, s.held})
	case !unicode.IsControl(r):
		emit(piece{text, s.held})
	}
	s.begin(text)
}

func (s *scanner) inSequence(b byte, emit func(piece)) {
	first := s.open == esc && len(s.held) == 0
	switch {
	case b == escape, b == cancel, b == substitute, b > del:
		s.begin(text)
		s.inText(b, emit)
	case b < ' ', b == del: // a terminal acts on it, and goes on with the sequence
		emit(piece{control, []byte{b}})
	case first && b == '[':
		s.begin(csi)
	case first && b == ']':
		s.begin(osc)
	case first && strings.IndexByte("PX^_k", b) >= 0: // DCS, SOS, PM, APC, and the title of screen and tmux
		s.begin(opaque)
	default:
		s.hold(b)
		if b >= '@' || s.open == esc && b >= '0' {
			s.finish(emit)
		}
	}
}

func (s *scanner) inString(b byte, emit func(piece)) {
	switch {
	case s.ending && b == '\\', !s.ending && b == bell && s.open == osc:
		s.finish(emit)
	case s.ending:
		s.begin(esc)
		s.inSequence(b, emit)
	case b == escape:
		s.ending = true
	case b == cancel, b == substitute:
		s.begin(text)
	case s.open == osc:
		s.hold(b)
	}
}

func (s *scanner) begin(kind pieceKind) { *s = scanner{open: kind, held: s.held[:0]} }

func (s *scanner) hold(b byte) {
	if s.tooLong = len(s.held) == maxSequence; !s.tooLong {
		s.held = append(s.held, b)
	}
}

func (s *scanner) finish(emit func(piece)) {
	if s.tooLong {
		emit(piece{kind: opaque})
	} else {
		emit(piece{s.open, s.held})
	}
	s.begin(text)
}
