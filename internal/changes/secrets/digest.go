package secrets

import (
	"crypto/sha256"
	"fmt"
	"io"
	"strings"
)

// A Digest identifies a secret without revealing it. It depends only on the secret's letters and digits, so line
// ends, quotes and escapes make no difference. Besides a hash of those characters, it has their number and a 16-bit
// hash of the last few, which tell a [Set] where to look. Digests are stored with sessions, so the format must not change.
type Digest string

const (
	digestFormat = "%x-%d-%d"
	// tailLength is how many characters fit in a tail. A Set cannot search for a shorter secret.
	tailLength = 8
)

// A tail is a rolling window over the last characters that were read.
type tail uint64

func (t tail) add(b byte) tail { return t<<8 | tail(b) }

func (t tail) hash() uint16 { return uint16(t * 0x9e3779b97f4a7c15 >> 48) }

// pemBoundary matches the first and the last line of a private key, which are the same for all keys.
var pemBoundary = compileLazily(`-----(?:BEGIN|END)[ A-Z0-9]*-----`)

func newDigest(secret string) Digest {
	return digestAlphanumerics(alphanumerics(blankEscapes(pemBoundary().ReplaceAllString(secret, ""))))
}

func digestAlphanumerics(characters []byte) Digest {
	var last tail
	for _, b := range characters[max(0, len(characters)-tailLength):] {
		last = last.add(b)
	}
	sum := sha256.Sum256(characters)
	return Digest(fmt.Sprintf(digestFormat, sum[:12], len(characters), last.hash()))
}

// DigestOfFile returns the digest of a file that is a secret as a whole, such as a key store. It reads only the start of a long file.
func DigestOfFile(r io.Reader) (Digest, error) {
	start, err := io.ReadAll(io.LimitReader(DecodeBOM(r), searchOverlap/2))
	return newDigest(string(start)), err
}

// alphanumerics returns the ASCII letters and digits of text. The loop has no branch, because the processor
// could not predict one on the noise that decoding base64 produces.
func alphanumerics(text string) []byte {
	characters, n := make([]byte, len(text)), 0
	for i := range len(text) {
		characters[n] = text[i]
		n += int(alphanumericTable[text[i]])
	}
	return characters[:n]
}

// alphanumericTable has 1 for each letter and digit, and 0 for all other bytes.
var alphanumericTable = func() (table [256]uint8) {
	for b := range table {
		if isAlphanumeric(rune(b)) {
			table[b] = 1
		}
	}
	return table
}()

func isAlphanumeric(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
}

// escapes are the sequences with which string literals and URLs encode the line ends and punctuation in keys.
var escapes = []string{`\n`, `\r`, "%2F", "%2f", "%2B", "%2b", "%3D", "%3d"}

// blankEscapes replaces the escapes in text with spaces, so that all other characters keep their offsets.
func blankEscapes(text string) string {
	for _, escape := range escapes {
		text = strings.ReplaceAll(text, escape, strings.Repeat(" ", len(escape)))
	}
	return text
}
