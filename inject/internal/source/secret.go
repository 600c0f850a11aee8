package source

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
)

// StandInPrefix starts every stand-in. A value with this prefix is never a real credential.
const StandInPrefix = "sandstile_"

// standIn matches the start of a stand-in, before which a profile may put its provider's prefix, such as gho_.
var standIn = regexp.MustCompile(`^([a-z]+_)?` + StandInPrefix)

const redacted = "[redacted]"

// maxSecretSize is more than servers accept in a header. It bounds the memory that masking needs.
const maxSecretSize = 64 << 10

// A Secret is a real credential. It prints as [redacted]. The value is held in a closure, so
// code that prints by reflection shows only an address.
type Secret struct {
	value func() string
}

// newSecret trims the white space around raw and checks that the rest can be sent in a header.
func newSecret(raw string) (Secret, error) {
	value := strings.TrimSpace(raw)
	switch {
	case value == "":
		return Secret{}, errors.New("is empty")
	case len(value) > maxSecretSize:
		return Secret{}, fmt.Errorf("holds more than %d KiB, which is no token", maxSecretSize>>10)
	case standIn.MatchString(value):
		return Secret{}, errors.New("holds a stand-in, not a real credential; was this shell set up by `sandstile env`?")
	case strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r > '~' }):
		return Secret{}, errors.New("must hold the credential alone: one line of printable ASCII")
	}
	return Secret{value: func() string { return value }}, nil
}

// Reveal returns the real value, or "" for the zero Secret.
func (s Secret) Reveal() string {
	if s.value == nil {
		return ""
	}
	return s.value()
}

func (s Secret) equal(other Secret) bool { return s.Reveal() == other.Reveal() }

// isTruncationOf reports whether s is other with its end missing.
func (s Secret) isTruncationOf(other Secret) bool {
	return !s.equal(other) && strings.HasPrefix(other.Reveal(), s.Reveal())
}

// String returns "[redacted]".
func (Secret) String() string { return redacted }

// Format prints "[redacted]" for every verb.
func (Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, redacted) }

// MarshalText returns "[redacted]".
func (Secret) MarshalText() ([]byte, error) { return []byte(redacted), nil }
