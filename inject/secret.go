package inject

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"
)

const redacted = "[redacted]"

// maxSecretSize is more than servers take in a header. It bounds the memory that a mask needs.
const maxSecretSize = 64 << 10

// A secret is a real credential. It prints as [redacted], and since it sits
// behind a function, printing by reflection shows only an address.
type secret struct {
	reveal func() string
}

// newSecret trims the space around raw. Its errors never repeat the input.
func newSecret(raw string) (secret, error) {
	value := strings.TrimSpace(raw)
	switch {
	case value == "":
		return secret{}, errors.New("is empty")
	case len(value) > maxSecretSize:
		return secret{}, fmt.Errorf("holds more than %d KiB, which is no token", maxSecretSize>>10)
	case strings.HasPrefix(value, StandInPrefix):
		return secret{}, errors.New("holds a stand-in, not a real credential; was this shell set up by `sandstile env`?")
	case strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r > '~' }):
		return secret{}, errors.New("must hold the credential alone: one line of printable ASCII")
	}
	return secret{reveal: func() string { return value }}, nil
}

func (s secret) isSet() bool { return s.reveal != nil }

func (s secret) equal(other secret) bool { return s.reveal() == other.reveal() }

// startOf reports whether s is other with its end missing.
func (s secret) startOf(other secret) bool {
	return !s.equal(other) && strings.HasPrefix(other.reveal(), s.reveal())
}

func (secret) String() string               { return redacted }
func (secret) Format(f fmt.State, _ rune)   { _, _ = io.WriteString(f, redacted) }
func (secret) MarshalText() ([]byte, error) { return []byte(redacted), nil }

// StandInPrefix starts every stand-in, so that one is easy to recognise.
const StandInPrefix = "sandstile_"

// A StandIn is what a sandbox holds in place of a credential. It is worth
// nothing outside the [Keyring] of its session.
type StandIn string

// NewStandIn returns [StandInPrefix] and 130 random bits as text.
func NewStandIn() StandIn {
	return StandIn(StandInPrefix + strings.ToLower(rand.Text()))
}
