package secrets

import (
	"crypto/sha256"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync"
)

// A Digest stands for a secret without giving it away. It is made of the secret's letters and
// digits alone, so that line ends, quotes and escapes are no part of it. Beside their hash it has
// their number and a 16-bit hash of the last few, by which a [Set] tells where to look.
type Digest string

const (
	digestFormat = "%x-%d-%d"
	// tailLength is how many characters fit in a [tail]. No shorter secret is searched for.
	tailLength = 8
)

// A tail holds the last characters that were read.
type tail uint64

func (t tail) add(b byte) tail { return t<<8 | tail(b) }

func (t tail) hash() uint16 { return uint16(t * 0x9e3779b97f4a7c15 >> 48) }

// keyLabels are the first and the last line of a private key, which all keys share.
var keyLabels = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`-----(?:BEGIN|END)[ A-Z0-9]*-----`) })

func digestOf(secret string) Digest {
	return digestOfLetters(lettersOf(blankEscapes(keyLabels().ReplaceAllString(secret, ""))))
}

func digestOfLetters(letters []byte) Digest {
	var last tail
	for _, b := range letters[max(0, len(letters)-tailLength):] {
		last = last.add(b)
	}
	sum := sha256.Sum256(letters)
	return Digest(fmt.Sprintf(digestFormat, sum[:12], len(letters), last.hash()))
}

// DigestOfFile is for a file that is a secret as a whole, such as a key store. It reads only the start of a long one.
func DigestOfFile(r io.Reader) (Digest, error) {
	start, err := io.ReadAll(io.LimitReader(Decoded(r), searchOverlap/2))
	return digestOf(string(start)), err
}

// lettersOf returns the letters and digits of text. It has no branch, which decoded noise would make slow.
func lettersOf(text string) []byte {
	letters, n := make([]byte, len(text)), 0
	for i := range len(text) {
		letters[n] = text[i]
		n += int(letterCounts[text[i]])
	}
	return letters[:n]
}

// letterCounts has 1 for a letter or a digit.
var letterCounts = func() (table [256]uint8) {
	for b := range table {
		if isAlphanumeric(rune(b)) {
			table[b] = 1
		}
	}
	return table
}()

// escapes are how strings and URLs spell the line ends and the punctuation that keys have.
var escapes = []string{`\n`, `\r`, "%2F", "%2f", "%2B", "%2b", "%3D", "%3d"}

// blankEscapes returns text with spaces for its escapes, so that all else keeps its place.
func blankEscapes(text string) string {
	for _, escape := range escapes {
		text = strings.ReplaceAll(text, escape, strings.Repeat(" ", len(escape)))
	}
	return text
}
