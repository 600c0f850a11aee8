// Package mask hides secrets in the replies that go back to a sandbox.
//
// A secret is hidden if it appears whole, without its last character, or as any 20 consecutive
// characters of its random part. Each of those is recognised as plain text, in hex and in base64,
// across the end of a wrapped line, and with any of its characters escaped as in JSON or a URL.
// The replacement has the same length as the original.
//
// Start with [Masker] in mask.go, which applies the search in finder.go to text, headers and
// streams. A sandbox can often make an origin echo text of its choice, so the package takes care
// that neither its output nor its timing lets a sandbox guess a secret one character at a time.
package mask

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
)

// fillers are the candidates for the replacement character.
const fillers = "*#!$^|"

// A Masker replaces each occurrence of its secrets. It is safe for concurrent use.
type Masker struct {
	// The finders are built on first use. The closures also keep the secrets out of the sight of
	// code that prints by reflection.
	finder          func() *finder
	lowerCaseFinder func() *finder
}

// New returns a Masker for the secrets that are not empty.
func New(secrets ...string) *Masker { return NewWithUser("", secrets...) }

// NewWithUser is like [New], for secrets that are sent as that user's password in Basic authentication.
func NewWithUser(user string, secrets ...string) *Masker {
	secrets = slices.DeleteFunc(slices.Clone(secrets), func(secret string) bool { return secret == "" })
	return &Masker{
		finder:          sync.OnceValue(func() *finder { return newFinder(user, secrets, false) }),
		lowerCaseFinder: sync.OnceValue(func() *finder { return newFinder(user, secrets, true) }),
	}
}

// IsMasked reports whether text has what a Masker leaves of a secret.
func IsMasked(text string) bool {
	return slices.ContainsFunc([]byte(fillers), func(filler byte) bool {
		return strings.Contains(text, strings.Repeat(string(filler), maxPlaceholderLength))
	})
}

// Contains reports whether data has an occurrence of a secret that is at least minLength bytes long.
func (m *Masker) Contains(data []byte, minLength int) bool {
	return slices.ContainsFunc(m.finder().find(data), func(s span) bool { return s.end-s.start >= minLength })
}

// Text returns s with the secrets masked.
func (m *Masker) Text(s string) string {
	data := []byte(s)
	m.maskAll(data)
	return string(data)
}

// Header masks the values of h in place, and deletes each header that has a secret in its name.
// Names are compared without regard to case, because net/http has canonicalised them.
func (m *Masker) Header(h http.Header) {
	for name, values := range h {
		if len(m.lowerCaseFinder().find([]byte(strings.ToLower(name)))) > 0 {
			delete(h, name)
			continue
		}
		for i, value := range values {
			values[i] = m.Text(value)
		}
	}
}

// Reader returns a reader that masks the secrets in src, however src splits them between reads.
// It delays only the trailing bytes of a read that could be the start of a secret.
func (m *Masker) Reader(src io.Reader) io.Reader { return &reader{masker: m, src: src} }

// maskAll masks complete data in place.
func (m *Masker) maskAll(data []byte) { m.maskBefore(data, len(data)) }

// maskPartial masks data that more will follow, and returns how many of its bytes are safe to pass
// on. The caller must present the remaining bytes again, in front of what follows.
func (m *Masker) maskPartial(data []byte) (safe int) {
	safe = len(data) - m.finder().undecidedSuffix(data)
	// An occurrence that starts later could still turn out to be part of a longer one.
	m.maskBefore(data, safe)
	return safe
}

// maskBefore masks the occurrences that start before limit.
func (m *Masker) maskBefore(data []byte, limit int) {
	f := m.finder()
	for _, s := range f.find(data) {
		if s.start >= limit {
			continue
		}
		filler := chooseFiller(f)
		for i := s.start; i < s.end; i++ {
			data[i] = filler
		}
	}
}

// chooseFiller prefers a character that is in no secret, because such a character cannot combine
// with its neighbours to form a new occurrence.
func chooseFiller(f *finder) byte {
	for _, filler := range []byte(fillers) {
		if !f.isTokenByte[filler] {
			return filler
		}
	}
	return fillers[0]
}

type reader struct {
	masker    *Masker
	src       io.Reader
	undecided []byte // read from src, and possibly the start of a secret
	ready     []byte // masked, but too long for the caller's last buffer
	err       error
}

func (r *reader) Read(p []byte) (int, error) {
	for len(r.ready) == 0 && r.err == nil && len(p) > 0 {
		if len(p) <= len(r.undecided) {
			buf := make([]byte, len(r.undecided)+len(p))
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

// fill copies the undecided bytes to buf, reads once after them, and returns how many bytes of buf
// are safe to pass on. If src fails, the undecided bytes are never passed on.
func (r *reader) fill(buf []byte) int {
	start := copy(buf, r.undecided)
	n, err := r.src.Read(buf[start:])
	r.err = err
	data := buf[:start+n]
	if errors.Is(err, io.EOF) {
		r.masker.maskAll(data)
		return len(data)
	}
	safe := r.masker.maskPartial(data)
	r.undecided = append(r.undecided[:0], data[safe:]...)
	return safe
}
