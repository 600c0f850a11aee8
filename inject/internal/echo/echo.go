// Package echo finds secret values in text: whole, without their last character, or as any 20
// consecutive characters of their secret part. It finds each of those as it is, in hex and in
// base64, also across the end of a wrapped line, and with any of its characters escaped as in
// JSON or a URL.
package echo

import (
	"bytes"
	"slices"
	"strings"
)

// tokenBytes are those of a bearer token (RFC 6750, section 2.1), and those that start an escape.
const tokenBytes = `ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~+/=%\`

// A Span is where a text has an echo. It takes in all that agrees with the value on either side.
type Span struct{ Start, End int }

// A Finder looks for a few values. It holds them, so it must not be printed.
type Finder struct {
	indexes []*index
	anchors []anchor
	inToken [256]bool
	folded  bool

	shortest, longest int // of an echo with no escapes
}

// An anchor is a piece of a spelling that is in each of its echoes which an index may miss.
type anchor struct {
	place
	piece []byte
}

// New returns a Finder for values, none of which is empty.
func New(values ...string) *Finder { return newFinder(values, false) }

// NewFolded returns a Finder for text that has been put in lower case.
func NewFolded(values ...string) *Finder { return newFinder(values, true) }

func newFinder(values []string, folded bool) *Finder {
	f := &Finder{shortest: minRun, folded: folded}
	for _, b := range []byte(tokenBytes + strings.Join(values, "")) {
		f.inToken[b] = true
	}
	var seen []spelling
	var narrow, wide []*spelling
	for _, value := range values {
		for _, s := range spellingsOf(value) {
			if folded {
				s.text = strings.ToLower(s.text)
			}
			if slices.Contains(seen, s) {
				continue
			}
			seen = append(seen, s)
			f.shortest, f.longest = min(f.shortest, s.window), max(f.longest, len(s.text))
			switch {
			case s.window < minRun: // it has so few windows that they overlap
				f.addAnchor(&s, len(s.text)-s.window, s.from+s.window)
			case s.window < 2*minRun:
				narrow = append(narrow, &s)
			default: // hex, of which eight bytes could be guessed
				wide = append(wide, &s)
			}
			if s.from < s.secret {
				f.addAnchor(&s, s.secret, s.secret+minSecret)
			}
		}
	}
	f.indexes = []*index{newIndex(8, minRun, narrow), newIndex(16, 2*minRun, wide)}
	return f
}

func (f *Finder) addAnchor(s *spelling, start, end int) {
	f.anchors = append(f.anchors, anchor{place{s, start}, []byte(s.text[start:end])})
}

// Find returns the echoes in data. They are in no order, and may overlap.
func (f *Finder) Find(data []byte) []Span {
	found := f.findPlain(nil, data)
	for _, e := range escapings {
		found = f.findEscaped(found, data, e)
	}
	found = f.findWrapped(found, data)
	for i := range found { // one that starts like the n of a \n must take all of that escape
		found[i].Start = len(bytes.TrimRight(data[:found[i].Start], `\`))
	}
	return found
}

func (f *Finder) findPlain(found []Span, data []byte) []Span {
	if len(data) < f.shortest {
		return found
	}
	for _, x := range f.indexes {
		found = x.find(found, data)
	}
	for _, a := range f.anchors {
		for at := 0; ; at++ {
			skip := bytes.Index(data[at:], a.piece)
			if skip < 0 {
				break
			}
			at += skip
			if span, ok := a.spelling.match(data, at, a.offset); ok {
				found = append(found, span)
			}
		}
	}
	return found
}

// CanHold reports whether an echo can have the byte b in it.
func (f *Finder) CanHold(b byte) bool { return f.inToken[b] }

// Undecided returns how many bytes at the end of data could be the start of an echo. It looks only
// at their kind. Comparing them with a value would give fewer, but would let a sandbox that can
// get text echoed guess the value byte by byte from what is delayed.
func (f *Finder) Undecided(data []byte) int {
	n, limit, escapes := 0, f.longest-1, 0
	for ; n < min(len(data), limit) && f.inToken[data[len(data)-1-n]]; n++ {
		for _, e := range escapings {
			if data[len(data)-1-n] == e.lead && escapes < f.longest {
				limit, escapes = limit+e.longest-1, escapes+1
			}
		}
	}
	return n
}
