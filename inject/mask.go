package inject

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
)

// tokenBytes are those of a bearer token (RFC 6750, section 2.1).
const tokenBytes = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~+/="

// fillers are what a masked value can be made of. A mask takes the first that is
// not in its value, where it could complete another copy.
const fillers = "*#!$^|"

// A mask replaces real values by text of equal length.
type mask struct {
	spellings func() [][]byte // a function for the same reason as secret.reveal
	shortest  int
	longest   int
	filler    byte
	inToken   [256]bool
}

func newMask(values ...secret) *mask {
	var spellings [][]byte
	for _, value := range slices.DeleteFunc(values, func(s secret) bool { return !s.isSet() }) {
		for _, text := range spellingsOf(value.reveal()) {
			spellings = append(spellings, []byte(text))
		}
	}
	// The longest first, since one value may be a part of another.
	slices.SortStableFunc(spellings, func(a, b []byte) int { return len(b) - len(a) })

	m := &mask{
		spellings: func() [][]byte { return spellings },
		longest:   len(spellings[0]),
		shortest:  len(spellings[len(spellings)-1]),
		filler:    fillers[0],
	}
	for _, b := range append(slices.Concat(spellings...), tokenBytes...) {
		m.inToken[b] = true
	}
	if i := strings.IndexFunc(fillers, func(r rune) bool { return !m.inToken[r] }); i >= 0 {
		m.filler = fillers[i]
	}
	return m
}

// bytes masks data in place.
func (m *mask) bytes(data []byte) { m.startingBefore(len(data), data) }

// soFar masks data that more will follow, and returns how many of its bytes may
// go on. The others must come again, in front of what follows.
func (m *mask) soFar(data []byte) (decided int) {
	decided = len(data) - m.undecided(data)
	m.startingBefore(decided, data) // a later match could turn out part of a longer value
	return decided
}

func (m *mask) startingBefore(limit int, data []byte) {
	for _, spelling := range m.spellings() {
		for rest := data[:min(len(data), limit+len(spelling)-1)]; ; rest = rest[len(spelling):] {
			i := bytes.Index(rest, spelling)
			if i < 0 {
				break
			}
			rest = rest[i:]
			for j := range spelling {
				rest[j] = m.filler
			}
		}
	}
}

func (m *mask) text(s string) string {
	if len(s) < m.shortest {
		return s
	}
	data := []byte(s)
	m.bytes(data)
	return string(data)
}

// header masks the values in h. A header with the real value in its name is
// dropped; names have had their letter case changed, so any case counts.
func (m *mask) header(h http.Header) {
	for name, values := range h {
		if slices.ContainsFunc(m.spellings(), func(spelling []byte) bool {
			return len(name) >= len(spelling) && bytes.Contains(bytes.ToLower([]byte(name)), bytes.ToLower(spelling))
		}) {
			delete(h, name)
			continue
		}
		for i, value := range values {
			values[i] = m.text(value)
		}
	}
}

// undecided returns how many bytes at the end of data could be the start of the
// value. It looks only at their kind. Comparing them with the value would hold
// back less, but would let a sandbox that can get text echoed guess the value
// byte by byte from what is delayed.
func (m *mask) undecided(data []byte) int {
	n := 0
	for n < len(data) && n < m.longest-1 && m.inToken[data[len(data)-1-n]] {
		n++
	}
	return n
}

// reader returns src with the value masked, however src splits it.
func (m *mask) reader(src io.Reader) io.Reader { return &maskReader{mask: m, src: src} }

type maskReader struct {
	mask  *mask
	src   io.Reader
	held  []byte // read from src, but undecided
	ready []byte // masked, but too much for the last caller's buffer
	err   error
}

func (r *maskReader) Read(p []byte) (int, error) {
	for len(r.ready) == 0 && r.err == nil && len(p) > 0 {
		if len(p) <= len(r.held) {
			buf := make([]byte, len(r.held)+len(p))
			r.ready = buf[:r.fill(buf)]
		} else if n := r.fill(p); n > 0 {
			return n, r.err
		}
	}
	if len(r.ready) == 0 {
		return 0, r.err
	}
	n := copy(p, r.ready)
	r.ready = r.ready[n:]
	return n, nil
}

// fill reads once into buf, behind the held bytes, and returns how many bytes
// of buf may go on. If src fails, the undecided ones never do.
func (r *maskReader) fill(buf []byte) int {
	start := copy(buf, r.held)
	n, err := r.src.Read(buf[start:])
	data := buf[:start+n]
	if r.err = err; errors.Is(err, io.EOF) {
		r.mask.bytes(data)
		return len(data)
	}
	decided := r.mask.soFar(data)
	r.held = append(r.held[:0], data[decided:]...)
	return decided
}
