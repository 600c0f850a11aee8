package inject

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/sandstile/sandstile/inject/internal/echo"
)

// fillers are what a masked value can be made of. A mask takes the first that is
// not in its value, where it could complete another copy.
const fillers = "*#!$^|"

// A mask replaces each echo of real values by text of equal length.
type mask struct {
	// The finders are made at their first use. They are behind functions for the same reason
	// as secret.reveal.
	finder, folded func() *echo.Finder
}

func newMask(secrets ...secret) *mask {
	var values []string
	for _, s := range slices.DeleteFunc(secrets, func(s secret) bool { return !s.isSet() }) {
		values = append(values, s.reveal())
	}
	return &mask{
		finder: sync.OnceValue(func() *echo.Finder { return echo.New(values...) }),
		folded: sync.OnceValue(func() *echo.Finder { return echo.NewFolded(values...) }),
	}
}

// bytes masks data in place.
func (m *mask) bytes(data []byte) { m.startingBefore(len(data), data) }

// soFar masks data that more will follow, and returns how many of its bytes may
// go on. The others must come again, in front of what follows.
func (m *mask) soFar(data []byte) (decided int) {
	decided = len(data) - m.finder().Undecided(data)
	m.startingBefore(decided, data) // a later echo could turn out part of a longer one
	return decided
}

func (m *mask) startingBefore(limit int, data []byte) {
	finder := m.finder()
	for _, span := range finder.Find(data) {
		if span.Start >= limit {
			continue
		}
		filler := fillers[max(0, strings.IndexFunc(fillers, func(r rune) bool { return !finder.CanHold(byte(r)) }))]
		for i := span.Start; i < span.End; i++ {
			data[i] = filler
		}
	}
}

func (m *mask) text(s string) string {
	data := []byte(s)
	m.bytes(data)
	return string(data)
}

// header masks the values in h. A header with an echo in its name is dropped;
// names have had their letter case changed, so any case counts.
func (m *mask) header(h http.Header) {
	for name, values := range h {
		if len(m.folded().Find([]byte(strings.ToLower(name)))) > 0 {
			delete(h, name)
			continue
		}
		for i, value := range values {
			values[i] = m.text(value)
		}
	}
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
